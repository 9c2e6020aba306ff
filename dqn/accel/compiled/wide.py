"""The hidden layer, which has nearly all the weights. Only features that are on take part.

Its gradient is never stored whole: each group's goes from the cache straight into the optimizer.
Noisy weights, mu + sigma * input noise * output noise, are likewise formed only as they are needed.
"""

import numpy as np

from dqn.accel.compiled import prefetching, steps
from dqn.accel.compiled.convolutions import gradient_start
from dqn.accel.compiled.pointers import Floats, Longs, kernel
from dqn.accel.compiled.products import (
    CELL,
    LINE,
    OWN,
    ROW,
    WINDOW,
    differentiate,
    group_bits,
    multiply_tile,
)
from dqn.accel.compiled.structs import LANES, Optimizer, Scratch, Wide
from dqn.accel.compiled.vectors import load, lowest_bit, store, zeros


@kernel
def _list_rows(wide: Wide, cell: int, first: int, count: int, scratch: Scratch) -> None:
    features = wide.features
    y, x = divmod(cell, features.width)
    for index in range(count):
        row, slot = scratch.rows[index * ROW :], 1 + first + index
        row[CELL], row[WINDOW] = slot * wide.cells + cell, (first + index) * wide.units
        row[OWN], row[LINE] = gradient_start(features, slot, y, x), 0


@kernel
def _find_live(
    wide: Wide, first_cell: int, stop_cell: int, first: int, count: int, live: Longs
) -> None:
    words = wide.features.words
    for at in range(first_cell * words, stop_cell * words):
        live[at] = 0
    for slot in range(1 + first, 1 + first + count):
        on = wide.features.on[slot * wide.cells * words :]
        for at in range(first_cell * words, stop_cell * words):
            live[at] |= on[at]


@kernel
def _on_in_any(wide: Wide, cell: int, group: int, scratch: Scratch) -> int:
    return group_bits(scratch.live[cell * wide.features.words :], group)


@kernel
def _first_row(wide: Wide, cell: int, tile: int, group: int) -> int:
    """A *row* is a feature's weights for one tile. Those of the noise scales are `wide.rows` on."""
    return (cell * wide.matrix.tiles + tile) * wide.features.channels + group * LANES


@kernel
def _expect_rows(wide: Wide, flat: Floats, row: int, bits: int, scratch: Scratch) -> None:
    length = 2 * wide.matrix.half
    while bits:
        start = wide.matrix.start + (row + lowest_bit(bits)) * length
        bits &= bits - 1
        prefetching.add(scratch.upcoming, flat[start:], length)
        if wide.is_noisy:
            prefetching.add(scratch.upcoming, flat[start + wide.rows * length :], length)


@kernel
def _input_noise(wide: Wide, cell: int, tile: int, group: int) -> Floats:
    stream = int(tile * wide.streams >= wide.matrix.tiles)  # there are at most two
    return wide.input_noise[(stream * wide.cells + cell) * wide.features.channels + group * LANES :]


