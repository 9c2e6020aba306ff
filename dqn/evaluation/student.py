"""Student's t, for the mean of a few episodes or seeds."""

import math


def margin_95(std: float, count: int) -> float:
    """Half the width of the mean's 95% interval. `std` divides by count - 1."""
    from scipy.special import stdtrit  # only now, since it would delay the start of every run

    return float(stdtrit(count - 1, 0.975)) * std / math.sqrt(count)
