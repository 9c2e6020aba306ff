"""The table in docs/architecture.md is true."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in ROOT.glob("dqn/**/*.py") if name_of(path) != "dqn"}


def imports_of(module):
    nodes = list(ast.walk(ast.parse(MODULES[module].read_text())))
    found = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        found |= {name if name in MODULES else node.module for name in names}
    return found & set(MODULES)


def test_imports_point_up_the_table_and_make_no_cycle():
    table = (ROOT / "docs/architecture.md").read_text().split("\n\n")[2].splitlines()
    rows = {name: row for row, line in enumerate(table) for name in re.findall(r"`(\w+)/?`", line)}
    graph = {module: imports_of(module) for module in MODULES}
    row_of = {module: rows[module.split(".")[1]] for module in MODULES}
    downward = [(a, b) for a in graph for b in graph[a] if row_of[b] > row_of[a]]
    assert downward == []
    TopologicalSorter(graph).prepare()


def test_the_public_names_need_only_the_package_imported():
    program = "import dqn; [getattr(dqn, name) for name in dir(dqn)]; print(dqn.wrappers.FireReset)"
    assert b"FireReset" in subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)
