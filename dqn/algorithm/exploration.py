"""The epsilon schedule."""

import math

from dqn.config.schedules import linear_schedule
from dqn.config.settings import ExplorationConfig


def epsilon_at(steps: int, config: ExplorationConfig, warmup_steps: int) -> float:
    """The probability of a random action after `steps`: flat, then falling to the final one."""
    if config.random_warmup and steps < warmup_steps:
        return 1.0
    if config.stop_steps is not None and steps >= int(config.stop_steps):
        return 0.0
    elapsed = steps - warmup_steps if config.decay_after_warmup else steps
    if elapsed < 0:
        return config.initial_epsilon
    first, last, length = config.initial_epsilon, config.final_epsilon, int(config.decay_steps)
    if config.schedule == "exponential" and length:
        return last + (first - last) * math.exp(-elapsed / length)
    return linear_schedule(first, last, elapsed, length)