@kernel
def _add_noise(
    wide: Wide, weights: Floats, cell: int, tile: int, group: int, bits: int, noisy: Floats
) -> None:
    """Writes the noisy weights of some of a group's channels, to [LANES, 2 * half]."""
    length = 2 * wide.matrix.half
    inputs, outputs = _input_noise(wide, cell, tile, group), wide.output_noise[tile * length :]
    mu = weights[wide.matrix.start + _first_row(wide, cell, tile, group) * length :]
    sigma = mu[wide.rows * length :]
    while bits:
        channel = lowest_bit(bits)
        bits &= bits - 1
        for part in range(length // LANES):
            noise = load(outputs[part * LANES :], LANES) * inputs[channel]
            at = channel * length + part * LANES
            store(noisy[at:], load(mu[at:], LANES) + load(sigma[at:], LANES) * noise)


@kernel
def forward(
    wide: Wide, weights: Floats, tile: int, first: int, count: int, scratch: Scratch
) -> None:
    """One tile of the outputs of `count` observations, from the `first` on."""
    matrix, features, length = wide.matrix, wide.features, 2 * wide.matrix.half
    channels, outputs = features.channels, wide.outputs[matrix.offsets[2 * tile] :]
    for index in range(first, first + count):
        for part in range(length // LANES):
            store(outputs[index * wide.units + part * LANES :], zeros(LANES))
    _find_live(wide, 0, wide.cells, first, count, scratch.live)
    for cell in range(wide.cells):
        _list_rows(wide, cell, first, count, scratch)
        prefetching.clear(scratch.upcoming)
        if cell + 1 < wide.cells:
            for index in range(count):
                following = scratch.rows[index * ROW + CELL] + 1
                prefetching.add(scratch.upcoming, features.values[following * channels :], channels)
            for group in range(channels // LANES):
                bits = _on_in_any(wide, cell + 1, group, scratch)
                _expect_rows(wide, weights, _first_row(wide, cell + 1, tile, group), bits, scratch)

        part_weights = weights[matrix.start + _first_row(wide, cell, tile, 0) * length :]
        if wide.is_noisy:
            part_weights = scratch.noisy_weights
            for group in range(channels // LANES):
                bits = _on_in_any(wide, cell, group, scratch)
                _add_noise(
                    wide, weights, cell, tile, group, bits, part_weights[group * LANES * length :]
                )
        multiply_tile(matrix, tile, part_weights, features, count, wide.outputs, scratch)


@kernel
def backward(
    wide: Wide,
    weights: Floats,
    optimizer: Optimizer,
    first_cell: int,
    stop_cell: int,
    count: int,
    is_first_visit: bool,
    scratch: Scratch,
) -> None:
    """Some cells' gradients and steps. To clip, one visit finds their norm and a second steps."""
    matrix, features, length = wide.matrix, wide.features, 2 * wide.matrix.half
    is_stepping, groups = not (optimizer.clips and is_first_visit), features.channels // LANES
    scale = steps.clipping_scale(optimizer, 1 + wide.cells) if is_stepping else np.float32(1)
    _find_live(wide, first_cell, stop_cell, 0, count, scratch.live)
    for cell in range(first_cell, stop_cell):
        _list_rows(wide, cell, 0, count, scratch)
        squares = 0.0
        for group in range(groups):
            bits = _on_in_any(wide, cell, group, scratch)
            prefetching.clear(scratch.upcoming)
            if group + 1 < groups:
                _expect_group(wide, weights, optimizer, cell, group + 1, is_stepping, scratch)
            elif cell + 1 < stop_cell:
                _expect_group(wide, weights, optimizer, cell + 1, 0, is_stepping, scratch)

            part = weights[matrix.start + _first_row(wide, cell, 0, group) * length :]
            part_step = features.channels * length
            if wide.is_noisy and is_first_visit:
                part, part_step = scratch.noisy_weights, LANES * length
                for tile in range(matrix.tiles):
                    _add_noise(wide, weights, cell, tile, group, bits, part[tile * part_step :])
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
            squares += _use_gradients(
                wide, weights, optimizer, cell, group, bits, is_stepping, scale, scratch
            )
        if not is_stepping:
            optimizer.squared_norms[1 + cell] = squares


@kernel
def _expect_group(
    wide: Wide,
    weights: Floats,
    optimizer: Optimizer,
    cell: int,
    group: int,
    is_stepping: bool,
    scratch: Scratch,
) -> None:
    bits = _on_in_any(wide, cell, group, scratch)
    for tile in range(wide.matrix.tiles):
        row = _first_row(wide, cell, tile, group)
        _expect_rows(wide, weights, row, bits, scratch)
        if is_stepping:
            moving = bits
            if optimizer.is_adam:
                for channel in range(LANES):
                    moving |= (1 - optimizer.at_rest[row + channel]) << channel
                _expect_rows(wide, weights, row, moving & ~bits, scratch)
            _expect_rows(wide, optimizer.means, row, moving, scratch)
            _expect_rows(wide, optimizer.squares, row, moving, scratch)


@kernel
def _use_gradients(
    wide: Wide,
    weights: Floats,
    optimizer: Optimizer,
    cell: int,
    group: int,
    bits: int,
    is_stepping: bool,
    scale: np.float32,
    scratch: Scratch,
) -> float:
    """Steps by a group's gradients, or else returns their squared norm. Either clears them."""
    length, squares = 2 * wide.matrix.half, 0.0
    for tile in range(wide.matrix.tiles):
        inputs, outputs = _input_noise(wide, cell, tile, group), wide.output_noise[tile * length :]
        for channel in range(LANES):
            row, is_on = _first_row(wide, cell, tile, group) + channel, bits >> channel & 1 != 0
            gradients = scratch.wide_gradients[(tile * LANES + channel) * length :]
            if is_on and wide.is_noisy:
                for at in range(0, length, LANES):
                    noise = load(outputs[at:], LANES) * inputs[channel]
                    store(scratch.sigma_gradients[at:], load(gradients[at:], LANES) * noise)
            for _ in range(1 + wide.is_noisy):  # mu, then sigma
                if is_stepping:
                    steps.step_row(optimizer, weights, row, is_on, gradients, scale, scratch)
                elif is_on:
                    squares += float(steps.squared_norm(gradients, length))
                    for at in range(0, length, LANES):
                        store(gradients[at:], zeros(LANES))
                row, gradients = row + wide.rows, scratch.sigma_gradients
    return squares
