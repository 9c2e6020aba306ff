"""Compiles the kernels once for each CPU, and keeps them in Numba's cache.

That is `NUMBA_CACHE_DIR` if it is set, else this package's `__pycache__`, else the user's cache
folder: the first that can be written to. A cache that is damaged or full only costs a compilation.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba import types
from numba.core import event

from dqn.accel.compiled import passes, processor, records
from dqn.system.seals import is_sealed, seal

_LONGS, _FLOATS, _BYTES = types.int64[::1], types.float32[::1], types.uint8[::1]


class Kernels(NamedTuple):
    forward: Callable[..., None]
    backward: Callable[..., None]
    step: Callable[..., None]
    multiply: Callable[..., None]
    unpack_wide: Callable[..., None]
    settle: Callable[..., None]


class RecordKernels(NamedTuple):
    encode: Callable[..., None]
    decode: Callable[..., None]
    vote: Callable[..., None]


@cache
def record_kernels() -> RecordKernels:
    """Apart from the others, since a run on torch needs only these."""
    with _compiling():
        return RecordKernels(
            _load(records.encode, _LONGS, _LONGS, types.int64, _LONGS, _LONGS),
            _load(records.decode, _LONGS, types.int64, _LONGS),
            _load(records.vote, _BYTES, _BYTES, _BYTES),
        )


@cache
def kernels() -> Kernels:
    count, flag = types.int64, types.boolean
    with _compiling():
        return Kernels(
            _load(passes.forward, _LONGS, _LONGS, _FLOATS, _LONGS, _FLOATS, count, *[flag] * 3),
            _load(passes.backward, _LONGS, _LONGS, *[_FLOATS] * 3, _LONGS, count),
            _load(passes.step, _LONGS, _LONGS, _FLOATS, flag, *[_FLOATS] * 4),
            _load(passes.multiply, _LONGS, _LONGS, *[_FLOATS] * 3, _LONGS, *[count] * 4),
            _load(passes.unpack_wide, _LONGS, _FLOATS, count, _FLOATS, count),
            _load(passes.settle, _LONGS),
        )


@contextmanager
def _compiling() -> Iterator[None]:
    # People set NUMBA_DISABLE_JIT to debug their own code. These kernels cannot run as Python.
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, 0
    try:
        with event.install_listener("numba:compile", _ANNOUNCER):
            yield
    finally:
        numba.config.DISABLE_JIT = was_disabled


def _load(function: Callable[..., None], *arguments: Any) -> Any:
    # Numba names the cache's files after the function, and watches only the function's own source.
    # With the rest in that name, an edit is never missed, and processes that write the same file at
    # once, even from different machines, write the same code.
    function.__qualname__ = f"{function.__name__}_{_fingerprint()}"
    signature = types.void(*arguments)
    cached, entry = (numba.njit(function, nogil=True, error_model="numpy") for _ in range(2))
    with suppress(RuntimeError):  # there is nowhere to write, so each process compiles
        cached.enable_caching()
    if cached.stats.cache_path:
        _compile_through_cache(cached, signature)
    entry = cached if cached.signatures else entry
    entry.compile(signature)
    entry.disable_compile()  # so that an array of another type is an error
    return entry


def _compile_through_cache(entry: Any, signature: Any) -> None:
    """Numba keeps the code before it saves it, so a failure to save loses nothing."""
    folder, pattern = Path(entry.stats.cache_path), f"*.{entry.py_func.__qualname__}-*.nb[ic]"
    try:
        for file in folder.glob(pattern):
            if not is_sealed(file):
                file.unlink(missing_ok=True)
        entry.compile(signature)
        if entry.stats.cache_misses:
            for file in folder.glob(pattern):
                seal(file)
    except OSError as error:
        _say_not_cached(folder, error.strerror)


@cache
def _say_not_cached(folder: Path, cause: str | None) -> None:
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


class _Announcer(event.Listener):  # type: ignore[misc]
    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self.has_spoken:
            print(
                "Compiling the CPU kernels. This is done once, and takes up to a minute...",
                flush=True,
            )
        self.has_spoken = True

    def on_end(self, _: Any) -> None:
        pass


_ANNOUNCER = _Announcer()
