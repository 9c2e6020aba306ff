"""The entry points. Every thread of a `Team` runs `forward` or `backward` at once."""

import numpy as np

from dqn.accel.compiled import (
    convolutions,
    dense,
    features,
    hidden,
    iqn,
    output,
    pixels,
    prefetching,
    steps,
)
from dqn.accel.compiled.pointers import Floats, Longs, bytes_at, kernel, pointer, reader
from dqn.accel.compiled.records import SOURCE, frame_of
from dqn.accel.compiled.structs import BACKGROUND, Convolution, Optimizer, Output, ThreadState
from dqn.accel.compiled.tasks import tasks

_SMALL_TASK = 8192  # weights in one task of the optimizer
_TENSOR_TASK = 65_536  # and in one of `step`
_DENSE_TASK = 512  # rows of the result in one task of `multiply`
_HIDDEN_TASK = 3  # cells in one task of the hidden layer
_RECORD_BYTES = 512  # that are prefetched of a sparse frame
_ONE = np.float32(1)
_read_state, _read_optimizer = reader(ThreadState), reader(Optimizer)


def forward(
    state_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    sources_array: Longs,
    features_array: Floats,
    shifts_array: Floats,
    count: int,
    shares_background: bool,
    keeps_maps: bool,
    separate_noise: bool,
) -> None:
    """From `count` stacks of frames, as `records` finds them, to the network's outputs.

    Unless it is empty, `features_array` gets the trunk's features too, in torch's order.
    Likewise `shifts_array` has each observation's augmentation, and the background is then black.
    """
    state = _read_state(state_words)
    progress, weights = pointer(progress_array), pointer(weights_array)
    sources = pointer(sources_array)
    source, scratch, blocks = state.pixels, state.scratch, state.first.source
    canvas_bytes = source.planes * source.canvas_height * source.canvas_width
    background = source.background if shares_background else source.centre

    for _ in tasks(progress, 0, 1):
        if shares_background:
            pixels.vote(source, sources, count, scratch.frame)
        pixels.accumulate_over_frames(
            source, state.first, weights[state.first.matrix.start :], source.weights, False
        )
        pixels.subtract(source, blocks, BACKGROUND, background, 0, source.centre, _ONE)
        _convolve(state, weights, BACKGROUND, BACKGROUND)

    for task in tasks(progress, 1, count):
        shift = pointer(shifts_array)[task * pixels.SHIFT :]
        for frame in range(source.stack):
            at = (task * source.stack + frame) * SOURCE
            whole = frame_of(sources[at:], source.frame_bytes, scratch.frame)
            if len(shifts_array):
                pixels.shift(source, whole, int(shift[0]), int(shift[1]), scratch.shifted)
                whole = scratch.shifted
            pixels.draw(source, whole, scratch.canvases[frame * canvas_bytes :])
        _expect_next(state, sources, task, count)
        slot = 1 + task if keeps_maps else scratch.slot
        gain = shift[2] if len(shifts_array) else _ONE
        pixels.subtract(source, blocks, slot, scratch.canvases, canvas_bytes, background, gain)
        _convolve(state, weights, slot, 1 + task)
        if len(features_array):
            features.write(state.head.features, task, pointer(features_array))

    tiles = state.head.matrix.tiles
    parts = -(-state.threads // max(1, tiles))
    for task in tasks(progress, 2, tiles * parts):
        tile, part = divmod(task, parts)
        first, stop = count * part // parts, count * (part + 1) // parts
        hidden.forward(state.head, weights, tile, first, stop - first, separate_noise, scratch)

    noise_step = state.head.noise_step * separate_noise
    for task in tasks(progress, 3, -(-count // output.ROWS) * state.head.streams):
        part, stream = divmod(task, state.head.streams)
        first, spare = part * output.ROWS, scratch.noisy_units
        rows = min(output.ROWS, count - first)
        output.forward(state.head, _output(state, stream), weights, first, rows, noise_step, spare)


def backward(
    state_words: Longs,
    progress_array: Longs,
    weights_array: Floats,
    gradients_array: Floats,
    feature_gradients_array: Floats,
    optimizer_words: Longs,
    count: int,
) -> None:
    """From the gradients of the last forward pass's outputs, one step of every weight.

    Without a hidden layer it starts from the features' gradients, only adds up those of the small
    weights, and never reads the optimizer.
    """
    state = _read_state(state_words)
    progress, weights = pointer(progress_array), pointer(weights_array)
    optimizer, scratch = _read_optimizer(optimizer_words), state.scratch
    cells, gradients = state.head.cells, pointer(gradients_array)
    hidden_tasks = -(-cells // _HIDDEN_TASK)

    if state.head.streams:
        for task in tasks(progress, 0, state.head.streams * state.head.units // output.STRIP):
            stream, unit = divmod(task * output.STRIP, state.head.units)
            output.backward(state.head, _output(state, stream), weights, gradients, unit, count)
        for stream in tasks(progress, 1, state.head.streams):
            output.finish_backward(state.head, _output(state, stream), weights, gradients, count)
        for task in tasks(progress, 2, hidden_tasks):
            _visit_hidden(state, weights, optimizer, task, count, True)
    else:
        last, given = state.head.features, pointer(feature_gradients_array)
        for task in tasks(progress, 0, last.height):
            features.read_gradients(last, task, count, given)

    for layer in range(state.layers - 1, -1, -1):
        conv, stage = _layer(state, layer), 7 - 2 * layer
        for task in tasks(progress, stage, conv.result.height):
            if conv.result.norm.is_used:
                gains = weights[conv.bias_start + conv.result.channels :]
                convolutions.back_through_norm(conv.result, task, count, gains, scratch)
            else:
                convolutions.back_through_relu(conv.result, task, count)
        matrix = weights[conv.matrix.start :] if layer else state.pixels.weights
        matrix_gradients = gradients[conv.matrix.start :] if layer else state.pixels.gradients
        for task in tasks(progress, stage + 1, convolutions.backward_tasks(conv)):
            convolutions.back_through_weights(
                conv, task, count, matrix, matrix_gradients, layer > 0, scratch
            )

    for _ in tasks(progress, 9, 1):
        _gather_small_gradients(state, gradients)
        if state.head.streams and optimizer.clips:
            optimizer.squared_norms[0] = steps.squared_norm(gradients, optimizer.small_count)
    if not state.head.streams:
        return

    hidden_tasks, small_tasks = (
        hidden_tasks * optimizer.clips,
        -(-optimizer.small_count // _SMALL_TASK),
    )
    for task in tasks(progress, 10, hidden_tasks + small_tasks):
        if task < hidden_tasks:
            _visit_hidden(state, weights, optimizer, task, count, False)
        else:
            start = (task - hidden_tasks) * _SMALL_TASK
            length = min(_SMALL_TASK, optimizer.small_count - start)
            scale = steps.clipping_scale(optimizer, 1 + cells)
            steps.step(optimizer, weights, start, length, gradients[start:], scale, scratch)


def step(
    state_words: Longs,
    progress_array: Longs,
    settings_array: Floats,
    is_adam: bool,
    weights: Floats,
    gradients: Floats,
    means: Floats,
    squares: Floats,
) -> None:
    """One step of one of torch's own tensors. Its length is a multiple of `LANES`."""
    queue, settings = _read_state(state_words).scratch.upcoming, pointer(settings_array)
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
    state_words: Longs,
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
    state, columns = _read_state(state_words), len(right) // depth
    terms = pointer(terms_array)[(state.scratch.slot - 1) * depth :]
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


def iqn_forward(
    state_words: Longs,
    progress_array: Longs,
    features: Floats,
    cosines: Floats,
    embedding: Floats,
    weights: Floats,
    sums: Floats,
    spare: Floats,
    rows: int,
    samples: int,
) -> None:
    """`iqn.forward` for each of `rows` observations."""
    scratch, count = _read_state(state_words).scratch, len(features) // rows
    units, own = len(weights) // count, pointer(spare)[(scratch.slot - 1) * iqn.SPARE :]
    for row in tasks(pointer(progress_array), 0, rows):
        given = (pointer(features)[row * count :], pointer(cosines)[row * iqn.SIDE**2 :])
        results, sizes = pointer(sums)[row * samples * units :], (count, samples, units)
        iqn.forward(*given, pointer(embedding), pointer(weights), results, sizes, own, scratch)


def iqn_backward(
    state_words: Longs,
    progress_array: Longs,
    features: Floats,
    cosines: Floats,
    embedding: Floats,
    weights: Floats,
    feature_gradients: Floats,
    transposed_cosines: Floats,
    embedding_gradients: Floats,
    weight_gradients: Floats,
    errors: Floats,
    spare: Floats,
    rows: int,
    samples: int,
    visits_zeros: bool,
) -> None:
    """`iqn.backward` for each block of features, over the observations in their order."""
    scratch, count = _read_state(state_words).scratch, len(features) // rows
    units, own = len(weights) // count, pointer(spare)[(scratch.slot - 1) * iqn.SPARE :]
    for block in tasks(pointer(progress_array), 0, -(-count // iqn.SIDE)):
        for row in range(rows):
            at = row * iqn.SIDE
            iqn.backward(
                (pointer(features)[row * count :], pointer(feature_gradients)[row * count :]),
                (pointer(cosines)[at * iqn.SIDE :], pointer(transposed_cosines)[at * samples :]),
                (pointer(embedding), pointer(embedding_gradients)),
                (pointer(weights), pointer(weight_gradients)),
                pointer(errors)[row * samples * units :],
                (count, samples, units),
                block * iqn.SIDE,
                visits_zeros,
                own,
                scratch,
            )


def quantile_loss(
    quantiles: Floats, fractions: Floats, targets: Floats, terms: Floats, slopes: Floats, rows: int
) -> None:
    """Each quantile's term of the loss and its slope, [rows, N], against `targets` [rows, M]."""
    count, samples = len(quantiles) // rows, len(targets) // rows
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    terms[:] = slopes[:] = zero
    for row in range(rows):
        span = slice(row * count, (row + 1) * count)
        own, taus, own_terms, own_slopes = (
            quantiles[span],
            fractions[span],
            terms[span],
            slopes[span],
        )
        for target in targets[row * samples : (row + 1) * samples]:
            for at in range(count):
                error = target - own[at]
                clipped = min(max(error, -one), one)
                weighted = clipped * (one - taus[at] if error < zero else taus[at])
                own_terms[at] += weighted * (error - half * clipped)
                own_slopes[at] -= weighted
    for at in range(len(terms)):
        terms[at] /= samples
        slopes[at] /= samples


def unpack_hidden(
    state_words: Longs, flat: Floats, stream: int, weight: Floats, units: int
) -> None:
    """A stream's rows of the hidden matrix, or of its noise scales, to [units, filters * cells]."""
    layer = _read_state(state_words).head
    hidden.unpack(layer, pointer(flat), stream, pointer(weight), units)


def settle(optimizer_words: Longs) -> None:
    """Brings every moment up to date."""
    optimizer = _read_optimizer(optimizer_words)
    for row in range(optimizer.rows):
        steps.settle(optimizer, row)


@kernel
def _expect_next(state: ThreadState, sources: Longs, task: int, count: int) -> None:
    """Prefetches where an observation's features go, and this thread's likely next frames."""
    source, last, scratch = state.pixels, state.head.features, state.scratch
    frame_bytes, length = source.frame_bytes, state.head.cells * last.channels
    prefetching.clear(scratch.upcoming)
    prefetching.add(scratch.upcoming, last.values[(1 + task) * length :], length)
    following, background = task + state.threads, 0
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
def _layer(state: ThreadState, index: int) -> Convolution:
    return state.first if index == 0 else state.second if index == 1 else state.third


@kernel
def _output(state: ThreadState, stream: int) -> Output:
    return state.value if stream else state.advantage


@kernel
def _convolve(state: ThreadState, weights: Floats, slot: int, features_slot: int) -> None:
    for layer in range(state.layers):
        conv = _layer(state, layer)
        matrix = weights[conv.matrix.start :] if layer else state.pixels.weights
        result_slot = features_slot if conv.result.is_whole else slot
        convolutions.convolve(
            conv, matrix, weights[conv.bias_start :], slot, result_slot, state.scratch
        )


@kernel
def _visit_hidden(
    state: ThreadState, weights: Floats, optimizer: Optimizer, task: int, count: int, is_first: bool
) -> None:
    first, stop = task * _HIDDEN_TASK, min((task + 1) * _HIDDEN_TASK, state.head.cells)
    hidden.backward(state.head, weights, optimizer, first, stop, count, is_first, state.scratch)


@kernel
def _gather_small_gradients(state: ThreadState, gradients: Floats) -> None:
    source, first = state.pixels, state.first
    pixels.accumulate_over_frames(
        source, first, source.gradients, gradients[first.matrix.start :], True
    )
    for at in range(first.matrix.tiles * first.source.channels * 2 * first.matrix.half):
        source.gradients[at] = 0
    for layer in range(state.layers):
        conv = _layer(state, layer)
        convolutions.sum_bias_gradient(conv.result, gradients[conv.bias_start :])
