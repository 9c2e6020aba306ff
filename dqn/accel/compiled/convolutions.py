"""A convolution and its ReLU, over the cells in which an observation differs from the background.

With z the sums before the ReLU, and d a difference from the background:

    z = z_background + W d          d_next = relu(z) - relu(z_background)

Under LayerNorm, relu(z) is relu(norm(z)). It works on one cell at a time, so this stays exact.
"""

from dqn.accel.compiled import norm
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
from dqn.accel.compiled.structs import BACKGROUND, LANES, Convolution, Map, Scratch
from dqn.accel.compiled.vectors import (
    add_to,
    clear,
    keep,
    load,
    lowest_bit,
    positive_bits,
    relu,
    store,
    zeros,
)


@kernel
def _over_stride(conv: Convolution, number: int) -> int:
    return number * conv.inverse_stride >> 16


@kernel
def gradient_start(cells: Map, slot: int, y: int, x: int) -> int:
    line = slot * cells.padded_height + cells.margin + y
    return (line * cells.padded_width + cells.margin + x) * cells.channels


@kernel
def _list_rows(conv: Convolution, slot: int, phase: int, window_start: int, rows: Longs) -> int:
    """Lists a slot's touched cells of one phase. Returns their number."""
    source, result, down = conv.source, conv.result, _over_stride(conv, phase)
    columns = conv.every_stride << phase - down * conv.stride >> conv.left
    count, y = 0, down - conv.top + conv.stride * (down < conv.top)
    while y < source.height:
        bits = source.touched[slot * source.height + y] & columns
        line = _over_stride(conv, y + conv.top)
        first_cell, first_own = (
            (slot * source.height + y) * source.width,
            gradient_start(source, slot, y, 0),
        )
        while bits:
            x = lowest_bit(bits)
            bits &= bits - 1
            row = rows[count * ROW :]
            window = line * result.padded_width + _over_stride(conv, x + conv.left)
            row[CELL], row[WINDOW] = first_cell + x, window_start + window * result.channels
            row[OWN], row[LINE] = first_own + x * source.channels, line
            count += 1
        y += conv.stride
    return count


@kernel
def convolve(
    conv: Convolution, weights: Floats, bias: Floats, slot: int, result_slot: int, scratch: Scratch
) -> None:
    matrix, source = conv.matrix, conv.source
    tile_size = source.channels * 2 * matrix.half
    for phase in range(conv.stride * conv.stride):
        count = _list_rows(conv, slot, phase, 0, scratch.rows)
        for tile in range(matrix.tiles if count else 0):
            part = weights[(phase * matrix.tiles + tile) * tile_size :]
            multiply_tile(matrix, tile, part, source, count, scratch.sums, scratch)

    window = (1 << conv.taps) - 1
    for y in range(source.height):
        bits, reached = source.touched[slot * source.height + y], 0
        while bits:
            reached |= window << _over_stride(conv, lowest_bit(bits) + conv.left)
            bits &= bits - 1
        for tap in range(conv.taps):
            scratch.reached[_over_stride(conv, y + conv.top) + tap] |= reached
    _activate(conv.result, bias, result_slot, scratch)


