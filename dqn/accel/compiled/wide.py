"""The hidden layer, which has nearly all the weights. Only features that are on take part.

Its gradient is never stored whole: each group's goes from the cache straight into the optimizer.
Noisy weights, mu + sigma * input noise * output noise, are likewise formed only as they are needed.
"""

import numpy as np

from dqn.accel.compiled import steps
from dqn.accel.compiled.convolutions import gradient_start
from dqn.accel.compiled.pointers import Floats, Longs, kernel
from dqn.accel.compiled.products import (
    CELL,
    LINE,
    OWN,
    ROW,
    WINDOW,
    differentiate,
    multiply_tile,
)
from dqn.accel.compiled.structs import LANES, Map, Optimizer, Scratch, Wide
from dqn.accel.compiled.vectors import load, lowest_bit, store, zeros


@kernel
def _list_rows(wide: Wide, features: Map, cell: int, first: int, count: int, rows: Longs) -> None:
    y, x = divmod(cell, features.width)
    for index in range(count):
        row, slot = rows[index * ROW :], first + index + 1
        row[CELL], row[WINDOW] = (
            slot * features.height * features.width + cell,
            (slot - 1) * wide.units,
        )
        row[OWN], row[LINE] = gradient_start(features, slot, y, x), 0


@kernel
def _on_in_any(features: Map, group: int, rows: Longs, count: int) -> int:
    bits = 0
    for index in range(count):
        bits |= features.on[rows[index * ROW + CELL] * features.words + (group >> 2)]
    return bits >> (group & 3) * LANES & 0xFFFF


@kernel
def _row_start(wide: Wide, features: Map, cell: int, tile: int, channel: int) -> int:
    """Where a feature's weights for one tile are, within the matrix."""
    return ((cell * wide.matrix.tiles + tile) * features.channels + channel) * 2 * wide.matrix.half


@kernel
def _input_noise(wide: Wide, features: Map, cell: int, tile: int) -> Floats:
    stream = int(tile * wide.streams >= wide.matrix.tiles)  # there are at most two
    return wide.input_noise[
        (stream * features.height * features.width + cell) * features.channels :
    ]


@kernel
def _add_noise(
    wide: Wide,
    features: Map,
    weights: Floats,
    cell: int,
    tile: int,
    group: int,
    bits: int,
    noisy: Floats,
) -> None:
    """Writes the noisy weights of some of a group's channels, to [LANES, 2 * half]."""
    length = 2 * wide.matrix.half
    input_noise = _input_noise(wide, features, cell, tile)[group * LANES :]
    output_noise = wide.output_noise[tile * length :]
    start = _row_start(wide, features, cell, tile, group * LANES)
    mu, sigma = weights[wide.matrix.start + start :], weights[wide.sigma_start + start :]
    while bits:
        channel = lowest_bit(bits)
        bits &= bits - 1
        for part in range(length // LANES):
            noise = load(output_noise[part * LANES :], LANES) * input_noise[channel]
            at = channel * length + part * LANES
            store(noisy[at:], load(mu[at:], LANES) + load(sigma[at:], LANES) * noise)


@kernel
def forward(
    wide: Wide, features: Map, weights: Floats, tile: int, first: int, count: int, scratch: Scratch
) -> None:
    """One tile of the outputs of `count` observations, from the `first` on."""
    matrix, rows, length = wide.matrix, scratch.rows, 2 * wide.matrix.half
    outputs = wide.outputs[matrix.offsets[2 * tile] :]
    for index in range(first, first + count):
        for part in range(length // LANES):
            store(outputs[index * wide.units + part * LANES :], zeros(LANES))
    for cell in range(features.height * features.width):
        _list_rows(wide, features, cell, first, count, rows)
        part_weights = weights[matrix.start + _row_start(wide, features, cell, tile, 0) :]
        if wide.is_noisy:
            part_weights = scratch.noisy_weights
            for group in range(features.channels // LANES):
                bits = _on_in_any(features, group, rows, count)
                noisy = part_weights[group * LANES * length :]
                _add_noise(wide, features, weights, cell, tile, group, bits, noisy)
        multiply_tile(matrix.half, matrix, tile, part_weights, features, rows, count, wide.outputs)


@kernel
def backward(
    wide: Wide,
    features: Map,
    weights: Floats,
    optimizer: Optimizer,
    cell: int,
    count: int,
    is_first_visit: bool,
    scratch: Scratch,
) -> None:
    """One cell's gradients and step. To clip, one visit finds their norm and a second steps."""
    matrix, length = wide.matrix, 2 * wide.matrix.half
    is_stepping = not (optimizer.clips and is_first_visit)
    cells = features.height * features.width
    scale = steps.clipping_scale(optimizer, 1 + cells) if is_stepping else np.float32(1)
    rows, squares = cells * matrix.tiles * features.channels, 0.0
    _list_rows(wide, features, cell, 0, count, scratch.rows)
    for group in range(features.channels // LANES):
        bits = _on_in_any(features, group, scratch.rows, count)
        part = weights[matrix.start + _row_start(wide, features, cell, 0, group * LANES) :]
        part_step = features.channels * length
        if wide.is_noisy and is_first_visit:
            part, part_step = scratch.noisy_weights, LANES * length
            for tile in range(matrix.tiles):
                _add_noise(
                    wide, features, weights, cell, tile, group, bits, part[tile * part_step :]
                )
        differentiate(
            matrix,
            part,
            part_step,
            features,
            group,
            count,
            wide.gradients,
            scratch.wide_gradients,
            LANES * length,
            is_first_visit,
            scratch,
        )
        for tile in range(matrix.tiles):
            input_noise = _input_noise(wide, features, cell, tile)[group * LANES :]
            for channel in range(LANES):
                row = (cell * matrix.tiles + tile) * features.channels + group * LANES + channel
                gradients = scratch.wide_gradients[(tile * LANES + channel) * length :]
                is_on = bits >> channel & 1 != 0
                if is_on and wide.is_noisy:
                    for at in range(0, length, LANES):
                        noise = load(wide.output_noise[tile * length + at :], LANES)
                        noise = noise * input_noise[channel]
                        store(scratch.sigma_gradients[at:], load(gradients[at:], LANES) * noise)
                for copy in range(1 + wide.is_noisy):  # mu, then sigma
                    if is_stepping:
                        steps.step_row(
                            optimizer, weights, row + copy * rows, is_on, gradients, scale
                        )
                    elif is_on:
                        squares += steps.squared_norm(gradients, length)
                        for at in range(0, length, LANES):
                            store(gradients[at:], zeros(LANES))
                    gradients = scratch.sigma_gradients
    if not is_stepping:
        optimizer.squared_norms[1 + cell] = squares
