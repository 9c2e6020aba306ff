"""The hidden layer, which has nearly all the weights. Only features that are on take part.

Observations that equal the background in a cell share one product there, forward and backward.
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
from dqn.accel.compiled.structs import BACKGROUND, LANES, Map, Optimizer, Scratch, Wide
from dqn.accel.compiled.vectors import (
    add_to,
    clear,
    load,
    lowest_bit,
    store,
    zeros,
)


@kernel
def _is_touched(features: Map, index: int, y: int, x: int) -> bool:
    return bool(features.touched[(1 + index) * features.height + y] >> x & 1)


@kernel
def _spare_window(wide: Wide, scratch: Scratch) -> int:
    """This thread's own row of the outputs and their gradients, which the background takes."""
    return (wide.capacity + scratch.slot - 1) * wide.row_step


@kernel
def _list_rows(wide: Wide, cell: int, first: int, count: int, scratch: Scratch) -> int:
    """One for each observation that touches a cell, and one for all the rest. Returns how many."""
    features, listed = wide.features, 0
    y, x = divmod(cell, features.width)
    for index in range(first, first + count):
        row, slot = scratch.rows[listed * ROW :], 1 + index
        row[CELL], row[WINDOW] = slot * wide.cells + cell, index * wide.row_step
        row[OWN], row[LINE] = gradient_start(features, slot, y, x), 0
        listed += _is_touched(features, index, y, x)
    if listed == count:
        return count
    row = scratch.rows[listed * ROW :]
    row[CELL], row[WINDOW] = cell, _spare_window(wide, scratch)
    row[OWN], row[LINE] = gradient_start(features, BACKGROUND, y, x), 0
    return listed + 1


@kernel
def _share_outputs(
    wide: Wide, cell: int, tile: int, first: int, count: int, scratch: Scratch
) -> None:
    """Adds the background's product to the outputs of those that it stood for, and clears it."""
    outputs, length = wide.outputs[wide.matrix.offsets[2 * tile] :], 2 * wide.matrix.half
    shared = outputs[_spare_window(wide, scratch) :]
    y, x = divmod(cell, wide.features.width)
    for index in range(first, first + count):
        if not _is_touched(wide.features, index, y, x):
            add_to(outputs[index * wide.row_step :], shared, length)
    clear(shared, length)


@kernel
def _pool_gradients(wide: Wide, cell: int, count: int, scratch: Scratch) -> None:
    """Gives the background the sum of the gradients of those that it stands for."""
    features = wide.features
    y, x = divmod(cell, features.width)
    for stream in range(wide.streams):
        gradients = wide.gradients[stream * wide.stream_step :]
        shared = gradients[_spare_window(wide, scratch) :]
        clear(shared, wide.units)
        for index in range(count):
            if not _is_touched(features, index, y, x):
                add_to(shared, gradients[index * wide.row_step :], wide.units)


@kernel
def _find_live(
    wide: Wide, first_cell: int, stop_cell: int, first: int, count: int, live: Longs
) -> None:
    features, words = wide.features, wide.features.words
    for cell in range(first_cell, stop_cell):
        y, x = divmod(cell, features.width)
        for at in range(cell * words, (cell + 1) * words):
            bits = 0
            for index in range(first, first + count):
                slot = (1 + index) * _is_touched(features, index, y, x)  # or the background's
                bits |= features.on[slot * wide.cells * words + at]
            live[at] = bits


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
def _input_noise(wide: Wide, draw: int, cell: int, tile: int, group: int) -> Floats:
    stream = draw * wide.streams + int(tile * wide.streams >= wide.matrix.tiles)  # one of two
    return wide.input_noise[(stream * wide.cells + cell) * wide.features.channels + group * LANES :]


@kernel
def _output_noise(wide: Wide, draw: int, tile: int) -> Floats:
    return wide.output_noise[draw * wide.streams * wide.units + tile * 2 * wide.matrix.half :]


