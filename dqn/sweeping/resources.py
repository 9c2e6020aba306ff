"""Fills in what a launcher's settings leave open, from the jobs that it is to run."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from omegaconf import DictConfig

from dqn.config import games
from dqn.config.settings import TrainConfig
from dqn.environments.spec import probe
from dqn.errors import UserError
from dqn.system.cgroups import free_memory_bytes, usable_cores

_PROCESS_BYTES = 1_500_000_000  # beside replay, on a CPU
_GPU_JOB_GB = 6  # beside replay, which is in host memory if the card turns out too small
# A cautious guess for a GPU. A job that needs longer is requeued, and loses nothing.
_SLURM_STEPS_PER_MINUTE = 2_000 * 60
_SLURM_MINUTES = (30, 24 * 60)


def fit_launcher(launcher: DictConfig, configs: Sequence[TrainConfig], count: int) -> int:
    """Changes `launcher` for `count` jobs like these. Returns how many will share a machine."""
    kind = launcher._target_.rpartition(".")[2]
    if kind == "JoblibLauncher":
        wanted = launcher.n_jobs
        if wanted == 0:
            raise UserError("hydra.launcher.n_jobs=0: give 1 or more, or -1 for as many as fit.")
        if wanted < 0:  # joblib's own meaning, one for each core, would seldom fit in memory
            wanted = max(1, _jobs_that_fit(configs) + 1 + wanted)
        launcher.n_jobs = at_once = min(wanted, count)
        return int(at_once)
    if kind == "SlurmLauncher":
        if launcher.mem_gb == 0:
            launcher.mem_gb = math.ceil(_largest_replay_bytes(configs) / 2**30) + _GPU_JOB_GB
        if launcher.timeout_min == 0:
            steps, (least, most) = max((each.steps for each in configs), default=0), _SLURM_MINUTES
            launcher.timeout_min = min(least + steps // _SLURM_STEPS_PER_MINUTE, most)
    return count if kind == "LocalLauncher" else 1  # submitit's local one starts all at once


def _jobs_that_fit(configs: Sequence[TrainConfig]) -> int:
    if any(config.device in ("auto", "cuda") for config in configs):
        import torch

        if cards := torch.cuda.device_count():
            return cards
    return min(
        usable_cores(), free_memory_bytes() // (_largest_replay_bytes(configs) + _PROCESS_BYTES)
    )


def _largest_replay_bytes(configs: Sequence[TrainConfig]) -> int:
    """Near enough to choose a number of jobs; each makes the exact check when it starts."""
    sizes = [0]
    kinds = {
        (each.preprocess, min(each.replay.capacity, each.steps), games.is_atari(each.game)): each
        for each in configs
    }
    for (_, steps, is_atari), config in kinds.items():
        with suppress(UserError):  # that job will say so
            spaces = probe(config.setup)
            picture_bytes = math.prod(spaces.picture_shape) * np.dtype(spaces.dtype).itemsize
            sizes.append(steps * picture_bytes * (1 if is_atari else 2))
    return max(sizes)
