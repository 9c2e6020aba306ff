"""Compiles the kernels once for each CPU, and keeps them in Numba's cache.

That is `NUMBA_CACHE_DIR` if it is set, else this package's `__pycache__`, else the user's cache
folder: the first that can be written to. A cache that is damaged or full only costs a compilation.
"""

import hashlib
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast, get_type_hints

import numba
from numba import types

from dqn.accel.compiled import passes, processor
from dqn.accel.compiled.pointers import ELEMENTS
from dqn.system.seals import is_sealed, seal
from dqn.system.spawn import child_environment

Entry = Callable[..., None]

_TYPES = {int: types.int64, bool: types.boolean} | {
    annotation: element[::1] for annotation, element in ELEMENTS.items()
}


def compile_for_training() -> None:
    """The two passes are nearly all of the work, so another process compiles one into the cache."""
    with ExitStack() as stack:
        backward = _cached(passes.backward)
        if backward.stats.cache_path and not _files_of(backward):
            command, silent = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            with suppress(OSError):  # this process then compiles both
                stack.enter_context(
                    subprocess.Popen(command, env=child_environment(), stdout=silent, stderr=silent)
                )
        compiled(passes.forward)
    compiled(passes.backward)


@cache
def compiled(function: Entry) -> Entry:
    """It takes the types of its annotations, and an array of any other type is an error."""
    parameters = [kind for name, kind in get_type_hints(function).items() if name != "return"]
    signature = types.void(*(_TYPES[kind] for kind in parameters))
    with _jit_enabled():
        entry = _cached(function)
        if entry.stats.cache_path:
            _compile_through_cache(entry, signature)
        if not entry.signatures:
            _say_compiling()
            entry = numba.njit(function, nogil=True, error_model="numpy")
            entry.compile(signature)
    entry.disable_compile()
    return cast(Entry, entry)


@contextmanager
def _jit_enabled() -> Iterator[None]:
    # People set NUMBA_DISABLE_JIT to debug their own code. These kernels cannot run as Python.
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


@_jit_enabled()
def _cached(function: Entry) -> Any:
    # Numba names the cache's files after the function, and watches only the function's own source.
    # With the rest in that name, an edit is never missed, and processes that write the same file at
    # once, even from different machines, write the same code.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    entry = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # there is nowhere to write, so each process compiles
        entry.enable_caching()
    return entry


def _files_of(entry: Any) -> list[Path]:
    return list(Path(entry.stats.cache_path).glob(f"*.{entry.py_func.__qualname__}-*.nb[ic]"))


def _compile_through_cache(entry: Any, signature: Any) -> None:
    """Numba keeps the code before it saves it, so a failure to save loses nothing."""
    try:
        for file in _files_of(entry):
            if not is_sealed(file):
                file.unlink(missing_ok=True)
        if not _files_of(entry):
            _say_compiling()
        entry.compile(signature)
        for file in _files_of(entry) if entry.stats.cache_misses else ():
            seal(file)
    except OSError as error:
        _say_not_cached(entry.stats.cache_path, error.strerror)


@cache
def _say_compiling() -> None:
    print("Compiling the CPU kernels. This is done once, and can take half a minute...", flush=True)


@cache
def _say_not_cached(folder: str, cause: str | None) -> None:
    print(
        f"Note: the kernels cannot be cached in {folder} ({cause}), so the next start compiles "
        "them again. Make room there, or set NUMBA_CACHE_DIR to another folder.",
        flush=True,
    )


@cache
def _fingerprint() -> str:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    described = repr((sources, numba.__version__, processor.name(), processor.features()))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


if __name__ == "__main__":
    compiled(passes.backward)