@kernel
def _add_noise(
    wide: Wide,
    weights: Floats,
    draw: int,
    cell: int,
    tile: int,
    group: int,
    bits: int,
    noisy: Floats,
) -> None:
    """Writes the noisy weights of some of a group's channels, to [LANES, 2 * half]."""
    length = 2 * wide.matrix.half
    inputs, outputs = _input_noise(wide, draw, cell, tile, group), _output_noise(wide, draw, tile)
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
    wide: Wide, weights: Floats, tile: int, first: int, count: int, draw: int, scratch: Scratch
) -> None:
    """One tile of the outputs of `count` observations, from the `first` on, under one `draw`."""
    matrix, features, length = wide.matrix, wide.features, 2 * wide.matrix.half
    channels, outputs = features.channels, wide.outputs[matrix.offsets[2 * tile] :]
    for at in range(0, length, LANES):
        unit = tile * length + at
        bias = load(weights[wide.bias_start + unit :], LANES)
        if wide.is_noisy:
            sigma = load(weights[wide.bias_start + wide.streams * wide.units + unit :], LANES)
            bias = bias + sigma * load(_output_noise(wide, draw, tile)[at:], LANES)
        for index in range(first, first + count):
            store(outputs[index * wide.row_step + at :], bias)
    _find_live(wide, 0, wide.cells, first, count, scratch.live)
    for cell in range(wide.cells):
        rows = _list_rows(wide, cell, first, count, scratch)
        prefetching.clear(scratch.upcoming)
        if cell + 1 < wide.cells:
            for index in range(rows):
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
                noisy = part_weights[group * LANES * length :]
                _add_noise(wide, weights, draw, cell, tile, group, bits, noisy)
        multiply_tile(matrix, tile, part_weights, features, rows, wide.outputs, scratch)
        _share_outputs(wide, cell, tile, first, count, scratch)


@kernel
def sum_bias_gradient(wide: Wide, tile: int, count: int, small_gradients: Floats) -> None:
    length, bias_gradients = 2 * wide.matrix.half, small_gradients[wide.bias_start :]
    for part in range(0, length, LANES):
        running, unit = zeros(LANES), tile * length + part
        for index in range(count):
            at = wide.matrix.offsets[2 * tile] + index * wide.row_step + part
            running = running + load(wide.gradients[at:], LANES)
        store(bias_gradients[unit:], running)
        if wide.is_noisy:
            noise = load(wide.output_noise[unit:], LANES)
            store(bias_gradients[wide.streams * wide.units + unit :], running * noise)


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
        rows = _list_rows(wide, cell, 0, count, scratch)
        _pool_gradients(wide, cell, count, scratch)
        if is_first_visit:  # in case the background stands for none
            y, x = divmod(cell, features.width)
            clear(
                features.gradients[gradient_start(features, BACKGROUND, y, x) :], features.channels
            )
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
                    _add_noise(wide, weights, 0, cell, tile, group, bits, part[tile * part_step :])
            differentiate(
                matrix,
                part,
                part_step,
                features,
                group,
                rows,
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
        inputs, outputs = _input_noise(wide, 0, cell, tile, group), _output_noise(wide, 0, tile)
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
                    clear(gradients, length)
                row, gradients = row + wide.rows, scratch.sigma_gradients
    return squares


@kernel
def unpack(wide: Wide, rows: Floats, stream: int, weight: Floats, units: int) -> None:
    """In blocks of `LANES` units, so that each side is visited a cache line at a time."""
    length, filters = 2 * wide.matrix.half, wide.features.filters
    for first in range(0, units, LANES):
        tile, at = divmod(stream * wide.units + first, length)
        for channel in range(filters):
            for cell in range(wide.cells):
                source = rows[(_first_row(wide, cell, tile, 0) + channel) * length + at :]
                target = weight[(first * filters + channel) * wide.cells + cell :]
                for unit in range(min(LANES, units - first)):
                    target[unit * filters * wide.cells] = source[unit]
