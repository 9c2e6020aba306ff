"""How a setting, such as epsilon or the learning rate, changes during a run."""


def linear_schedule(first: float, last: float, steps: int, length_steps: int) -> float:
    """Its value after `steps`. From `length_steps` on, it stays at `last`."""
    return last if steps >= length_steps else first + steps / length_steps * (last - first)
