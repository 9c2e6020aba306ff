"""Stops a run, saved, before the system kills it for lack of memory."""

import math

from dqn.algorithm.loop import TrainingLoop
from dqn.errors import UserError
from dqn.system.cgroups import free_memory_bytes
from dqn.system.shell import path_argument

_EVERY_BYTES = 15_000_000  # of new frames between checks: on Atari, a little over 2,000 steps
_MOST_STEPS_APART = 2_000
_LEAST_FREE_BYTES = 200_000_000  # a save and an evaluation need some
_COPIES_OF_FRAMES = 4  # of a vector step: in replay, and on the way there and to the disk


class OutOfMemory(UserError):
    """Raised between two steps, where the run can be saved."""


def check_memory(loop: TrainingLoop) -> None:
    period_steps = min(_EVERY_BYTES // loop.replay.layout.frame_bytes or 1, _MOST_STEPS_APART)
    if not loop.passed_multiple_of(period_steps):
        return
    if (free := free_memory_bytes()) >= (needed := _needed_bytes(loop)):
        return
    # The advised capacity frees the memory that is lacking, and `needed` more as a margin.
    kept_share = min(0.75, 1 - (2 * needed - free) / loop.replay.nbytes)
    capacity = int(len(loop.replay) * kept_share) // 1000 * 1000
    fix = "Free some, then run the same command to continue."
    if loop.replay.device.type != "cuda" and capacity >= max(1, loop.config.replay.warmup_steps):
        place = path_argument("run_dir", loop.config.run_dir)
        fix += f" Or add replay.capacity={capacity} {place} to go on with a smaller replay buffer."
    raise OutOfMemory(
        f"Only {free / 1e6:.0f} MB of memory are free, so the run was saved and stopped at step "
        f"{loop.steps:,}. {fix}"
    )


def _needed_bytes(loop: TrainingLoop) -> int:
    """It includes the next vector step's temporary arrays, which matter when frames are large."""
    layout = loop.replay.layout
    needed = _LEAST_FREE_BYTES + _COPIES_OF_FRAMES * layout.num_envs * layout.frame_bytes
    if loop.agent.device.type != "cuda":
        numbers = loop.config.agent.batch_size * layout.stack * math.prod(layout.frame_shape)
        needed += 2 * 4 * numbers  # a minibatch's observations and next ones, in float32
    return needed
