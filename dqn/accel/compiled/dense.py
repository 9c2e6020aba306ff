"""A product of matrices in torch's own layout, which skips the terms that are all zero.

In a batch, many features and hidden units are off in every observation.
"""

from dqn.accel.compiled.pointers import Floats, Longs, kernel
from dqn.accel.compiled.processor import widest_half
from dqn.accel.compiled.structs import LANES
from dqn.accel.compiled.vectors import absolute, fold, load, positive_bits, store, zeros

COLUMNS = 2 * LANES if widest_half() == 96 else LANES  # of the result, worked out together
ROWS = 8 if widest_half() == 96 else 4  # likewise. Their sums fill half of the registers.


@kernel
def list_terms(right: Floats, step: int, count: int, terms: Longs) -> int:
    """Those of `count` rows, `step` apart, that are not zero in these columns. Returns how many."""
    listed = 0
    for term in range(count):
        terms[listed] = term
        listed += positive_bits(fold(absolute(load(right[term * step :], COLUMNS)))) != 0
    return listed


@kernel
def multiply_block(
    left: Floats,
    left_steps: tuple[int, int],
    right: Floats,
    step: int,
    terms: Longs,
    count: int,
    result: Floats,
) -> None:
    """`ROWS` by `COLUMNS` of left @ right. The rows of `right` and `result` are `step` apart."""
    down, across = left_steps
    a = b = c = d = e = f = g = h = zeros(COLUMNS)
    for index in range(count):
        term = terms[index]
        row, column = load(right[term * step :], COLUMNS), left[term * across :]
        a, b = a + row * column[0], b + row * column[down]
        c, d = c + row * column[2 * down], d + row * column[3 * down]
        if ROWS == 8:
            e, f = e + row * column[4 * down], f + row * column[5 * down]
            g, h = g + row * column[6 * down], h + row * column[7 * down]
    sums = (a, b, c, d, e, f, g, h)
    for index in range(ROWS):
        store(result[index * step :], sums[index])
