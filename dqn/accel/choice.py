"""The choice between torch and a learner with kernels of its own."""

from collections.abc import Mapping

from dqn.config.settings import LearnerName
from dqn.errors import UserError


def first_obstacle(obstacles: Mapping[str, bool]) -> str | None:
    """The first that applies, worded to follow a learner's name."""
    reasons = (f"does not support {what}" for what, applies in obstacles.items() if applies)
    return next(reasons, None)


def choose_learner(asked: LearnerName, kernels: LearnerName, reason: str | None) -> LearnerName:
    """`torch` or the `kernels`, from the setting and any obstacle to those."""
    if asked == kernels and reason:
        raise UserError(f"learner={asked}: the {asked} learner {reason}. Use learner=auto.")
    return "torch" if asked == "torch" or reason else kernels
