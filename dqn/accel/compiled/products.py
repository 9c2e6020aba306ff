"""Sparse rows times a matrix, and the gradients of that. Nearly all the arithmetic is here.

A *row* is one cell of one observation. A list of rows has `ROW` integers for each.
"""

from collections.abc import Callable
from typing import Any

from dqn.accel.compiled import prefetching
from dqn.accel.compiled.pointers import Floats, Longs, address_of, kernel
from dqn.accel.compiled.structs import BLOCK_ROWS, LANES, WORD_BITS, Map, Matrix, Scratch
from dqn.accel.compiled.vectors import (
    column_bits,
    fold,
    load,
    lowest_bit,
    prefetch,
    store,
    total,
    zeros,
)

ROW = 4
CELL = 0  # its index in the source map, counting the slots before it
WINDOW = 1  # where its window starts, in the sums or their gradients
OWN = 2  # where its own gradient goes
LINE = 3  # which row of windows it is in

_AHEAD = 12  # rows that are prefetched


@kernel
def group_bits(masks: Longs, group: int) -> int:
    """Those of a mask of channels that belong to a group."""
    return int(masks[group >> 2] >> ((group & 3) * LANES) & 0xFFFF)


def _multiplying(span: int) -> Callable[..., None]:
    @kernel
    def multiply(
        weights: Floats,
        weights_step: int,
        source: Map,
        rows: Longs,
        count: int,
        sums: Floats,
        queue: Longs,
    ) -> None:
        """Up to four rows, so that each weight is loaded once for all, over any of their channels.

        Adding a product with zero changes no bit, so a row's sums do not depend on the others.
        """
        words, channels, listed, values = (
            source.words,
            source.channels,
            source.listed,
            source.values,
        )
        a, b = rows, rows[min(1, count - 1) * ROW :]
        c, d = rows[min(2, count - 1) * ROW :], rows[min(3, count - 1) * ROW :]
        sum_a = sum_b = sum_c = sum_d = zeros(span)
        for word in range(words):
            bits = listed[a[CELL] * words + word] | listed[b[CELL] * words + word]
            bits |= listed[c[CELL] * words + word] | listed[d[CELL] * words + word]
            inputs, part = values[word * WORD_BITS :], weights[word * WORD_BITS * weights_step :]
            in_a, in_b = inputs[a[CELL] * channels :], inputs[b[CELL] * channels :]
            in_c, in_d = inputs[c[CELL] * channels :], inputs[d[CELL] * channels :]
            while bits:
                channel = lowest_bit(bits)
                bits &= bits - 1
                prefetching.advance(queue)
                weight = load(part[channel * weights_step :], span)
                sum_a = sum_a + weight * in_a[channel]
                sum_b = sum_b + weight * in_b[channel]
                sum_c = sum_c + weight * in_c[channel]
                sum_d = sum_d + weight * in_d[channel]
        store(sums[a[WINDOW] :], load(sums[a[WINDOW] :], span) + sum_a)
        if count > 1:
            store(sums[b[WINDOW] :], load(sums[b[WINDOW] :], span) + sum_b)
        if count > 2:
            store(sums[c[WINDOW] :], load(sums[c[WINDOW] :], span) + sum_c)
        if count > 3:
            store(sums[d[WINDOW] :], load(sums[d[WINDOW] :], span) + sum_d)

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
        windows, queue = scratch.block_windows, scratch.upcoming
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
                prefetching.advance(queue)
                window, value = windows[index], inputs[index * LANES]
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


_multiply = _for_any_half(_multiplying)
_differentiate_tile = _for_any_half(_differentiating)


@kernel
def multiply_tile(
    matrix: Matrix,
    tile: int,
    weights: Floats,
    source: Map,
    count: int,
    sums: Floats,
    scratch: Scratch,
) -> None:
    """Adds `count` of `scratch.rows`, which are in order of their lines, times a tile's weights."""
    rows, reach, half, span = scratch.rows, matrix.reach[tile], matrix.half, matrix.span
    first = 0
    while first < count and not reach >> rows[first * ROW + LINE] & 1:
        first += 1
    while first < count and not reach >> rows[(count - 1) * ROW + LINE] & 1:
        count -= 1
    for side in range(2):
        start = 0
        while start < half:
            part, part_sums = (
                weights[side * half + start :],
                sums[matrix.offsets[2 * tile + side] + start :],
            )
            for index in range(first, count, 4):
                _multiply(
                    span,
                    part,
                    2 * half,
                    source,
                    rows[index * ROW :],
                    count - index,
                    part_sums,
                    scratch.upcoming,
                )
            start += span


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
            if taken + _AHEAD <= count:
                later = row[_AHEAD * ROW :]
                prefetch(address_of(source.values[later[CELL] * source.channels + group * LANES :]))
                if wants_inputs:
                    prefetch(address_of(source.gradients[later[OWN] + group * LANES :]))
            bits = group_bits(source.listed[row[CELL] * source.words :], group)
            if wants_inputs:
                store(source.gradients[row[OWN] + group * LANES :], zeros(LANES))
            inputs = source.values[row[CELL] * source.channels + group * LANES :]
            store(scratch.block_inputs[size * LANES :], load(inputs, LANES))
            scratch.block_masks[size] = bits
            scratch.block_windows[size], scratch.block_owns[size] = row[WINDOW], row[OWN]
            scratch.block_lines[size] = row[LINE]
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
                    reached |= (reach >> scratch.block_lines[index] & 1) << index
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
    owns = scratch.block_owns
    for channel in range(LANES):
        bits, dots = scratch.columns[channel], scratch.dots[channel * LANES :]
        while bits:
            index = lowest_bit(bits)
            bits &= bits - 1
            dot = dots[index * LANES * LANES :]
            gradients[owns[index] + channel] = total(load(dot, LANES))
            store(dot, zeros(LANES))
