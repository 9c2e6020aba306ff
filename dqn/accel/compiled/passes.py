"""The entry points. Every thread of a `Team` runs `forward` or `backward` at once."""

from dqn.accel.compiled import convolutions, pixels, prefetching, steps, wide
from dqn.accel.compiled.pointers import Floats, Longs, bytes_at, kernel, pointer, reader
from dqn.accel.compiled.records import SOURCE, frame_of
from dqn.accel.compiled.structs import BACKGROUND, Convolution, Optimizer, Seat
from dqn.accel.compiled.team import tasks

_SMALL_TASK = 8192  # weights in one task of the optimizer
_WIDE_TASK = 3  # cells in one task of the wide layer
_RECORD_BYTES = 512  # that are prefetched of a sparse frame
_read_seat, _read_optimizer = reader(Seat), reader(Optimizer)


def forward(
    seat_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    sources_array: Longs,
    count: int,
    shares_background: bool,
    keeps_maps: bool,
    separate_noise: bool,
) -> None:
    """From `count` stacks of frames, as `records` finds them, to the wide layer's outputs."""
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

    tiles = seat.wide.matrix.tiles
    parts = count if separate_noise else -(-seat.threads // tiles)
    for task in tasks(progress, 2, tiles * parts):
        tile, part = divmod(task, parts)
        first, stop = count * part // parts, count * (part + 1) // parts
        wide.forward(seat.wide, weights, tile, first, stop - first, part * separate_noise, scratch)


def backward(
    seat_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    optimizer_words: Longs,
    count: int,
) -> None:
    """From the gradients of the last forward pass's outputs, one step of every weight."""
    seat = _read_seat(seat_words)
    progress, weights = pointer(progress_array), pointer(weights_array)
    optimizer, scratch = _read_optimizer(optimizer_words), seat.scratch
    cells, gradients = seat.wide.cells, optimizer.gradients
    wide_tasks = -(-cells // _WIDE_TASK)

    for task in tasks(progress, 0, seat.wide.matrix.tiles):
        wide.back_through_relu(seat.wide, task, count, gradients)
    for task in tasks(progress, 1, wide_tasks):
        _visit_wide(seat, weights, optimizer, task, count, True)

    for layer in range(2, -1, -1):
        conv, stage = _layer(seat, layer), 6 - 2 * layer
        for task in tasks(progress, stage, conv.result.height):
            convolutions.back_through_relu(conv.result, task, count)
        matrix = weights[conv.matrix.start :] if layer else seat.pixels.weights
        matrix_gradients = gradients[conv.matrix.start :] if layer else seat.pixels.gradients
        for task in tasks(progress, stage + 1, convolutions.backward_tasks(conv)):
            convolutions.back_through_weights(
                conv, task, count, matrix, matrix_gradients, layer > 0, scratch
            )

    for _ in tasks(progress, 8, 1):
        _gather_small_gradients(seat, optimizer)

    wide_tasks, small_tasks = wide_tasks * optimizer.clips, -(-optimizer.small_count // _SMALL_TASK)
    for task in tasks(progress, 9, wide_tasks + small_tasks):
        if task < wide_tasks:
            _visit_wide(seat, weights, optimizer, task, count, False)
        else:
            start = (task - wide_tasks) * _SMALL_TASK
            length = min(_SMALL_TASK, optimizer.small_count - start)
            scale = steps.clipping_scale(optimizer, 1 + cells)
            steps.step(optimizer, weights, start, length, gradients[start:], scale, scratch)


def settle(optimizer_words: Longs) -> None:
    """Brings every moment up to date."""
    optimizer = _read_optimizer(optimizer_words)
    for row in range(optimizer.rows):
        steps.settle(optimizer, row)


@kernel
def _expect_next(seat: Seat, sources: Longs, task: int, count: int) -> None:
    """Prefetches where an observation's features go, and this thread's likely next frames."""
    source, features, scratch = seat.pixels, seat.wide.features, seat.scratch
    frame_bytes, length = (
        source.colours * source.height * source.width,
        seat.wide.cells * features.channels,
    )
    prefetching.clear(scratch.upcoming)
    prefetching.add(scratch.upcoming, features.values[(1 + task) * length :], length)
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
def _gather_small_gradients(seat: Seat, optimizer: Optimizer) -> None:
    source, first, gradients = seat.pixels, seat.first, optimizer.gradients
    pixels.accumulate_over_frames(
        source, first, source.gradients, gradients[first.matrix.start :], True
    )
    for at in range(first.matrix.tiles * first.source.channels * 2 * first.matrix.half):
        source.gradients[at] = 0
    for layer in range(3):
        conv = _layer(seat, layer)
        convolutions.sum_bias_gradient(conv.result, gradients[conv.bias_start :])
    if optimizer.clips:
        optimizer.squared_norms[0] = steps.squared_norm(gradients, optimizer.small_count)
