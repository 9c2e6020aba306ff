"""Sparse rows times a matrix, and the gradients of that. Nearly all the arithmetic is here.

A *row* is one cell of one observation. A list of rows has `ROW` integers for each.
"""

from collections.abc import Callable
from typing import Any

from dqn.accel.compiled.pointers import Floats, Longs, kernel
from dqn.accel.compiled.structs import BLOCK_ROWS, LANES, WORD_BITS, Map, Matrix, Scratch
from dqn.accel.compiled.vectors import (
    column_bits,
    fold,
    load,
    lowest_bit,
    store,
    total,
    zeros,
)

ROW = 4
CELL = 0  # its index in the source map, counting the slots before it
WINDOW = 1  # where its window starts, in the sums or their gradients
OWN = 2  # where its own gradient goes
LINE = 3  # which row of windows it is in


@kernel
def group_bits(masks: Longs, group: int) -> int:
    """Those of a mask of channels that belong to a group."""
    return int(masks[group >> 2] >> ((group & 3) * LANES) & 0xFFFF)


def _multiplying(half: int) -> Callable[..., None]:
    @kernel
    def multiply(
        matrix: Matrix,
        tile: int,
        weights: Floats,
        source: Map,
        rows: Longs,
        count: int,
        sums: Floats,
    ) -> None:
        first, second = sums[matrix.offsets[2 * tile] :], sums[matrix.offsets[2 * tile + 1] :]
        reach, words, channels = matrix.reach[tile], source.words, source.channels
        listed, values = source.listed, source.values
        for index in range(count):
            row = rows[index * ROW :]
            if not reach >> row[LINE] & 1:
                continue
            left = right = zeros(half)
            for word in range(words):
                bits = listed[row[CELL] * words + word]
                inputs = values[row[CELL] * channels + word * WORD_BITS :]
                part = weights[word * WORD_BITS * 2 * half :]
                while bits:
                    channel = lowest_bit(bits)
                    bits &= bits - 1
                    left = left + load(part[channel * 2 * half :], half) * inputs[channel]
                    right = right + load(part[channel * 2 * half + half :], half) * inputs[channel]
            window = row[WINDOW]
            store(first[window:], load(first[window:], half) + left)
            store(second[window:], load(second[window:], half) + right)

    return multiply


def _differentiating(half: int) -> Callable[..., None]:
    @kernel
    def differentiate(
        reached: int,
        weights: Floats,
        first: Floats,
        second: Floats,
        weight_gradients: Floats,
        wants_inputs: bool,
        scratch: Scratch,
    ) -> None:
        """One tile of a block's rows. Each gradient is loaded once for both of its products."""
        rows = scratch.block_rows
        for channel in range(LANES):
            bits = scratch.columns[channel] & reached
            if not bits:
                continue
            inputs, dots = scratch.block_inputs[channel:], scratch.dots[channel * LANES :]
            at = channel * 2 * half
            left_weights, right_weights = load(weights[at:], half), load(weights[at + half :], half)
            left, right = (
                load(weight_gradients[at:], half),
                load(weight_gradients[at + half :], half),
            )
            while bits:
                index = lowest_bit(bits)
                bits &= bits - 1
                window, value = rows[index * ROW + WINDOW], inputs[index * LANES]
                left_gradient, right_gradient = (
                    load(first[window:], half),
                    load(second[window:], half),
                )
                left = left + left_gradient * value
                right = right + right_gradient * value
                if wants_inputs:
                    dot = dots[index * LANES * LANES :]
                    lanes = fold(left_gradient * left_weights) + fold(
                        right_gradient * right_weights
                    )
                    store(dot, load(dot, LANES) + lanes)
            store(weight_gradients[at:], left)
            store(weight_gradients[at + half :], right)

    return differentiate


HALVES = (16, 32, 48, 64, 96)


def _for_any_half(make: Callable[[int], Callable[..., None]]) -> Callable[..., None]:
    """Vectors have constant lengths, so there is a function for each of `HALVES`."""
    for_16, for_32, for_48, for_64, for_96 = map(make, HALVES)

    @kernel
    def choose(half: int, *arguments: Any) -> None:
        if half == 96:
            for_96(*arguments)
        elif half == 64:
            for_64(*arguments)
        elif half == 48:
            for_48(*arguments)
        elif half == 32:
            for_32(*arguments)
        else:
            for_16(*arguments)

    return choose


multiply_tile = _for_any_half(_multiplying)
_differentiate_tile = _for_any_half(_differentiating)


@kernel
def differentiate(
    matrix: Matrix,
    weights: Floats,
    weights_step: int,
    source: Map,
    group: int,
    count: int,
    gradients: Floats,
    weight_gradients: Floats,
    weight_gradients_step: int,
    wants_inputs: bool,
    scratch: Scratch,
) -> None:
    """For one group of channels of `count` of `scratch.rows`, from their windows' `gradients`.

    Adds to `weight_gradients`, and if `wants_inputs`, sets the rows' own. `weights` and
    `weight_gradients` start at the group's channels, and their steps lead from tile to tile.
    """
    taken = 0
    while taken < count:
        size = 0
        while taken < count and size < BLOCK_ROWS:
            row = scratch.rows[taken * ROW :]
            taken += 1
            bits = group_bits(source.listed[row[CELL] * source.words :], group)
            if wants_inputs:
                store(source.gradients[row[OWN] + group * LANES :], zeros(LANES))
            inputs = source.values[row[CELL] * source.channels + group * LANES :]
            store(scratch.block_inputs[size * LANES :], load(inputs, LANES))
            scratch.block_masks[size] = bits
            for field in range(ROW):
                scratch.block_rows[size * ROW + field] = row[field]
            size += bits != 0
        for index in range(size, BLOCK_ROWS):
            scratch.block_masks[index] = 0
        for channel in range(LANES):
            scratch.columns[channel] = column_bits(scratch.block_masks, channel)

        for tile in range(matrix.tiles):
            reached = reach = matrix.reach[tile]
            if reach != -1:
                reached = 0
                for index in range(size):
                    reached |= (reach >> scratch.block_rows[index * ROW + LINE] & 1) << index
            _differentiate_tile(
                matrix.half,
                reached,
                weights[tile * weights_step :],
                gradients[matrix.offsets[2 * tile] :],
                gradients[matrix.offsets[2 * tile + 1] :],
                weight_gradients[tile * weight_gradients_step :],
                wants_inputs,
                scratch,
            )
        if wants_inputs:
            _sum_dots(source.gradients[group * LANES :], scratch)


@kernel
def _sum_dots(gradients: Floats, scratch: Scratch) -> None:
    rows = scratch.block_rows
    for channel in range(LANES):
        bits, dots = scratch.columns[channel], scratch.dots[channel * LANES :]
        while bits:
            index = lowest_bit(bits)
            bits &= bits - 1
            dot = dots[index * LANES * LANES :]
            gradients[rows[index * ROW + OWN] + channel] = total(load(dot, LANES))
            store(dot, zeros(LANES))
