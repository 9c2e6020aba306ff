"""The steps of `algorithm/optimizers.py`, over stretches of the flat weights."""

import numpy as np

from dqn.accel.compiled import prefetching
from dqn.accel.compiled.pointers import Floats, Longs, kernel
from dqn.accel.compiled.structs import LANES, Optimizer, Scratch
from dqn.accel.compiled.vectors import (
    absolute,
    fold,
    inverse,
    inverse_root,
    load,
    positive_bits,
    relu,
    store,
    total,
    zeros,
)

# `Optimizer.settings`. Adam's bias corrections and RAdam's rectifier are part of the first three.
RATE, EPS, ROOT_GAIN, MEAN_DECAY, MEAN_GAIN, SQUARE_DECAY, SQUARE_GAIN = range(7)
MAX_NORM, MEAN_MAGNIFIER, SETTINGS = range(7, 10)
_TINY = np.float32(1e-37)  # so that the root of zero is zero
_STRETCH = 2 * LANES  # every length here is a multiple of it


@kernel
def step(
    optimizer: Optimizer,
    weights: Floats,
    start: int,
    length: int,
    gradients: Floats,
    scale: np.float32,
    scratch: Scratch,
) -> None:
    """Steps by `gradients * scale`, and clears the gradients."""
    means, squares = optimizer.means[start:], optimizer.squares[start:]
    step_arrays(
        optimizer.settings,
        optimizer.is_adam,
        (weights[start:], gradients, means, squares),
        length,
        scale,
        True,
        scratch.upcoming,
    )


@kernel
def step_arrays(
    settings: Floats,
    is_adam: bool,
    arrays: tuple[Floats, Floats, Floats, Floats],
    length: int,
    scale: np.float32,
    clears: bool,
    queue: Longs,
) -> None:
    weights, gradients, means, squares = arrays
    rate, eps, root_gain = settings[RATE], settings[EPS], settings[ROOT_GAIN]
    mean_decay, mean_gain = settings[MEAN_DECAY], settings[MEAN_GAIN]
    square_decay, square_gain = settings[SQUARE_DECAY], settings[SQUARE_GAIN]
    at = 0
    while at < length:
        prefetching.advance(queue)
        gradient = load(gradients[at:], LANES) * scale
        mean = load(means[at:], LANES) * mean_decay + gradient * mean_gain
        square = load(squares[at:], LANES) * square_decay + gradient * gradient * square_gain
        if is_adam:
            direction = mean * inverse(square * root_gain * inverse_root(square + _TINY) + eps)
        else:
            direction = gradient * inverse_root(relu(square - mean * mean) + eps)
        store(weights[at:], load(weights[at:], LANES) - direction * rate)
        store(means[at:], mean)
        store(squares[at:], square)
        if clears:
            store(gradients[at:], zeros(LANES))
        at += LANES


@kernel
def step_row(
    optimizer: Optimizer,
    weights: Floats,
    row: int,
    is_on: bool,
    gradients: Floats,
    scale: np.float32,
    scratch: Scratch,
) -> None:
    """A row whose feature is off stands still, once Adam's momentum is spent, and is left alone."""
    if not is_on and (optimizer.at_rest[row] or not optimizer.is_adam):
        optimizer.owed_decays[row] += 1
        return
    if optimizer.owed_decays[row]:
        settle(optimizer, row)
    start = optimizer.small_count + row * optimizer.row_length
    step(optimizer, weights, start, optimizer.row_length, gradients, scale, scratch)
    optimizer.at_rest[row] = not is_on and _drop_negligible_momentum(optimizer, start)


@kernel
def settle(optimizer: Optimizer, row: int) -> None:
    """Makes up for the decays that a row's moments are owed.

    It multiplies once for each, and not by a power. So the bits do not depend on when it is called,
    and a save, which calls it, changes no result.
    """
    mean_decay, square_decay = optimizer.settings[MEAN_DECAY], optimizer.settings[SQUARE_DECAY]
    start = optimizer.small_count + row * optimizer.row_length
    for at in range(start, start + optimizer.row_length, _STRETCH):
        means, squares = optimizer.means[at:], optimizer.squares[at:]
        mean, square = load(means, _STRETCH), load(squares, _STRETCH)
        for done in range(optimizer.owed_decays[row]):
            if done & 63 == 63 and not positive_bits(fold(absolute(mean) + square)):
                break
            mean, square = mean * mean_decay, square * square_decay
        store(means, mean)
        store(squares, square)
    optimizer.owed_decays[row] = 0


@kernel
def _drop_negligible_momentum(optimizer: Optimizer, start: int) -> bool:
    """Clears a row's first moments, if they are all too small to matter. Returns whether it did."""
    means, squares = optimizer.means[start:], optimizer.squares[start:]
    floor = optimizer.settings[EPS] * optimizer.settings[EPS]
    for at in range(0, optimizer.row_length, LANES):
        mean = load(means[at:], LANES) * optimizer.settings[MEAN_MAGNIFIER]
        if positive_bits(mean * mean - (load(squares[at:], LANES) + floor)):
            return False
    for at in range(0, optimizer.row_length, LANES):
        store(means[at:], zeros(LANES))
    return True


@kernel
def squared_norm(gradients: Floats, length: int) -> np.float32:
    running = zeros(_STRETCH)
    for index in range(length // _STRETCH):
        gradient = load(gradients[index * _STRETCH :], _STRETCH)
        running = running + gradient * gradient
    return np.float32(total(fold(running)))


@kernel
def clipping_scale(optimizer: Optimizer, parts: int) -> np.float32:
    """As `torch.nn.utils.clip_grad_norm_`."""
    if not optimizer.clips:
        return np.float32(1)
    squares = 0.0
    for part in range(parts):
        squares += optimizer.squared_norms[part]
    return np.float32(min(1.0, optimizer.settings[MAX_NORM] / (squares**0.5 + 1e-6)))
