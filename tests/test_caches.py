"""A cache of compiled code that is damaged, full or missing costs only a compilation."""

import builtins
import errno
import os
from pathlib import Path

import numba
import numpy as np
import pytest

from dqn.accel.compiled import cache
from dqn.accel.compiled.pointers import Longs
from tests.helpers import train
from tests.support.resuming import VECTORS


def zero_the_middle(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 64] = bytes(64)
    assert content != file.read_bytes()
    file.write_bytes(content)


DAMAGE = {
    "empty": lambda file: os.truncate(file, 0),
    "cut": lambda file: os.truncate(file, file.stat().st_size // 2),
    "zeroed": zero_the_middle,
    "deleted": Path.unlink,
}


def add_one(numbers: Longs):
    numbers[0] += 1


def was_compiled():
    """Loads a kernel as a new process would, and runs it."""
    kernel = cache.compiled.__wrapped__(add_one)
    kernel(numbers := np.array([4]))
    assert numbers[0] == 5
    return not kernel.stats.cache_hits


@pytest.fixture
def numbas(tmp_path, monkeypatch):
    numba.core.config.reload_config()  # now, or the first compilation would undo what follows
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def fill_the_disk(monkeypatch, folder):
    usual = builtins.open

    def opening(file, mode="r", *arguments, **options):
        if str(file).startswith(str(folder)) and "w" in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return usual(file, mode, *arguments, **options)

    monkeypatch.setattr(builtins, "open", opening)


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_kernel_is_compiled_again_and_kept(numbas, pattern, damage):
    assert [was_compiled(), was_compiled()] == [True, False]
    [file] = numbas.rglob(pattern)
    DAMAGE[damage](file)
    assert [was_compiled(), was_compiled()] == [True, False]


def test_with_no_room_the_kernels_run_and_the_cache_is_named(numbas, monkeypatch, capsys):
    fill_the_disk(monkeypatch, numbas)
    assert [was_compiled(), was_compiled()] == [True, True]
    said = capsys.readouterr().out
    assert said.count(f"cannot be cached in {numbas}") == said.count("No space left") == 1


def test_a_damaged_kernel_that_cannot_be_deleted_is_not_loaded(numbas, monkeypatch):
    def unlink(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    was_compiled()
    DAMAGE["cut"](next(numbas.rglob("*.nbc")))
    monkeypatch.setattr(Path, "unlink", unlink)
    assert was_compiled()


def test_numba_disable_jit_is_for_the_users_code_alone(numbas, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    assert was_compiled()
    assert numba.njit(add_one) is add_one


def test_a_run_that_continues_with_kernels_for_another_cpu_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    train(tmp_path, "steps=8", base=VECTORS)
    monkeypatch.setenv("NUMBA_CPU_NAME", "haswell")
    train(tmp_path, "steps=16", base=VECTORS)
    note = capsys.readouterr().out.partition("Note: processor was")[2].partition("\n")[0]
    assert "NUMBA_CPU_NAME=haswell" in note and "results may differ" in note


@pytest.fixture
def tritons(tmp_path):
    """Makes what Triton itself would ask for a kernel's files."""
    triton = pytest.importorskip("triton")
    from dqn.accel.triton.cache import use_safe_cache

    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path / "cache")
        use_safe_cache()
        yield lambda: triton.runtime.cache.get_cache_manager("ab")


def store(manager):
    group = {name: manager.put(b"code" * 50, name) for name in ("a.cubin", "a.json")}
    manager.put_group("a.json", group)
    return group


@pytest.mark.parametrize("damage", DAMAGE)
def test_triton_finds_no_damaged_file(tritons, damage):
    group = store(tritons())
    assert (tritons().get_group("a.json"), tritons().get_file("a.cubin")) == (
        group,
        group["a.cubin"],
    )
    DAMAGE[damage](Path(group["a.cubin"]))
    assert (tritons().get_group("a.json"), tritons().get_file("a.cubin")) == (None, None)


@pytest.mark.parametrize("is_full", [False, True], ids=["no folder", "no room"])
def test_triton_goes_on_without_its_cache(tritons, tmp_path, monkeypatch, capsys, is_full):
    if is_full:
        fill_the_disk(monkeypatch, tmp_path)
    else:
        (tmp_path / "cache").touch()  # permissions would not stop root
    group = store(tritons())
    assert tritons().get_group("a.json") == group
    assert capsys.readouterr().out.count(f"cannot be cached in {tmp_path / 'cache'}") == 1
