"""Compiling the kernels: for other CPUs, in a read-only install, and in jobs at once."""

import os
import platform
import shutil
import subprocess
import sys

import pytest

from dqn.accel.compiled import processor
from tests.processes import ROOT

pytestmark = pytest.mark.slow

NOTICE = "Compiling the CPU kernels"
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2"}
GENERIC = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
LOAD = (
    "import pathlib, sys; sys.path.append(pathlib.Path());"  # as people do
    "from dqn.accel.compiled import cache, processor, records;"
    "cache.compiled(records.encode); cache.compile_for_training(); print(processor.widest_half())"
)


def start(folder, environment, *arguments):
    command, pipes = [sys.executable, *arguments], {"stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.STDOUT, **pipes)


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output


def compare_with_torch(folder, environment):
    arguments = ["-m", "pytest", "-s", "--fast", "-pno:cacheprovider", "tests/test_compiled.py"]
    return output_of(start(folder, environment, *arguments))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="no x86 processor")
@pytest.mark.skipif(processor.widest_half() == 48, reason="test_compiled.py runs AVX2 code here")
def test_avx2_code_equals_torch(tmp_path):
    environment = os.environ | AVX2 | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert compare_with_torch(ROOT, environment).count(NOTICE) == 1
    assert output_of(start(ROOT, environment, "-c", LOAD)) == "48\n"


@pytest.mark.skipif(sys.platform == "win32", reason="its cache folder does not follow HOME")
def test_generic_code_that_two_jobs_compile_in_a_read_only_install_equals_torch(tmp_path):
    for name in ("dqn", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    # Permissions do not stop root, but a file where the cache's folder would go does.
    (tmp_path / "dqn/accel/compiled/__pycache__").touch()
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    environment = os.environ | GENERIC | home
    environment.pop("NUMBA_CACHE_DIR", None)

    # They begin with the same kernels, and one job is enough for the rest.
    codes = (LOAD, LOAD.replace("cache.compile_for_training();", ""))
    jobs = [start(tmp_path, environment, "-c", code) for code in codes]
    for output in map(output_of, jobs):
        assert output.startswith(NOTICE)
        assert output.endswith("\n16\n" if platform.machine() == "x86_64" else "\n32\n")
    assert any((tmp_path / "home").rglob("*.nbc"))
    assert NOTICE not in output_of(start(tmp_path, environment, "-c", LOAD))
    compare_with_torch(tmp_path, environment)
