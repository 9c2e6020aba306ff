"""Contenders take turns, since a machine's speed drifts, and their median rates are printed."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from tabulate import tabulate

Work = Callable[[], int]  # does a small piece of the job, and returns its number of steps
Contender = Callable[[], Work]  # sets the job up, which is not timed

_work: Work  # of the contender that this process runs


@dataclass(frozen=True)
class Turns:
    seconds: float
    rounds: int

    def median_rates(self, title: str, contenders: Mapping[str, Contender]) -> dict[str, float]:
        """Steps per second. Each has its own process, so none inherits another's threads."""
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["scripts.speed.parts"])  # torch is imported once for all
        rates: dict[str, list[float]] = {name: [] for name in contenders}
        with ExitStack() as stack:
            processes = {
                name: stack.enter_context(ProcessPoolExecutor(1, context)) for name in rates
            }
            for start in [processes[name].submit(_start, contenders[name]) for name in rates]:
                start.result()
            for _ in range(1 + self.rounds):
                for name, process in processes.items():
                    rates[name].append(process.submit(_steps_per_second, self.seconds).result())
        medians = {}
        for name, (_, *timed) in rates.items():  # the first turn includes lazy set-up
            medians[name] = statistics.median(timed)
            spread = f"{min(timed):,.0f} to {max(timed):,.0f}"
            print(f"  {title}, {name}: {medians[name]:,.0f} steps/s ({spread})", flush=True)
        return medians


def table(rates: Mapping[str, Mapping[str, float]]) -> str:
    """The rates of each row. After each but the first is the first one's ratio to it."""
    first, *others = next(iter(rates.values()))
    rows = [
        [
            title,
            f"{row[first]:,.0f}",
            *(f"{row[n]:,.0f} ({row[first] / row[n]:.2f})" for n in others),
        ]
        for title, row in rates.items()
    ]
    means = (
        statistics.geometric_mean(row[first] / row[name] for row in rates.values())
        for name in others
    )
    rows.append(["Geometric mean", "", *(f"({mean:.2f})" for mean in means)])
    headers = ["Steps/s (ratio)", first, *others]
    return tabulate(rows, headers, "github", disable_numparse=True)


def _start(contender: Contender) -> None:
    global _work
    _work = contender()


def _steps_per_second(seconds: float) -> float:
    steps, started = 0, time.perf_counter()
    while not steps or time.perf_counter() - started < seconds:
        steps += _work()
    return steps / (time.perf_counter() - started)
