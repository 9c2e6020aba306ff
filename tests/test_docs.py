"""The manual's excerpts, links, names and results agree with the project."""

import re
from pathlib import Path

import pytest

import dqn
from dqn.config import settings
from dqn.config.validation import keys_of
from dqn.reporting.settings import ReportConfig
from scripts.cpu_table import curves
from tests.helpers import documented

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES if page.name != "CHANGELOG.md")


def without_indents(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


def test_the_walk_through_algorithm_1_quotes_the_code():
    source = without_indents(
        "".join(each.read_text("utf-8") for each in ROOT.glob("dqn/algorithm/*.py"))
    )
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/algorithm.md").read_text("utf-8"), re.S
    )
    excerpts = [without_indents(part) for block in blocks for part in block.split("...\n")]
    assert len(excerpts) > 10
    assert [excerpt for excerpt in excerpts if excerpt not in source] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_links_every_page_and_every_picture_is_shown():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in readme] == []
    pictures = [file.name for file in ROOT.glob("docs/*") if file.suffix in (".png", ".gif")]
    assert [name for name in pictures if not re.search(rf'(\(|docs/){name}[)"]', MANUAL)] == []


def test_every_override_in_the_manual_is_a_setting():
    keys = {*keys_of(settings.TrainConfig), *keys_of(ReportConfig)}
    groups = "|".join({key.partition(".")[0] for key in keys if "." in key})
    overrides = set(re.findall(rf"(?<![\w.])((?:{groups})\.\w+)=", MANUAL))
    assert "agent.double" in overrides
    assert overrides - keys == set()


def test_the_public_names_are_documented():
    wrappers = dqn.wrappers.__all__
    members = [name for name in (*wrappers, *vars(dqn.Callback)) if not name.startswith("_")]
    wanted = [f"dqn.{name}" for name in dqn.__all__] + [f"`{name}" for name in members]
    assert [name for name in wanted if name not in MANUAL] == []


def test_the_table_of_results_is_the_one_that_the_stored_curves_give():
    assert curves.verdicts(ROOT / "docs/reproduced/curves") in MANUAL


def test_the_example_of_make_env_gives_the_stated_shape():
    exec(documented("preprocessing.md"), names := {})
    assert names["observation"].shape == (4, 96, 72)
