"""The fastest way to run a game that gives exactly what its settings describe."""

import statistics
import timeit
from contextlib import closing
from dataclasses import replace
from typing import Literal

import numpy as np
import torch

from dqn.config import games
from dqn.config.settings import TARGET, GameSetup
from dqn.environments.factory import is_plain_atari
from dqn.environments.registry import is_in_module
from dqn.environments.spec import needs_own_process, own_space, probe
from dqn.environments.vector import ale
from dqn.environments.vector.interface import Environments
from dqn.environments.vector.on_device import OnDeviceEnvironments
from dqn.environments.vector.subprocess import WorkerEnvironments
from dqn.environments.vector.sync import WrappedEnvironments
from dqn.system.job_resources import current_resources

# A vector step that is shorter than this gains less from workers than their messages cost.
_WORKERS_PAY_SECONDS = 2e-3
_ATARI_STEP_SECONDS = 5e-4  # about, under the wrappers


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
        envs = WorkerEnvironments(source, *arguments, workers=min(workers, num_envs))
    else:
        envs = WrappedEnvironments(source, *arguments)
    return OnDeviceEnvironments(envs, spaces, device) if _is_batched(setup) else envs


def auto_workers(setup: GameSetup, num_envs: int) -> int:
    """One for each core, or none. The results are the same either way."""
    source, workers = _source(setup), min(current_resources().cores, num_envs)
    # A worker would get only a copy of what a script or a notebook defines, variables and all.
    is_importable = games.is_atari(setup.game) or is_in_module(setup.game)
    has_own_wrapper = any(each[TARGET].startswith("__main__.") for each in setup.env.wrappers)
    if ale.can_run(source) or workers == 1 or not is_importable or has_own_wrapper:
        return 0
    return workers if num_envs * _step_seconds(source) > _WORKERS_PAY_SECONDS else 0


def runs_natively(setup: GameSetup) -> bool:
    return ale.can_run(_source(setup))


def _is_batched(setup: GameSetup) -> bool:
    """Whether `OnDeviceEnvironments` can do it. A user's wrappers need the finished frames."""
    config, game = setup.preprocess, setup.game
    if config.resize != "torch" or config.resize_first or config.color not in ("luma", "rgb"):
        return False
    is_colour = games.is_atari(game) or (own_space(game).shape or ())[2:] == (3,)
    return is_colour and not setup.env.wrappers


def _source(setup: GameSetup) -> GameSetup:
    """The part of the work that the environments do themselves."""
    config = replace(setup.preprocess, info_frames="none")  # nothing here reads them
    if _is_batched(setup):
        config = replace(config, color="rgb", resize="none", dtype="uint8")
    return replace(setup, preprocess=config)


def _step_seconds(setup: GameSetup) -> float:
    if is_plain_atari(setup):
        return _ATARI_STEP_SECONDS
    with closing(WrappedEnvironments(setup, probe(setup), 1, False)) as envs:
        envs.reset({0: 0})
        envs.send(np.zeros(1, np.int64))
        return statistics.median(timeit.repeat(envs.recv, number=1, repeat=20))
