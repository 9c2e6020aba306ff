"""IQN's hidden layer, whose input for a quantile is features * relu(embedding of its fraction).

Both factors are often zero, so three quarters or more of the products are skipped. The inputs
[B * samples, features] are never stored: each block of them is computed where it is needed.
"""

import numpy as np

from dqn.accel.compiled import prefetching
from dqn.accel.compiled.pointers import Floats, kernel
from dqn.accel.compiled.processor import widest_half
from dqn.accel.compiled.structs import BLOCK_ROWS, LANES, Scratch
from dqn.accel.compiled.vectors import (
    clear,
    column_bits,
    fold,
    load,
    lowest_bit,
    positive_bits,
    relu,
    store,
    total,
    zeros,
)

SIDE = BLOCK_ROWS  # the cosines; and the most samples, or features in a block, with a bit for each
TILE = {96: 128, 48: 32, 32: 32, 16: 16}[widest_half()]  # hidden units that fit the registers
SPARE = 2 * SIDE * SIDE  # floats of scratch memory for each thread


@kernel
def _embed(weights: Floats, cosines: Floats, samples: int, embedded: Floats) -> int:
    """One feature's embedding of each sample. Returns a bit for each that is not zero.

    `weights` has its bias last, and `cosines` are [cosine, sample].
    """
    even, odd = zeros(SIDE) + weights[SIDE], zeros(SIDE)
    for index in range(SIDE // 2):
        at = 2 * index
        even = even + load(cosines[at * SIDE :], SIDE) * weights[at]
        odd = odd + load(cosines[(at + 1) * SIDE :], SIDE) * weights[at + 1]
    store(embedded, relu(even + odd))
    bits = 0
    for at in range(0, SIDE, LANES):
        bits |= positive_bits(load(embedded[at:], LANES)) << at
    return bits & ~(-2 << samples - 1)


@kernel
def forward(
    features: Floats,
    cosines: Floats,
    embedding: Floats,
    weights: Floats,
    sums: Floats,
    sizes: tuple[int, int, int],
    inputs: Floats,
    scratch: Scratch,
) -> None:
    """Adds to one observation's `sums` [samples, units]. `weights` are [tiles, features, TILE]."""
    (count, samples, units), feature = sizes, 0
    starts, by_feature, by_sample = scratch.block_owns, scratch.block_lines, scratch.block_windows
    while feature < count:
        size = 0
        while feature < count and size < SIDE:
            if features[feature] != 0:
                own = inputs[size * SIDE :]
                by_feature[size] = _embed(embedding[feature * (SIDE + 1) :], cosines, samples, own)
                store(own, load(own, SIDE) * features[feature])
                starts[size] = feature * TILE
                size += 1
            feature += 1
        for sample in range(samples):
            if sample % LANES == 0:
                for index in range(SIDE):
                    scratch.block_masks[index] = by_feature[index] >> sample if index < size else 0
            by_sample[sample] = column_bits(scratch.block_masks, sample % LANES)

        for unit in range(0, units, TILE):
            tile = weights[unit * count :]
            prefetching.clear(scratch.upcoming)
            for index in range(size if unit + TILE < units else 0):
                prefetching.add(scratch.upcoming, tile[TILE * count + starts[index] :], TILE)
            for sample in range(samples):
                bits, own = by_sample[sample], sums[sample * units + unit :]
                running = load(own, TILE)
                for _ in range(4):
                    prefetching.advance(scratch.upcoming)
                while bits:
                    index = lowest_bit(bits)
                    bits &= bits - 1
                    value = inputs[index * SIDE + sample]
                    running = running + load(tile[starts[index] :], TILE) * value
                store(own, running)


@kernel
def backward(
    features: tuple[Floats, Floats],
    cosines: tuple[Floats, Floats],
    embedding: tuple[Floats, Floats],
    weights: tuple[Floats, Floats],
    errors: Floats,
    sizes: tuple[int, int, int],
    first: int,
    visits_zeros: bool,
    spare: Floats,
    scratch: Scratch,
) -> None:
    """Adds one observation's part to the gradients of a block of features, from the `first` on.

    Each pair is an array and its gradient, but for the cosines: [cosine, sample] and its transpose.
    `errors` are [tiles, samples, TILE]. A feature of zero gets a gradient only if `visits_zeros`.
    """
    (count, samples, units), size = sizes, 0
    listed, by_feature, queue = scratch.block_owns, scratch.block_lines, scratch.upcoming
    embedded, input_errors = spare, spare[SIDE * SIDE :]
    for feature in range(first, min(first + SIDE, count)):
        if features[0][feature] != 0 or visits_zeros:
            own = embedding[0][feature * (SIDE + 1) :]
            by_feature[size] = _embed(own, cosines[0], samples, embedded[size * SIDE :])
            listed[size] = feature
            size += 1
    clear(input_errors, size * SIDE)

    for unit in range(0, units, TILE):
        tile = errors[unit * samples :]
        prefetching.clear(queue)
        prefetching.add(queue, tile[TILE * samples :], TILE * samples)
        for index in range(size):
            for _ in range(8):
                prefetching.advance(queue)
            bits, at = by_feature[index], unit * count + listed[index] * TILE
            weight, running = load(weights[0][at:], TILE), zeros(TILE)
            while bits:
                sample = lowest_bit(bits)
                bits &= bits - 1
                error = load(tile[sample * TILE :], TILE)
                running = running + error * embedded[index * SIDE + sample]
                input_errors[index * SIDE + sample] += total(fold(error * weight))
            gradient = weights[1][at:]
            store(gradient, load(gradient, TILE) + running * features[0][listed[index]])

    for index in range(size):
        bits, feature, own = by_feature[index], listed[index], input_errors[index * SIDE :]
        features[1][feature] = total(fold(load(own, SIDE) * load(embedded[index * SIDE :], SIDE)))
        of_weights, of_bias = zeros(SIDE), np.float32(0)
        while bits:
            sample = lowest_bit(bits)
            bits &= bits - 1
            of_weights = of_weights + load(cosines[1][sample * SIDE :], SIDE) * own[sample]
            of_bias += own[sample]
        gradient = embedding[1][feature * (SIDE + 1) :]
        store(gradient, load(gradient, SIDE) + of_weights * features[0][feature])
        gradient[SIDE] += of_bias * features[0][feature]
