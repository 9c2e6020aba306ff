"""What the parts of the benchmark share."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def own_process() -> ProcessPoolExecutor:
    """So that no trial inherits threads, switches or memory from another."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["scripts.speed.trials"])  # torch is imported once for all
    return ProcessPoolExecutor(1, context)


def in_own_process(trial: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
    with own_process() as process:
        return process.submit(trial, *arguments, **keywords).result()


def repeat(action: Callable[[], object], seconds: float) -> tuple[int, float]:
    """Returns the number of calls, and the seconds that they really took."""
    calls, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        action()
        calls += 1
    return calls, time.perf_counter() - started


def peak_memory_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
