"""How to cite the project, and what it cites."""

import re

import yaml

import dqn
from tests.processes import ROOT

CITATION = re.compile(r"[A-Z][\w']+ (?:et al\.|and [A-Z]\w+) (?:19|20)\d\d")


def test_the_citation_file_agrees_with_the_package_and_the_licence():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == dqn.__version__
    licence = (ROOT / "LICENSE").read_text("utf-8")
    assert licence.startswith(citation["license"])
    assert all(author["name"] in licence for author in citation["authors"])


def test_every_cited_paper_is_in_the_bibliography():
    listed = set(CITATION.findall((ROOT / "docs/bibliography.md").read_text(encoding="utf-8")))
    patterns = ("dqn/**/*.py", "dqn/conf/**/*.yaml", "docs/*.md", "examples/*.py", "README.md")
    texts = (file.read_text(encoding="utf-8") for each in patterns for file in ROOT.glob(each))
    cited = {each for text in texts for each in CITATION.findall(" ".join(text.split()))}
    assert "Mnih et al. 2015" in cited
    assert cited - listed == set()
