"""Imports follow one order, and the package stays light to import."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# A module may import from its own line and from those before it. The longest prefix places it.
ORDER = [
    ["errors"],
    ["conf", "config", "baselines"],
    ["system", "storage"],
    ["accel", "accel.choice"],
    ["preprocessing"],
    ["wrappers"],
    ["environments"],
    ["environments.vector"],
    ["networks", "replay"],
    ["algorithm", "callbacks.callback", "callbacks.user_code"],
    ["accel.space_to_depth", "augmentation"],
    ["policies"],
    ["accel.compiled", "accel.triton", "accel.torch_backend", "accel.graphed_policy"],
    ["evaluation", "conversion"],
    ["training", "callbacks", "reporting"],
    ["cli"],
    ["api"],
    ["sweeping", "checking"],
    ["train", "evaluate", "report", "preview", "convert", "check"],
]
RANKS = {f"dqn.{prefix}": rank for rank, line in enumerate(ORDER) for prefix in line}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in ROOT.glob("dqn/**/*.py") if name_of(path) != "dqn"}


def imports_of(module):
    nodes = list(ast.walk(ast.parse(MODULES[module].read_text("utf-8"))))
    found = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names = (f"{node.module}.{alias.name}" for alias in node.names)
        found |= {name if name in MODULES else node.module for name in names}
    return found & set(MODULES)


def rank_of(module):
    prefixes = [prefix for prefix in RANKS if f"{module}.".startswith(f"{prefix}.")]
    assert prefixes, f"{module} has no place in ORDER"
    return RANKS[max(prefixes, key=len)]


def test_imports_follow_the_order_and_make_no_cycle():
    graph = {module: imports_of(module) for module in MODULES}
    ranks = {module: rank_of(module) for module in MODULES}
    assert [(a, b) for a in graph for b in graph[a] if ranks[b] > ranks[a]] == []
    TopologicalSorter(graph).prepare()


def test_every_module_imports():
    """Some run only in the slow tests' processes, and `--fast` would not load them otherwise."""
    for module in MODULES:
        if find_spec("triton") or "triton" not in module:  # macOS has none
            import_module(module)


def test_importing_a_package_runs_no_code():
    """So that `--help` and the environments' workers load only the modules that they name."""
    for module, path in MODULES.items():
        if path.name == "__init__.py" and module != "dqn.baselines":
            tree = ast.parse(path.read_text("utf-8"))
            assert ast.get_docstring(tree) and len(tree.body) == 1, module


@pytest.mark.slow
def test_the_public_names_need_only_the_package_imported():
    program = "import dqn; [getattr(dqn, name) for name in dir(dqn)]; print(dqn.wrappers.FireReset)"
    assert b"FireReset" in subprocess.check_output([sys.executable, "-c", program], cwd=ROOT)
