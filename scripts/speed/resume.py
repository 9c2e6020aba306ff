"""Saving and resuming with a full, million-step Breakout replay (needs 9 GB of memory).

Each launch is the real training command in a process of its own, with clocks put on two methods.
"""

import contextlib
import io
import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import psutil
import torch

from dqn.cli.common import typed_keys
from dqn.cli.compose import compose_settings
from dqn.training import start
from dqn.training.launch import Launch
from dqn.training.resume_rules import Request
from scripts.speed.timing import in_own_process, peak_memory_bytes
from scripts.speed.trials import SETTLING_VECTOR_STEPS

CAPACITY = 1_000_000
EARLY_WARMUP_STEPS = 512
SETTINGS = ["game=Breakout", "recipe=cleanrl", "eval.episodes=0", "exploration.decay_steps=0"]
# Random play, since an untrained network leaves the ball unserved, and a still screen is free.
SETTINGS += ["exploration.final_epsilon=0.9", "checkpoint.every_seconds=10"]


@dataclass(frozen=True)
class LaunchTimes:
    startup_seconds: float  # from the start of the process to its first vector step
    steps_per_second: float
    longest_save_seconds: float
    peak_memory_bytes: int
    replay_bytes: int
    state_bytes: int


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def measure(name: str, warmup_steps: int, steps: int) -> LaunchTimes:
            overrides = [f"device={device}", f"replay.warmup_steps={warmup_steps}", f"{steps=}"]
            result = in_own_process(timed_launch, Path(folder, name), [*SETTINGS, *overrides])
            print(
                f"  {name:7} to step {steps:9,}: first step after {result.startup_seconds:4.1f} s, "
                f"{result.steps_per_second:6,.0f} steps/s, longest save "
                f"{result.longest_save_seconds:.2f} s, {result.state_bytes / 1e6:3.0f} MB on disk, "
                f"peak memory {result.peak_memory_bytes / 1e9:.2f} GB with "
                f"{result.replay_bytes / 1e9:.2f} GB of replay",
                flush=True,
            )
            return result

        measure("wrapped", CAPACITY, CAPACITY)
        rate = measure("early", EARLY_WARMUP_STEPS, 3_000).steps_per_second
        steps = round(3 * seconds * rate) + 128 * SETTLING_VECTOR_STEPS  # at most 128 environments
        ratios = []
        for step in range(1, rounds + 1):  # in turns, since a machine drifts
            early = measure("early", EARLY_WARMUP_STEPS, 3_000 + step * steps)
            wrapped = measure("wrapped", CAPACITY, CAPACITY + step * steps)
            ratios.append(wrapped.steps_per_second / early.steps_per_second)
    print(
        f"  With a wrapped replay it runs at {statistics.median(ratios):.0%} of the early rate "
        f"(median; {min(ratios):.0%} to {max(ratios):.0%})."
    )


def timed_launch(run_dir: Path, overrides: list[str]) -> LaunchTimes:
    vector_steps_at, save_seconds = [], []
    step, save = Launch._step, Launch._save

    def timed_step(run: Launch) -> None:
        vector_steps_at.append((time.time(), run._loop.steps))
        step(run)

    def timed_save(run: Launch) -> None:
        started = time.perf_counter()
        save(run)
        save_seconds.append(time.perf_counter() - started)

    request = Request(replace(compose_settings(overrides), run_dir=run_dir), typed_keys(overrides))
    with (
        patch.multiple(Launch, _step=timed_step, _save=timed_save),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        summary = start.train(request)
    (started, first_step), (ended, last_step) = (
        vector_steps_at[SETTLING_VECTOR_STEPS],
        vector_steps_at[-1],
    )
    return LaunchTimes(
        startup_seconds=vector_steps_at[0][0] - psutil.Process().create_time(),
        steps_per_second=(last_step - first_step) / (ended - started),
        longest_save_seconds=max(save_seconds),
        peak_memory_bytes=peak_memory_bytes(),
        replay_bytes=summary["replay"]["bytes"],
        state_bytes=sum(path.stat().st_size for path in (run_dir / "state").iterdir()),
    )
