"""Where the compiled learner's time goes on one core, beside what that core can do."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from tabulate import tabulate

from dqn.config.games import title
from dqn.policies.policy import load_policy
from dqn.system.cgroups import usable_cores
from dqn.system.job_resources import JobResources
from scripts.speed import trials
from scripts.speed.timing import in_own_process, repeat

# By entry point, what each of its stages is part of (`dqn/accel/compiled/passes.py`).
STAGES = {
    "forward": ["background", "pixels and convolutions", "wide layer"],
    "backward": ["wide layer and its step"] * 2 + ["convolutions"] * 6 + ["the other steps"] * 2,
}
_DONE = 2**40  # a count of claimed and finished tasks with which a kernel skips a stage


def benchmark(device: torch.device, seconds: float, rounds: int, trained: Sequence[Path]) -> None:
    work = {game: {"game": game} for game in ("Pong", "Breakout", "Enduro")}
    for path in trained:
        game = title(load_policy(path).info.game)
        work[f"{game}, trained"] = {"game": game, "policy": path}
    columns = {name: in_own_process(profile, seconds, **each) for name, each in work.items()}
    rows = [[part, *(each[part] for each in columns.values())] for part in columns["Pong"]]
    print(tabulate(rows, ["Milliseconds for each update", *columns], floatfmt=".2f"))
    print("Forward counts every pass: to act, for the targets, and to learn.\n")
    for name, value in in_own_process(limits).items():
        print(f"  {name:42} {value:6.1f}")


def profile(seconds: float, **work: Any) -> dict[str, float]:
    """The emulator is waited for at once, so that it takes nothing from the other parts."""
    spent: Counter[str] = Counter()

    def timed(part: str, function: Callable[..., Any], *arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        spent[part] += time.perf_counter() - started
        return result

    def stage_by_stage(team: Any, entry: Any, *arguments: Any) -> None:
        parts = STAGES[entry.__name__]
        for stage, part in enumerate(parts):
            progress = np.full((len(parts), 2), _DONE)
            progress[stage] = 0
            timed(f"{entry.__name__}: {part}", entry, team._own_seat, progress.ravel(), *arguments)

    with patch(
        "dqn.environments.vector.make.current_resources", lambda: JobResources(usable_cores())
    ):
        loop = trials.our_loop("cpu", "threads=1", "learner=compiled", **work)
    trials.settle(loop)
    send, recv, results = loop.envs.send, loop.envs.recv, []
    loop.envs.send = lambda actions: results.append(
        timed("emulator", lambda: send(actions) or recv())
    )
    loop.envs.recv = results.pop
    updates = loop.updates
    with patch("dqn.accel.compiled.team.Team.run", stage_by_stage):
        _, elapsed = repeat(loop.step, seconds)
    spent["torch and Python"] = elapsed - spent.total()
    spent["in all"] = elapsed
    return {part: 1e3 * each / (loop.updates - updates) for part, each in spent.items()}


def limits() -> dict[str, float]:
    import numba

    from dqn.accel.compiled.pointers import pointer
    from dqn.accel.compiled.processor import widest_half
    from dqn.accel.compiled.vectors import load, store, zeros

    length = 2 * widest_half()  # enough separate sums to hide each one's latency

    @numba.njit
    def multiply_add(array, repeats):
        numbers = pointer(array)
        sums, factor = load(numbers, length), numbers[length]
        for _ in range(repeats):
            sums = sums * factor + sums
        store(numbers, sums)

    @numba.njit
    def read(array):
        numbers, sums = pointer(array), zeros(length)
        for index in range(len(array) // length):
            sums = sums + load(numbers[index * length :], length)
        store(numbers, sums)

    def giga_per_second(amount: int, action: Callable[[], None]) -> float:
        action()
        calls, elapsed = repeat(action, 1.0)
        return amount * calls / elapsed / 1e9

    small, repeats = np.zeros(length + 1, np.float32), 10**6
    flops = giga_per_second(2 * length * repeats, lambda: multiply_add(small, repeats))
    found = {"Arithmetic, GFLOP/s in float32": flops}
    # The Nature network's weights; those with the target's and two moments; and past any cache.
    for megabytes in (7, 27, 500):
        array = np.full(megabytes * 250_000, 0, np.float32)
        rate = giga_per_second(array.nbytes, lambda array=array: read(array))
        found[f"Reading {megabytes} MB over and over, GB/s"] = rate
    return found
