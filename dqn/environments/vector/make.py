"""The fastest way to run a game that gives exactly what its settings describe."""

import statistics
import time
from contextlib import closing
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from dqn.config.settings import TARGET, GameSetup
from dqn.environments.generators import callers_generators_kept
from dqn.environments.registry import for_workers
from dqn.environments.seeded import SeededEnv
from dqn.environments.spec import cached_for_atari, capabilities, needs_own_process, probe
from dqn.environments.vector import ale
from dqn.environments.vector.interface import Environments
from dqn.environments.vector.on_device import OnDeviceEnvironments
from dqn.environments.vector.subprocess import WorkerEnvironments
from dqn.environments.vector.sync import WrappedEnvironments
from dqn.system.job_resources import current_resources

# A vector step that is shorter than this gains less from workers than their messages cost.
_WORKERS_PAY_SECONDS = 2e-3
_TIMED_STEPS = 20


def make_environments(
    setup: GameSetup,
    num_envs: int,
    device: torch.device,
    *,
    workers: int | Literal["auto"] = "auto",
    terminal_on_life_loss: bool = False,
    separately: bool = False,
) -> Environments:
    """Emulators that run `separately` are a little slower, but each of them can be left idle."""
    spaces, source = probe(setup), _source(setup)
    if needs_own_process(setup.game):
        workers = num_envs  # even for one, which leaves this process free to make another
    elif workers == "auto":
        workers = auto_workers(setup, num_envs)
    arguments = (spaces if source == setup else probe(source), num_envs, terminal_on_life_loss)
    envs: Environments
    if ale.can_run(source):
        envs = ale.NativeEnvironments(source, *arguments, current_resources().cores)
        if separately:
            envs.split(np.arange(num_envs)[:, None])
    elif workers:
        envs = WorkerEnvironments(for_workers(source), *arguments, workers=min(workers, num_envs))
    else:
        envs = WrappedEnvironments(source, *arguments)
    return OnDeviceEnvironments(envs, spaces, device) if _is_batched(setup) else envs


def auto_workers(setup: GameSetup, num_envs: int) -> int:
    """One for each core, or none. The results are the same either way."""
    source, workers = _source(setup), min(current_resources().cores, num_envs)
    if ale.can_run(source) or workers == 1 or not capabilities(setup.game).suits_workers:
        return 0
    if any(each[TARGET].startswith("__main__.") for each in setup.env.wrappers):
        return 0  # a worker cannot import what a script or a notebook defines
    return workers if num_envs * _step_seconds(source) > _WORKERS_PAY_SECONDS else 0


def runs_natively(setup: GameSetup) -> bool:
    return ale.can_run(_source(setup))


def _is_batched(setup: GameSetup) -> bool:
    config = setup.preprocess
    in_order = config.resize == "torch" and not config.resize_first
    in_order = in_order and not setup.env.wrappers  # which have to see the finished frames
    return in_order and config.color in ("luma", "rgb") and capabilities(setup.game).gives_color


def _source(setup: GameSetup) -> GameSetup:
    """The part of the work that the environments do themselves."""
    config = replace(setup.preprocess, info_frames="none")  # nothing here reads them
    if _is_batched(setup):
        config = replace(config, color="rgb", resize="none", dtype="uint8")
    return replace(setup, preprocess=config)


@cached_for_atari
def _step_seconds(setup: GameSetup) -> float:
    durations = []
    with callers_generators_kept(), closing(SeededEnv(setup)) as env:
        env.reset(seed=0)
        for _ in range(_TIMED_STEPS):
            started = time.perf_counter()
            _, _, terminated, truncated, _ = env.step(0)
            durations.append(time.perf_counter() - started)
            if terminated or truncated:
                env.reset(seed=None)
    return statistics.median(durations)
