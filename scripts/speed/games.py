"""The `training` part's work on seven games, on each learner, and as two seeds at once."""

import os
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from dqn.algorithm.loop import TrainingLoop
from dqn.config.games import title
from dqn.policies.policy import load_policy
from dqn.system.job_resources import JobResources
from scripts.speed import trials
from scripts.speed.timing import own_process
from scripts.speed.training import fastest_settings, in_turns
from scripts.speed.trials import Measurement

# From the quietest screen to the busiest.
GAMES = ("Pong", "Breakout", "MsPacman", "Seaquest", "RoadRunner", "SpaceInvaders", "Enduro")
PEER = "Stable-Baselines3"

_loop: TrainingLoop  # of the seed that this process runs


def benchmark(device: torch.device, seconds: float, rounds: int, trained: Sequence[Path]) -> None:
    our_settings, peers = fastest_settings(device, seconds)
    policies = {path: load_policy(path).info for path in trained}
    rates = {}
    for game in GAMES:
        print(f"\nTiming {game} in turns")
        ours = our_settings | {"game": game}
        contenders = {
            PEER: (trials.stable_baselines3, peers | {"game": game}),
            "dqn": (trials.ours, ours),
            "learner=torch": (trials.ours, ours | {"learner": "torch"}),
        }
        if game in GAMES[:2]:
            contenders["two seeds, in all"] = (two_seeds, ours)
        for path, info in policies.items():
            if title(info.game) == game:
                contenders[f"trained {info.steps:,}"] = (trials.ours, ours | {"policy": path})
        rates[game] = {
            name: statistics.median(each.steps_per_second for each in results)
            for name, results in in_turns(contenders, device, seconds, rounds).items()
        }

    print(f"\nMedians, in steps/s and as multiples of {PEER}'s")
    for game, row in rates.items():
        cells = (f"{name} {rate:,.0f} ({rate / row[PEER]:.2f})" for name, rate in row.items())
        print(f"  {game:14}", "; ".join(cells))
    for name in ("dqn", "learner=torch"):
        mean = statistics.geometric_mean(row[name] / row[PEER] for row in rates.values())
        print(f"  Geometric mean of {name}: {mean:.2f} x")


def two_seeds(device: str, seconds: float, *, num_envs: int, game: str) -> Measurement:
    """Each has the share of the machine that a sweep would give it."""
    with ExitStack() as stack:
        lock = f"{stack.enter_context(TemporaryDirectory())}/lock"
        processes = [stack.enter_context(own_process()) for _ in range(2)]
        starts = [
            process.submit(_start, device, JobResources(2, seed, lock), num_envs, game)
            for seed, process in enumerate(processes)
        ]
        for start in starts:
            start.result()
        timings = [process.submit(_time, seconds) for process in processes]
        first, second = (timing.result() for timing in timings)
    elapsed = max(first.seconds, second.seconds)
    return Measurement(first.steps + second.steps, first.updates + second.updates, elapsed)


def _start(device: str, share: JobResources, num_envs: int, game: str) -> None:
    global _loop
    os.environ.update(share.as_environment())
    _loop = trials.our_loop(device, f"seed={share.slot}", f"env.num_envs={num_envs}", game=game)


def _time(seconds: float) -> Measurement:
    return trials.time_loop(_loop, seconds)
