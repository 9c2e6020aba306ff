"""Student's t, for the mean of a few episodes or seeds."""

import math

from scipy.special import stdtrit


def margin_95(std: float, count: int) -> float:
    """Half the width of the mean's 95% interval. `std` divides by count - 1."""
    return float(stdtrit(count - 1, 0.975)) * std / math.sqrt(count)
