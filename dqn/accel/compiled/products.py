"""Sparse rows times a matrix, and the gradients of that. Nearly all the arithmetic is here.

A *row* is one cell of one observation. A list of rows has `ROW` integers for each.
"""

from collections.abc import Callable
from typing import Any

from dqn.accel.compiled import prefetching
from dqn.accel.compiled.pointers import Floats, Longs, address_of, kernel
from dqn.accel.compiled.processor import widest_half
from dqn.accel.compiled.structs import BLOCK_ROWS, LANES, QUAD, WORD_BITS, Map, Matrix, Scratch
from dqn.accel.compiled.vectors import (
    add_to_quad,
    column_bits,
    fold,
    load,
    lowest_bit,
    prefetch,
    quad_totals,
    store,
    zeros,
)

ROW = 4
CELL = 0  # its index in the source map, counting the slots before it
WINDOW = 1  # where its window starts, in the sums or their gradients
OWN = 2  # where its own gradient goes
LINE = 3  # which row of windows it is in

_ALL_HALVES = (16, 32, 48, 64, 96)
HALVES = tuple(half for half in _ALL_HALVES if half <= widest_half())
_DOTS = LANES * QUAD  # of one row
_AHEAD = 12  # rows that are prefetched


@kernel
def group_bits(masks: Longs, group: int) -> int:
    """Those of a mask of channels that belong to a group."""
    return int(masks[group >> 2] >> ((group & 3) * LANES) & 0xFFFF)


def _multiplying_singly(half: int) -> Callable[..., None]:
    @kernel
    def multiply(
        weights: Floats,
        source: Map,
        rows: Longs,
        count: int,
        first: Floats,
        second: Floats,
        queue: Longs,
    ) -> None:
        """A row at a time, whose sums fill the registers."""
        words, channels = source.words, source.channels
        for index in range(count):
            cell, window = rows[index * ROW + CELL], rows[index * ROW + WINDOW]
            left = right = zeros(half)
            for word in range(words):
                bits = source.listed[cell * words + word]
                inputs = source.values[cell * channels + word * WORD_BITS :]
                part = weights[word * WORD_BITS * 2 * half :]
                while bits:
                    channel = lowest_bit(bits)
                    bits &= bits - 1
                    prefetching.advance(queue)
                    left = left + load(part[channel * 2 * half :], half) * inputs[channel]
                    right = right + load(part[channel * 2 * half + half :], half) * inputs[channel]
            store(first[window:], load(first[window:], half) + left)
            store(second[window:], load(second[window:], half) + right)

    return multiply


def _multiplying_by_fours(half: int) -> Callable[..., None]:
    @kernel
    def multiply_four(
        weights: Floats, source: Map, rows: Longs, count: int, sums: Floats, queue: Longs
    ) -> None:
        """Up to four rows, so that each weight is loaded once for all, over any of their channels.

        Adding a product with zero changes no bit, so a row's sums do not depend on the others.
        """
        words, channels = source.words, source.channels
        listed, values = source.listed, source.values
        a, b = rows, rows[min(1, count - 1) * ROW :]
        c, d = rows[min(2, count - 1) * ROW :], rows[min(3, count - 1) * ROW :]
        sum_a = sum_b = sum_c = sum_d = zeros(half)
        for word in range(words):
            bits = listed[a[CELL] * words + word] | listed[b[CELL] * words + word]
            bits |= listed[c[CELL] * words + word] | listed[d[CELL] * words + word]
            inputs, part = values[word * WORD_BITS :], weights[word * WORD_BITS * 2 * half :]
            in_a, in_b = inputs[a[CELL] * channels :], inputs[b[CELL] * channels :]
            in_c, in_d = inputs[c[CELL] * channels :], inputs[d[CELL] * channels :]
            while bits:
                channel = lowest_bit(bits)
                bits &= bits - 1
                prefetching.advance(queue)
                weight = load(part[channel * 2 * half :], half)
                sum_a = sum_a + weight * in_a[channel]
                sum_b = sum_b + weight * in_b[channel]
                sum_c = sum_c + weight * in_c[channel]
                sum_d = sum_d + weight * in_d[channel]
        store(sums[a[WINDOW] :], load(sums[a[WINDOW] :], half) + sum_a)
        if count > 1:
            store(sums[b[WINDOW] :], load(sums[b[WINDOW] :], half) + sum_b)
        if count > 2:
            store(sums[c[WINDOW] :], load(sums[c[WINDOW] :], half) + sum_c)
        if count > 3:
            store(sums[d[WINDOW] :], load(sums[d[WINDOW] :], half) + sum_d)

    @kernel
    def multiply(
        weights: Floats,
        source: Map,
        rows: Longs,
        count: int,
        first: Floats,
        second: Floats,
        queue: Longs,
    ) -> None:
        for side in range(2):
            part, sums = weights[side * half :], second if side else first
            for index in range(0, count, 4):
                multiply_four(part, source, rows[index * ROW :], count - index, sums, queue)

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
            inputs, dots = scratch.block_inputs[channel:], scratch.dots[channel * QUAD :]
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
                    lanes = fold(left_gradient * left_weights)
                    lanes = lanes + fold(right_gradient * right_weights)
                    add_to_quad(dots[index * _DOTS :], lanes)
            store(weight_gradients[at:], left)
            store(weight_gradients[at + half :], right)

    return differentiate


@kernel
def _for_none(*_: Any) -> None:
    pass


def _for_any_half(make: Callable[[int], Callable[..., None]]) -> Callable[..., None]:
    """Vectors have constant lengths, so there is a function for each."""
    a, b, c, d, e = (make(half) if half in HALVES else _for_none for half in _ALL_HALVES)

    @kernel
    def choose(half: int, *arguments: Any) -> None:
        if half == 16:
            a(*arguments)
        elif half == 32:
            b(*arguments)
        elif half == 48:
            c(*arguments)
        elif half == 64:
            d(*arguments)
        else:
            e(*arguments)

    return choose


# Four rows' sums fit only the 32 wide registers of AVX-512.
_multiply = _for_any_half(_multiplying_by_fours if HALVES[-1] == 96 else _multiplying_singly)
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
    rows, reach, first = scratch.rows, matrix.reach[tile], 0
    while first < count and not reach >> rows[first * ROW + LINE] & 1:
        first += 1
    while first < count and not reach >> rows[(count - 1) * ROW + LINE] & 1:
        count -= 1
    left, right = sums[matrix.offsets[2 * tile] :], sums[matrix.offsets[2 * tile + 1] :]
    rows, count = rows[first * ROW :], count - first
    _multiply(matrix.half, weights, source, rows, count, left, right, scratch.upcoming)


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
            if wants_inputs and not bits:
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
        for index in range(size * wants_inputs):
            dots = scratch.dots[index * _DOTS :]
            own = source.gradients[scratch.block_owns[index] + group * LANES :]
            store(own, quad_totals(load(dots, _DOTS)))
            store(dots, zeros(_DOTS))
