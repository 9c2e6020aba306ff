"""Shares out the reading and drawing of a large report among the cores."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from joblib import Parallel, delayed

from dqn.system.cgroups import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_RUNS_PER_PROCESS = 100  # fewer do not repay its start


def spread(work: Callable[[Item], Result], items: Iterable[Item], run_count: int) -> list[Result]:
    processes = min(usable_cores(), 1 + run_count // _RUNS_PER_PROCESS)
    return list(Parallel(processes)(map(delayed(work), items)))
