"""Fills in a launcher's automatic settings, from the jobs that it is to run."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress

from omegaconf import DictConfig

from dqn.config import games
from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces, probe
from dqn.errors import UserError
from dqn.replay.layout import likely_share, replay_layout
from dqn.system.cgroups import free_memory_bytes, usable_cores

_PROCESS_BYTES = 1_500_000_000  # beside replay, on a CPU
_GPU_JOB_GB = 6  # beside replay, which is in host memory if the GPU turns out too small
# A cautious guess for a GPU. A job that needs longer is requeued, and loses nothing.
_SLURM_STEPS_PER_MINUTE = 2_000 * 60
_SLURM_MINUTES = (30, 24 * 60)


def launcher_kind(launcher: DictConfig) -> str:
    return str(launcher["_target_"]).rpartition(".")[2]


def fit_launcher(launcher: DictConfig, configs: Sequence[TrainConfig], count: int) -> int:
    """Changes `launcher` for `count` jobs like these. Returns how many will share a machine."""
    kind = launcher_kind(launcher)
    if kind == "JoblibLauncher":
        wanted = launcher.n_jobs
        if wanted == 0:
            raise UserError("hydra.launcher.n_jobs=0: give 1 or more, or -1 for as many as fit.")
        if wanted < 0:  # joblib's own meaning, one for each core, would seldom fit in memory
            wanted = max(1, _jobs_that_fit(configs) + 1 + wanted)
        launcher.n_jobs = min(wanted, count)
        return int(launcher.n_jobs)
    if "submitit_folder" in launcher and sys.platform == "win32":
        raise UserError("submitit does not run on Windows. Use hydra/launcher=joblib.")
    if kind == "SlurmLauncher":
        if launcher.mem_gb == 0:
            launcher.mem_gb = math.ceil(_largest_replay_bytes(configs) / 2**30) + _GPU_JOB_GB
        if launcher.timeout_min == 0:
            steps, (least, most) = max((each.steps for each in configs), default=0), _SLURM_MINUTES
            launcher.timeout_min = min(least + steps // _SLURM_STEPS_PER_MINUTE, most)
    if kind == "LocalLauncher" and launcher.gpus_per_node is None:
        launcher.gpus_per_node = _gpus(configs)  # or submitit hides them all
    return count if kind == "LocalLauncher" else 1  # submitit's local one starts all at once


def _gpus(configs: Sequence[TrainConfig]) -> int:
    if not any(config.device.startswith(("auto", "cuda")) for config in configs):
        return 0
    import torch

    return torch.cuda.device_count()


def _jobs_that_fit(configs: Sequence[TrainConfig]) -> int:
    names = {config.device for config in configs}
    if names and all(name.startswith("cuda:") for name in names):
        return len(names)
    job_bytes = _largest_replay_bytes(configs) + _PROCESS_BYTES
    return _gpus(configs) or min(usable_cores(), free_memory_bytes() // job_bytes)


def _largest_replay_bytes(configs: Sequence[TrainConfig]) -> int:
    """In host memory, by the estimate that each job makes when it starts."""
    sizes = [0]
    spaces: dict[object, Spaces] = {}
    for config in configs:
        with suppress(UserError):  # that job will say so
            # A probe loads a ROM, and every game's frames have the same shape.
            kind = (
                config.preprocess,
                games.is_atari(config.game) or config.game,
                str(config.env.wrappers),
            )
            spaces[kind] = spaces.get(kind) or probe(config.setup)
            sizes.append(replay_layout(config, spaces[kind]).host_bytes(likely_share(config.game)))
    return max(sizes)
