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
from dqn.accel.compiled.structs import BACKGROUND, LANES, WORD_BITS, Head, Map, Optimizer, Scratch
from dqn.accel.compiled.vectors import (
    add_to,
    clear,
    load,
    lowest_bit,
    store,
    zeros,
)

_STRETCH = 2 * LANES  # the length of every tile is a multiple of it


@kernel
def _is_touched(features: Map, index: int, y: int, x: int) -> bool:
    return bool(features.touched[(1 + index) * features.height + y] >> x & 1)


@kernel
def _spare_window(head: Head, scratch: Scratch) -> int:
    """This thread's own row of the outputs and their gradients, which the background takes."""
    return (head.capacity + scratch.slot - 1) * head.row_step


@kernel
def _list_rows(head: Head, cell: int, first: int, count: int, scratch: Scratch) -> int:
    """One for each observation that touches a cell, and one for all the rest. Returns how many."""
    features, listed = head.features, 0
    y, x = divmod(cell, features.width)
    for index in range(first, first + count):
        row, slot = scratch.rows[listed * ROW :], 1 + index
        row[CELL], row[WINDOW] = slot * head.cells + cell, index * head.row_step
        row[OWN], row[LINE] = gradient_start(features, slot, y, x), 0
        listed += _is_touched(features, index, y, x)
    if listed == count:
        return count
    row = scratch.rows[listed * ROW :]
    row[CELL], row[WINDOW] = cell, _spare_window(head, scratch)
    row[OWN], row[LINE] = gradient_start(features, BACKGROUND, y, x), 0
    return listed + 1


@kernel
def _share_outputs(
    head: Head, cell: int, tile: int, first: int, count: int, scratch: Scratch
) -> None:
    """Adds the background's product to the outputs of those that it stood for, and clears it."""
    outputs, length = head.outputs[head.matrix.offsets[2 * tile] :], 2 * head.matrix.half
    shared = outputs[_spare_window(head, scratch) :]
    y, x = divmod(cell, head.features.width)
    for index in range(first, first + count):
        if not _is_touched(head.features, index, y, x):
            add_to(outputs[index * head.row_step :], shared, length)
    clear(shared, length)


@kernel
def _pool_gradients(head: Head, cell: int, count: int, scratch: Scratch) -> None:
    """Gives the background the sum of the gradients of those that it stands for."""
    features = head.features
    y, x = divmod(cell, features.width)
    for stream in range(head.streams):
        gradients = head.gradients[stream * head.stream_step :]
        shared = gradients[_spare_window(head, scratch) :]
        clear(shared, head.units)
        for index in range(count):
            if not _is_touched(features, index, y, x):
                add_to(shared, gradients[index * head.row_step :], head.units)


@kernel
def _find_live(
    head: Head, first_cell: int, stop_cell: int, first: int, count: int, live: Longs
) -> None:
    features, words = head.features, head.features.words
    for cell in range(first_cell, stop_cell):
        y, x = divmod(cell, features.width)
        for at in range(cell * words, (cell + 1) * words):
            bits = 0
            for index in range(first, first + count):
                slot = (1 + index) * _is_touched(features, index, y, x)  # or the background's
                bits |= features.on[slot * head.cells * words + at]
            live[at] = bits


@kernel
def _on_in_any(head: Head, cell: int, group: int, scratch: Scratch) -> int:
    return group_bits(scratch.live[cell * head.features.words :], group)


@kernel
def _first_row(head: Head, cell: int, tile: int, group: int) -> int:
    """A *row* is a feature's weights for one tile. Those of the noise scales are `head.rows` on."""
    return (cell * head.matrix.tiles + tile) * head.features.channels + group * LANES


@kernel
def _expect_rows(head: Head, flat: Floats, row: int, bits: int, scratch: Scratch) -> None:
    length = 2 * head.matrix.half
    while bits:
        start = head.matrix.start + (row + lowest_bit(bits)) * length
        bits &= bits - 1
        prefetching.add(scratch.upcoming, flat[start:], length)
        if head.is_noisy:
            prefetching.add(scratch.upcoming, flat[start + head.rows * length :], length)


@kernel
def _input_noise(head: Head, draw: int, cell: int, tile: int, group: int) -> Floats:
    """Of a group's channels, which are `head.cells` apart, as in torch's features."""
    stream = int(tile * head.streams >= head.matrix.tiles)  # one of two
    start = draw * head.noise_step + stream * head.stream_noise_step
    return head.noise[start + group * LANES * head.cells + cell :]