@kernel
def _activate(result: Map, bias: Floats, slot: int, scratch: Scratch) -> None:
    """Fills a slot from `scratch.sums`, and clears those."""
    channels, words, every_cell = result.channels, result.words, (1 << result.width) - 1
    is_difference = slot != BACKGROUND and not result.is_whole
    for line in range(result.padded_height):
        reached, y = scratch.reached[line], line - result.margin
        scratch.reached[line] = 0
        line_sums = scratch.sums[line * result.padded_width * channels :]
        if 0 <= y < result.height:
            bits = every_cell if slot == BACKGROUND else reached >> result.margin & every_cell
            result.touched[slot * result.height + y] = bits
            reached &= ~(bits << result.margin)
            while bits:
                x = lowest_bit(bits)
                bits &= bits - 1
                place = y * result.width + x
                cell = slot * result.height * result.width + place
                sums, values = (
                    line_sums[(x + result.margin) * channels :],
                    result.values[cell * channels :],
                )
                shared = result.background_sums[place * channels :]
                base = bias if slot == BACKGROUND else shared
                if result.norm.is_used:
                    add_to(sums, base, channels)
                    if slot == BACKGROUND:
                        clear(shared, channels)
                        add_to(shared, sums, channels)
                    norm.normalize(result.norm, cell, sums, bias[channels:])
                on = 0
                for group in range(channels // LANES):
                    at = group * LANES
                    z = load(sums[at:], LANES)
                    store(sums[at:], zeros(LANES))
                    if not result.norm.is_used:
                        z = z + load(base[at:], LANES)
                        if slot == BACKGROUND:
                            store(shared[at:], z)
                    before = load(result.values[place * channels + at :], LANES)
                    store(values[at:], relu(z) - before if is_difference else relu(z))
                    on = (on if group & 3 else 0) | positive_bits(z) << (group & 3) * LANES
                    word = group >> 2
                    result.on[cell * words + word] = on
                    also = result.on[place * words + word] if is_difference else 0
                    result.listed[cell * words + word] = on | also
        while reached:  # what fell in the margins
            sums = line_sums[lowest_bit(reached) * channels :]
            reached &= reached - 1
            for group in range(channels // LANES):
                store(sums[group * LANES :], zeros(LANES))


@kernel
def back_through_relu(result: Map, y: int, count: int) -> None:
    """Turns one line's gradients into those of z. The background's then sum the whole batch's."""
    channels, words = result.channels, result.words
    shared_line = result.gradients[gradient_start(result, BACKGROUND, y, 0) :]
    for slot in range(1, count + 1):
        bits = result.touched[slot * result.height + y]
        line = result.gradients[gradient_start(result, slot, y, 0) :]
        while bits:
            x = lowest_bit(bits)
            bits &= bits - 1
            on = result.on[((slot * result.height + y) * result.width + x) * words :]
            shared_on = result.on[(y * result.width + x) * words :]
            for group in range(channels // LANES):
                at = x * channels + group * LANES
                gradient = load(line[at:], LANES)
                passed = keep(group_bits(on, group), gradient)
                subtracted = keep(0 if result.is_whole else group_bits(shared_on, group), gradient)
                store(line[at:], passed)
                store(shared_line[at:], load(shared_line[at:], LANES) + (passed - subtracted))


@kernel
def back_through_norm(result: Map, y: int, count: int, gains: Floats, scratch: Scratch) -> None:
    """As `back_through_relu`, and on through the norm.

    What each observation subtracts of the background is summed first, and passed back once.
    """
    channels, words, totals = result.channels, result.words, scratch.sums
    shared_line = result.gradients[gradient_start(result, BACKGROUND, y, 0) :]
    own_gradients = result.norm_gradients[y * 2 * channels :]
    clear(own_gradients, 2 * channels)
    for slot in range(1, count + 1):
        bits = result.touched[slot * result.height + y]
        line = result.gradients[gradient_start(result, slot, y, 0) :]
        while bits:
            x = lowest_bit(bits)
            bits &= bits - 1
            gradients, shared = line[x * channels :], shared_line[x * channels :]
            shared_on = result.on[(y * result.width + x) * words :]
            for group in range(0 if result.is_whole else channels // LANES):
                at = group * LANES
                subtracted = keep(group_bits(shared_on, group), load(gradients[at:], LANES))
                store(shared[at:], load(shared[at:], LANES) - subtracted)
            cell = (slot * result.height + y) * result.width + x
            _back_through_cell(result, cell, gradients, gains, own_gradients)
            add_to(totals[x * channels :], gradients, channels)
    for x in range(result.width):
        shared = shared_line[x * channels :]
        _back_through_cell(result, y * result.width + x, shared, gains, own_gradients)
    add_to(shared_line, totals, result.width * channels)
    clear(totals, result.width * channels)


@kernel
def _back_through_cell(
    result: Map, cell: int, gradients: Floats, gains: Floats, own_gradients: Floats
) -> None:
    for group in range(result.channels // LANES):
        on, part = group_bits(result.on[cell * result.words :], group), gradients[group * LANES :]
        store(part, keep(on, load(part, LANES)))
    norm.differentiate(result.norm, cell, gradients, gains, own_gradients)


@kernel
def backward_tasks(conv: Convolution) -> int:
    return conv.stride * conv.stride * conv.source.channels // LANES


@kernel
def back_through_weights(
    conv: Convolution,
    task: int,
    count: int,
    weights: Floats,
    weight_gradients: Floats,
    wants_inputs: bool,
    scratch: Scratch,
) -> None:
    """One phase and one group of input channels, over the background and `count` observations."""
    matrix, source, result = conv.matrix, conv.source, conv.result
    # Last first: the newest frame's channels are the most work.
    phase, group = divmod(backward_tasks(conv) - 1 - task, source.channels // LANES)
    slot_size, rows = result.padded_height * result.padded_width * result.channels, 0
    for slot in range(count + 1):
        rows += _list_rows(conv, slot, phase, slot * slot_size, scratch.rows[rows * ROW :])
    step = source.channels * 2 * matrix.half
    start = phase * matrix.tiles * step + group * LANES * 2 * matrix.half
    differentiate(
        matrix,
        weights[start:],
        step,
        source,
        group,
        rows,
        result.gradients,
        weight_gradients[start:],
        step,
        wants_inputs,
        scratch,
    )


@kernel
def sum_bias_gradient(result: Map, bias_gradient: Floats) -> None:
    for group in range(result.channels // LANES):
        running = zeros(LANES)
        for cell in range(result.padded_height * result.padded_width):  # the margins are zero
            running = running + load(
                result.gradients[cell * result.channels + group * LANES :], LANES
            )
        store(bias_gradient[group * LANES :], running)
    if result.norm.is_used:
        length = 2 * result.channels
        clear(bias_gradient[result.channels :], length)
        for y in range(result.height):
            add_to(bias_gradient[result.channels :], result.norm_gradients[y * length :], length)
