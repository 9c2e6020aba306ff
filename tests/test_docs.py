"""The manual's excerpts and links lead to what is there."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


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
