"""The epsilon schedule."""

from dqn.config import ExplorationConfig


def epsilon_at(steps: int, config: ExplorationConfig, warmup_steps: int) -> float:
    """The probability of a random action after `steps`: flat, then linear, then flat."""
    elapsed = steps - warmup_steps if config.decay_after_warmup else steps
    if elapsed < 0:
        return config.initial_epsilon
    if elapsed >= int(config.decay_steps):
        return config.final_epsilon
    fraction = elapsed / int(config.decay_steps)
    return config.initial_epsilon + fraction * (config.final_epsilon - config.initial_epsilon)
