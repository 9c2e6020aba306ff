"""Stops a run, saved, before the system kills it for lack of memory."""

import shlex

from dqn.algorithm.loop import TrainingLoop
from dqn.errors import UserError
from dqn.system.cgroups import free_memory_bytes

_EVERY_STEPS = 2_000  # in which replay grows by 15 MB at most, on Atari
_LEAST_FREE_BYTES = 200_000_000  # a save and an evaluation need some


class OutOfMemory(UserError):
    """Raised between two steps, where the run can be saved."""


def check_memory(loop: TrainingLoop) -> None:
    if (
        not loop.passed_multiple_of(_EVERY_STEPS)
        or (free := free_memory_bytes()) >= _LEAST_FREE_BYTES
    ):
        return
    # Enough less to give back what is lacking, and as much again.
    kept_share = min(0.75, 1 - (2 * _LEAST_FREE_BYTES - free) / loop.replay.nbytes)
    capacity = int(len(loop.replay) * kept_share) // 1000 * 1000
    fix = "Free some, then run the same command to continue."
    if loop.replay.device.type != "cuda" and capacity >= max(1, loop.config.replay.warmup_steps):
        place = shlex.quote(f"run_dir={loop.config.run_dir}")
        fix += f" Or add replay.capacity={capacity} {place} to go on with a smaller replay buffer."
    raise OutOfMemory(
        f"Only {free / 1e6:.0f} MB of memory are free, so the run was saved and stopped at step "
        f"{loop.steps:,}. {fix}"
    )