@kernel
def _output_noise(head: Head, draw: int, tile: int) -> Floats:
    unit = tile * 2 * head.matrix.half
    start = head.features.norm.filters * head.cells + unit - head.units * (unit >= head.units)
    return _input_noise(head, draw, 0, tile, 0)[start:]


@kernel
def _add_noise(
    head: Head,
    weights: Floats,
    cell: int,
    tile: int,
    group: int,
    bits: int,
    noisy: Floats,
) -> None:
    """Writes the noisy weights of some of a group's channels, to [LANES, 2 * half]."""
    length = 2 * head.matrix.half
    inputs, outputs = _input_noise(head, 0, cell, tile, group), _output_noise(head, 0, tile)
    mu = weights[head.matrix.start + _first_row(head, cell, tile, group) * length :]
    sigma = mu[head.rows * length :]
    while bits:
        channel = lowest_bit(bits)
        bits &= bits - 1
        for part in range(length // LANES):
            noise = load(outputs[part * LANES :], LANES) * inputs[channel * head.cells]
            at = channel * length + part * LANES
            store(noisy[at:], load(mu[at:], LANES) + load(sigma[at:], LANES) * noise)


@kernel
def forward(
    head: Head,
    weights: Floats,
    tile: int,
    first: int,
    count: int,
    separate_noise: bool,
    scratch: Scratch,
) -> None:
    """One tile of the outputs of `count` observations, from the `first` on."""
    matrix, features, length = head.matrix, head.features, 2 * head.matrix.half
    channels, outputs = features.channels, head.outputs[matrix.offsets[2 * tile] :]
    biases = weights[head.bias_start + tile * length :]
    for index in range(first, first + count):
        noise = _output_noise(head, index * separate_noise, tile)
        for at in range(0, length, LANES):
            bias = load(biases[at:], LANES)
            if head.is_noisy:
                sigma = load(biases[head.streams * head.units + at :], LANES)
                bias = bias + sigma * load(noise[at:], LANES)
            store(outputs[index * head.row_step + at :], bias)
    _find_live(head, 0, head.cells, first, count, scratch.live)
    for cell in range(head.cells):
        rows = _list_rows(head, cell, first, count, scratch)
        prefetching.clear(scratch.upcoming)
        if cell + 1 < head.cells:
            for index in range(rows):
                following = scratch.rows[index * ROW + CELL] + 1
                prefetching.add(scratch.upcoming, features.values[following * channels :], channels)
            for group in range(channels // LANES):
                bits = _on_in_any(head, cell + 1, group, scratch)
                _expect_rows(head, weights, _first_row(head, cell + 1, tile, group), bits, scratch)

        part_weights = weights[matrix.start + _first_row(head, cell, tile, 0) * length :]
        if separate_noise:
            for index in range(first, first + count):
                _add_with_own_noise(head, part_weights, cell, tile, index, scratch.upcoming)
            continue
        if head.is_noisy:
            part_weights = scratch.noisy_weights
            for group in range(channels // LANES):
                bits = _on_in_any(head, cell, group, scratch)
                noisy = part_weights[group * LANES * length :]
                _add_noise(head, weights, cell, tile, group, bits, noisy)
        multiply_tile(matrix, tile, part_weights, features, rows, head.outputs, scratch)
        _share_outputs(head, cell, tile, first, count, scratch)


@kernel
def _add_with_own_noise(
    head: Head, mu: Floats, cell: int, tile: int, index: int, queue: Longs
) -> None:
    """Adds one cell's part to an observation's outputs, as `NoisyLinear` computes it."""
    features, length = head.features, 2 * head.matrix.half
    y, x = divmod(cell, features.width)
    own = (1 + index) * _is_touched(features, index, y, x) * head.cells + cell
    values, sigma = features.values[own * features.channels :], mu[head.rows * length :]
    inputs, noise = _input_noise(head, index, cell, tile, 0), _output_noise(head, index, tile)
    outputs = head.outputs[head.matrix.offsets[2 * tile] + index * head.row_step :]
    for at in range(0, length, _STRETCH):
        sums, spread = load(outputs[at:], _STRETCH), zeros(_STRETCH)
        for word in range(features.words):
            bits = features.on[own * features.words + word]
            while bits:
                channel = word * WORD_BITS + lowest_bit(bits)
                bits &= bits - 1
                prefetching.advance(queue)
                value, place = values[channel], channel * length + at
                sums = sums + load(mu[place:], _STRETCH) * value
                scaled = value * inputs[channel * head.cells]
                spread = spread + load(sigma[place:], _STRETCH) * scaled
        store(outputs[at:], sums + spread * load(noise[at:], _STRETCH))


@kernel
def backward(
    head: Head,
    weights: Floats,
    optimizer: Optimizer,
    first_cell: int,
    stop_cell: int,
    count: int,
    is_first_visit: bool,
    scratch: Scratch,
) -> None:
    """Some cells' gradients and steps. To clip, one visit finds their norm and a second steps."""
    matrix, features, length = head.matrix, head.features, 2 * head.matrix.half
    is_stepping, groups = not (optimizer.clips and is_first_visit), features.channels // LANES
    scale = steps.clipping_scale(optimizer, 1 + head.cells) if is_stepping else np.float32(1)
    _find_live(head, first_cell, stop_cell, 0, count, scratch.live)
    for cell in range(first_cell, stop_cell):
        rows = _list_rows(head, cell, 0, count, scratch)
        _pool_gradients(head, cell, count, scratch)
        if is_first_visit:  # in case the background stands for none
            y, x = divmod(cell, features.width)
            clear(
                features.gradients[gradient_start(features, BACKGROUND, y, x) :], features.channels
            )
        squares = 0.0
        for group in range(groups):
            bits = _on_in_any(head, cell, group, scratch)
            prefetching.clear(scratch.upcoming)
            if group + 1 < groups:
                _expect_group(head, weights, optimizer, cell, group + 1, is_stepping, scratch)
            elif cell + 1 < stop_cell:
                _expect_group(head, weights, optimizer, cell + 1, 0, is_stepping, scratch)

            part = weights[matrix.start + _first_row(head, cell, 0, group) * length :]
            part_step = features.channels * length
            if head.is_noisy and is_first_visit:
                part, part_step = scratch.noisy_weights, LANES * length
                for tile in range(matrix.tiles):
                    _add_noise(head, weights, cell, tile, group, bits, part[tile * part_step :])
            differentiate(
                matrix,
                part,
                part_step,
                features,
                group,
                rows,
                head.gradients,
                scratch.hidden_gradients,
                LANES * length,
                is_first_visit,
                scratch,
            )
            squares += _use_gradients(
                head, weights, optimizer, cell, group, bits, is_stepping, scale, scratch
            )
        if not is_stepping:
            optimizer.squared_norms[1 + cell] = squares


@kernel
def _expect_group(
    head: Head,
    weights: Floats,
    optimizer: Optimizer,
    cell: int,
    group: int,
    is_stepping: bool,
    scratch: Scratch,
) -> None:
    bits = _on_in_any(head, cell, group, scratch)
    for tile in range(head.matrix.tiles):
        row = _first_row(head, cell, tile, group)
        _expect_rows(head, weights, row, bits, scratch)
        if is_stepping:
            moving = bits
            if optimizer.is_adam:
                for channel in range(LANES):
                    moving |= (1 - optimizer.at_rest[row + channel]) << channel
                _expect_rows(head, weights, row, moving & ~bits, scratch)
            _expect_rows(head, optimizer.means, row, moving, scratch)
            _expect_rows(head, optimizer.squares, row, moving, scratch)


@kernel
def _use_gradients(
    head: Head,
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
    length, squares = 2 * head.matrix.half, 0.0
    for tile in range(head.matrix.tiles):
        inputs, outputs = _input_noise(head, 0, cell, tile, group), _output_noise(head, 0, tile)
        for channel in range(LANES):
            row, is_on = _first_row(head, cell, tile, group) + channel, bits >> channel & 1 != 0
            gradients = scratch.hidden_gradients[(tile * LANES + channel) * length :]
            if is_on and head.is_noisy:
                for at in range(0, length, LANES):
                    noise = load(outputs[at:], LANES) * inputs[channel * head.cells]
                    store(scratch.sigma_gradients[at:], load(gradients[at:], LANES) * noise)
            for _ in range(1 + head.is_noisy):  # mu, then sigma
                if is_stepping:
                    steps.step_row(optimizer, weights, row, is_on, gradients, scale, scratch)
                elif is_on:
                    squares += float(steps.squared_norm(gradients, length))
                    clear(gradients, length)
                row, gradients = row + head.rows, scratch.sigma_gradients
    return squares


@kernel
def unpack(head: Head, rows: Floats, stream: int, weight: Floats, units: int) -> None:
    """In blocks of `LANES` units, so that each side is visited a cache line at a time."""
    length, filters = 2 * head.matrix.half, head.features.norm.filters
    for first in range(0, units, LANES):
        tile, at = divmod(stream * head.units + first, length)
        for channel in range(filters):
            for cell in range(head.cells):
                source = rows[(_first_row(head, cell, tile, 0) + channel) * length + at :]
                target = weight[(first * filters + channel) * head.cells + cell :]
                for unit in range(min(LANES, units - first)):
                    target[unit * filters * head.cells] = source[unit]
