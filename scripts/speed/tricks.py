"""What each trick gives, and how the rate grows with environments and cores.

Each row is the `training` part's work with one thing changed, or one trick patched out. A shared
machine drifts by more than most tricks give, so all rows stay alive and take short turns.
"""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import torch

from dqn.algorithm.loop import TrainingLoop
from dqn.system.cgroups import usable_cores
from dqn.system.cuda_graphs import eager
from scripts.speed import trials
from scripts.speed.timing import own_process, peak_memory_bytes, repeat

SLICE_SECONDS = 0.4

_loop: TrainingLoop  # of the row that this process runs


WITHOUT = {
    "whole frames in replay": patch("dqn.replay.layout.ReplayLayout.can_be_sparse", False),
    "the plain network": patch.multiple(
        "dqn.accel.torch_backend", accelerate=lambda _: None, adapt_to_cpu=lambda _: None
    ),
    "freed memory given back": patch("dqn.system.devices.keep_freed_memory", lambda: None),
    "no CUDA graphs": patch("dqn.accel.torch_backend.graphed", eager),
}


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    rows = choose_rows(device)
    totals = {name: np.zeros(4) for name in rows}
    with ExitStack() as stack:
        processes = {name: stack.enter_context(own_process()) for name in rows}
        for started in [processes[name].submit(start, str(device), **rows[name]) for name in rows]:
            started.result()
        for _ in range(max(1, round(rounds * seconds / 2 / SLICE_SECONDS))):
            for name, process in processes.items():
                totals[name] += process.submit(time_slice).result()
        peaks = {name: each.submit(peak_memory_bytes).result() for name, each in processes.items()}

    default_steps, default_seconds, *_ = totals["the defaults"]
    for name, (steps, elapsed, updates, learning_seconds) in totals.items():
        rate = steps / elapsed
        print(
            f"  {name:38} {rate:7,.0f} steps/s, {rate * default_seconds / default_steps:4.0%}; "
            f"{learning_seconds / updates * 1e6:6,.0f} microseconds an update; "
            f"peak host memory {peaks[name] / 1e9:.2f} GB"
        )


def choose_rows(device: torch.device) -> dict[str, dict]:
    """By each row's name, the arguments of `start`."""
    config = trials.our_settings(str(device))
    print(
        f"  The defaults are learner={config.learner} precision={config.precision} "
        f"env.num_envs={config.env.num_envs}."
    )
    rows: dict[str, dict] = {"the defaults": {}}
    for count in (1, 4, 16, 64, 128, 256) if device.type == "cuda" else (1, 4, 16, 64):
        if count != config.env.num_envs:
            rows[f"env.num_envs={count}"] = {"overrides": [f"env.num_envs={count}"]}
    if hasattr(os, "sched_setaffinity"):  # macOS cannot hold a process to some cores
        fewer = [2**power for power in range(8) if 2**power < usable_cores()]
        same_envs = [f"env.num_envs={config.env.num_envs}"]  # `auto` follows the cores
        for cores in fewer:
            rows[f"{cores} of {usable_cores()} cores"] = {"cores": cores, "overrides": same_envs}
    if device.type == "cpu":
        rows["whole frames in replay"] = {"without": "whole frames in replay"}
    if device.type == "cuda":
        rows["replay in host memory"] = {"overrides": ["replay.on_host=true"]}
    on_torch = {"overrides": ["learner=torch"]}
    if config.learner != "torch":
        rows["torch"] = on_torch
    rows["torch, float32"] = {"overrides": ["learner=torch", "precision=float32"]}
    own_trick = "no CUDA graphs" if device.type == "cuda" else "freed memory given back"
    for name in (
        "the plain network",
        own_trick,
        *["whole frames in replay"] * (device.type == "cpu"),
    ):
        rows[f"torch, {name}"] = on_torch | {"without": name}
    return rows


def start(device: str, overrides: Sequence[str] = (), without: str = "", cores: int = 0) -> None:
    global _loop
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    if without:
        WITHOUT[without].start()
    _loop = trials.our_loop(device, *overrides)
    trials.settle(_loop)


def time_slice() -> tuple[int, float, int, float]:
    """Steps and their seconds; updates and theirs, with their sampling and targets."""
    _loop.step()  # the other rows have emptied the caches
    updates, learning_seconds = _loop.updates, _loop.stopwatch.seconds()["learn"]
    vector_steps, elapsed = repeat(_loop.step, SLICE_SECONDS)
    learning_seconds = _loop.stopwatch.seconds()["learn"] - learning_seconds
    learning = (_loop.updates - updates, learning_seconds)
    if _loop.agent.device.type == "cuda":  # where the loop only queues its updates
        learning = time_updates()
    return vector_steps * _loop.envs.num_envs, elapsed, *learning


def time_updates() -> tuple[int, float]:
    """A vector step's updates on a CUDA GPU, and the seconds until they have run."""
    agent = _loop.config.agent
    updates = max(1, int(_loop.envs.num_envs / agent.update_every_steps))
    indices = _loop.replay.draw(updates * agent.batch_size, np.random.default_rng())
    weights = torch.full(indices.shape, 1 / agent.batch_size)
    torch.cuda.synchronize()
    started = time.perf_counter()
    _loop.agent.learn(indices, weights)
    torch.cuda.synchronize()
    return updates, time.perf_counter() - started
