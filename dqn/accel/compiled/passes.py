"""The entry points. Every thread of a `Team` runs `forward` or `backward` at once."""

import numpy as np

from dqn.accel.compiled import convolutions, dense, features, pixels, prefetching, steps, wide
from dqn.accel.compiled.pointers import Floats, Longs, bytes_at, kernel, pointer, reader
from dqn.accel.compiled.records import SOURCE, frame_of
from dqn.accel.compiled.structs import BACKGROUND, Convolution, Optimizer, Seat
from dqn.accel.compiled.team import tasks

_SMALL_TASK = 8192  # weights in one task of the optimizer
_TENSOR_TASK = 65_536  # and in one of `step`
_DENSE_TASK = 512  # rows of the result in one task of `multiply`
_WIDE_TASK = 3  # cells in one task of the wide layer
_RECORD_BYTES = 512  # that are prefetched of a sparse frame
_read_seat, _read_optimizer = reader(Seat), reader(Optimizer)


def forward(
    seat_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    sources_array: Longs,
    features_array: Floats,
    count: int,
    shares_background: bool,
    keeps_maps: bool,
    separate_noise: bool,
) -> None:
    """From `count` stacks of frames, as `records` finds them, to the wide layer's outputs.

    Unless it is empty, `features_array` gets the trunk's features too, in torch's order.
    """
    seat = _read_seat(seat_words)
    progress, weights = pointer(progress_array), pointer(weights_array)
    sources = pointer(sources_array)
    source, scratch, blocks = seat.pixels, seat.scratch, seat.first.source
    frame_bytes = source.colours * source.height * source.width
    canvas_bytes = source.colours * source.canvas_height * source.canvas_width
    background = source.background if shares_background else source.centre

    for _ in tasks(progress, 0, 1):
        if shares_background:
            pixels.vote(source, sources, count, scratch.frame)
        pixels.accumulate_over_frames(
            source, seat.first, weights[seat.first.matrix.start :], source.weights, False
        )
        pixels.subtract(source, blocks, BACKGROUND, background, 0, source.centre)
        _convolve(seat, weights, BACKGROUND, BACKGROUND)

    for task in tasks(progress, 1, count):
        for frame in range(source.stack):
            at = (task * source.stack + frame) * SOURCE
            whole = frame_of(sources[at:], frame_bytes, scratch.frame)
            pixels.draw(source, whole, scratch.canvases[frame * canvas_bytes :])
        _expect_next(seat, sources, task, count)
        slot = 1 + task if keeps_maps else scratch.slot
        pixels.subtract(source, blocks, slot, scratch.canvases, canvas_bytes, background)
        _convolve(seat, weights, slot, 1 + task)
        if len(features_array):
            features.write(seat.wide.features, task, pointer(features_array))

    tiles = seat.wide.matrix.tiles
    parts = count if separate_noise else -(-seat.threads // max(1, tiles))
    for task in tasks(progress, 2, tiles * parts):
        tile, part = divmod(task, parts)
        first, stop = count * part // parts, count * (part + 1) // parts
        wide.forward(seat.wide, weights, tile, first, stop - first, part * separate_noise, scratch)


def backward(
    seat_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    gradients_array: Floats,
    feature_gradients_array: Floats,
    optimizer_words: Longs,
    count: int,
) -> None:
    """From the gradients of the last forward pass's outputs, one step of every weight.

    Without a wide layer it starts from the features' gradients, only adds up those of the small
    weights, and never reads the optimizer.
    """
    seat = _read_seat(seat_words)
    progress, weights = pointer(progress_array), pointer(weights_array)
    optimizer, scratch = _read_optimizer(optimizer_words), seat.scratch
    cells, gradients = seat.wide.cells, pointer(gradients_array)
    wide_tasks = -(-cells // _WIDE_TASK)

    if seat.wide.streams:
        for task in tasks(progress, 0, seat.wide.matrix.tiles):
            wide.sum_bias_gradient(seat.wide, task, count, gradients)
        for task in tasks(progress, 1, wide_tasks):
            _visit_wide(seat, weights, optimizer, task, count, True)
    else:
        last, given = seat.wide.features, pointer(feature_gradients_array)
        for task in tasks(progress, 0, last.height):
            features.read_gradients(last, task, count, given)

    for layer in range(2, -1, -1):
        conv, stage = _layer(seat, layer), 6 - 2 * layer
        for task in tasks(progress, stage, conv.result.height):
            if conv.result.is_normalized:
                gains = weights[conv.bias_start + conv.result.channels :]
                convolutions.back_through_norm(conv.result, task, count, gains, scratch)
            else:
                convolutions.back_through_relu(conv.result, task, count)
        matrix = weights[conv.matrix.start :] if layer else seat.pixels.weights
        matrix_gradients = gradients[conv.matrix.start :] if layer else seat.pixels.gradients
        for task in tasks(progress, stage + 1, convolutions.backward_tasks(conv)):
            convolutions.back_through_weights(
                conv, task, count, matrix, matrix_gradients, layer > 0, scratch
            )

    for _ in tasks(progress, 8, 1):
        _gather_small_gradients(seat, gradients)
        if seat.wide.streams and optimizer.clips:
            optimizer.squared_norms[0] = steps.squared_norm(gradients, optimizer.small_count)
    if not seat.wide.streams:
        return

    wide_tasks, small_tasks = wide_tasks * optimizer.clips, -(-optimizer.small_count // _SMALL_TASK)
    for task in tasks(progress, 9, wide_tasks + small_tasks):
        if task < wide_tasks:
            _visit_wide(seat, weights, optimizer, task, count, False)
        else:
            start = (task - wide_tasks) * _SMALL_TASK
            length = min(_SMALL_TASK, optimizer.small_count - start)
            scale = steps.clipping_scale(optimizer, 1 + cells)
            steps.step(optimizer, weights, start, length, gradients[start:], scale, scratch)


def step(
    seat_words: Longs,
    progress_array: Longs,
    settings_array: Floats,
    is_adam: bool,
    weights: Floats,
    gradients: Floats,
    means: Floats,
    squares: Floats,
) -> None:
    """One step of one of torch's own tensors. Its length is a multiple of `LANES`."""
    queue, settings = _read_seat(seat_words).scratch.upcoming, pointer(settings_array)
    for task in tasks(pointer(progress_array), 0, -(-len(weights) // _TENSOR_TASK)):
        at = task * _TENSOR_TASK
        arrays = (
            pointer(weights)[at:],
            pointer(gradients)[at:],
            pointer(means)[at:],
            pointer(squares)[at:],
        )
        length = min(_TENSOR_TASK, len(weights) - at)
        steps.step_arrays(settings, is_adam, arrays, length, np.float32(1), False, queue)


def multiply(
    seat_words: Longs,
    progress_array: Longs,
    left: Floats,
    right: Floats,
    result: Floats,
    terms_array: Longs,
    rows: int,
    depth: int,
    down: int,
    across: int,
) -> None:
    """left [rows, depth] @ right, whose columns are a multiple of `dense.COLUMNS`.

    `down` and `across` are the steps of `left`. `terms_array` has `depth` places for each thread.
    """
    seat, columns = _read_seat(seat_words), len(right) // depth
    terms = pointer(terms_array)[(seat.scratch.slot - 1) * depth :]
    blocks = columns // dense.COLUMNS
    share = _DENSE_TASK if blocks > 1 else _DENSE_TASK // 4  # so that every thread has some
    for task in tasks(pointer(progress_array), 0, blocks * -(-rows // share)):
        part, block = divmod(task, blocks)
        own_right = pointer(right)[block * dense.COLUMNS :]
        count = dense.list_terms(own_right, columns, depth, terms)
        for row in range(part * share, min(rows, (part + 1) * share), dense.ROWS):
            own_left = pointer(left)[row * down :]
            own_result = pointer(result)[row * columns + block * dense.COLUMNS :]
            dense.multiply_block(
                own_left, (down, across), own_right, columns, terms, count, own_result
            )


def unpack_wide(seat_words: Longs, flat: Floats, stream: int, weight: Floats, units: int) -> None:
    """A stream's rows of the wide matrix, or of its noise scales, to [units, filters * cells]."""
    layer = _read_seat(seat_words).wide
    wide.unpack(layer, pointer(flat), stream, pointer(weight), units)


def settle(optimizer_words: Longs) -> None:
    """Brings every moment up to date."""
    optimizer = _read_optimizer(optimizer_words)
    for row in range(optimizer.rows):
        steps.settle(optimizer, row)


@kernel
def _expect_next(seat: Seat, sources: Longs, task: int, count: int) -> None:
    """Prefetches where an observation's features go, and this thread's likely next frames."""
    source, last, scratch = seat.pixels, seat.wide.features, seat.scratch
    frame_bytes, length = (
        source.colours * source.height * source.width,
        seat.wide.cells * last.channels,
    )
    prefetching.clear(scratch.upcoming)
    prefetching.add(scratch.upcoming, last.values[(1 + task) * length :], length)
    following, background = task + seat.threads, 0
    for frame in range(source.stack * (following < count)):
        at = (following * source.stack + frame) * SOURCE
        is_whole = not sources[at + 1]
        prefetching.add(
            scratch.upcoming, bytes_at(sources[at]), frame_bytes if is_whole else _RECORD_BYTES
        )
        if not is_whole and sources[at + 1] != background:
            background = sources[at + 1]
            prefetching.add(scratch.upcoming, bytes_at(background), frame_bytes)


@kernel
def _layer(seat: Seat, index: int) -> Convolution:
    return seat.first if index == 0 else seat.second if index == 1 else seat.third


@kernel
def _convolve(seat: Seat, weights: Floats, slot: int, features_slot: int) -> None:
    for layer in range(3):
        conv = _layer(seat, layer)
        matrix = weights[conv.matrix.start :] if layer else seat.pixels.weights
        result_slot = features_slot if conv.result.is_whole else slot
        convolutions.convolve(
            conv, matrix, weights[conv.bias_start :], slot, result_slot, seat.scratch
        )


@kernel
def _visit_wide(
    seat: Seat, weights: Floats, optimizer: Optimizer, task: int, count: int, is_first: bool
) -> None:
    first, stop = task * _WIDE_TASK, min((task + 1) * _WIDE_TASK, seat.wide.cells)
    wide.backward(seat.wide, weights, optimizer, first, stop, count, is_first, seat.scratch)


@kernel
def _gather_small_gradients(seat: Seat, gradients: Floats) -> None:
    source, first = seat.pixels, seat.first
    pixels.accumulate_over_frames(
        source, first, source.gradients, gradients[first.matrix.start :], True
    )
    for at in range(first.matrix.tiles * first.source.channels * 2 * first.matrix.half):
        source.gradients[at] = 0
    for layer in range(3):
        conv = _layer(seat, layer)
        convolutions.sum_bias_gradient(conv.result, gradients[conv.bias_start :])
