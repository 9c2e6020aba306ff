"""The epsilon schedule."""

import math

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
    fraction = elapsed / int(config.decay_steps) if config.decay_steps else math.inf
    if config.schedule == "exponential":
        fraction = 1 - math.exp(-fraction)
    if fraction >= 1:
        return config.final_epsilon
    return config.initial_epsilon + fraction * (config.final_epsilon - config.initial_epsilon)
