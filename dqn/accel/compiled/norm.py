"""LayerNorm over the channels of one cell, and its gradient. Padding is kept out of both."""

import numpy as np

from dqn.accel.compiled.pointers import Floats, kernel
from dqn.accel.compiled.structs import LANES, Norm
from dqn.accel.compiled.vectors import keep, load, store, total, zeros

_EPS = np.float32(1e-5)  # as in `torch.nn.LayerNorm`


@kernel
def _real_bits(norm: Norm, at: int) -> int:
    """Of the group of channels that starts `at`, those that are not padding."""
    return (1 << max(0, min(LANES, norm.filters - at))) - 1


@kernel
def normalize(norm: Norm, cell: int, sums: Floats, gains: Floats) -> None:
    """Turns `sums` into the norm's outputs. The shifts follow the `gains`."""
    channels, share = norm.channels, np.float32(1) / np.float32(norm.filters)
    running = zeros(LANES)
    for group in range(channels // LANES):
        running = running + load(sums[group * LANES :], LANES)
    mean, running = total(running) * share, zeros(LANES)
    for group in range(channels // LANES):
        at = group * LANES
        centred = keep(_real_bits(norm, at), load(sums[at:], LANES) - mean)
        store(sums[at:], centred)
        running = running + centred * centred
    scale = np.float32(1) / np.sqrt(total(running) * share + _EPS)
    norm.inverse_deviations[cell] = scale
    for group in range(channels // LANES):
        at = group * LANES
        normalized = load(sums[at:], LANES) * scale
        store(norm.normalized[cell * channels + at :], normalized)
        shift = load(gains[channels + at :], LANES)
        store(sums[at:], normalized * load(gains[at:], LANES) + shift)


@kernel
def differentiate(
    norm: Norm, cell: int, gradients: Floats, gains: Floats, own_gradients: Floats
) -> None:
    """Takes `gradients` from after the norm to before it. Adds to the gains' and the shifts'."""
    channels, share = norm.channels, np.float32(1) / np.float32(norm.filters)
    all_normalized = norm.normalized[cell * channels :]
    running = aligned = zeros(LANES)
    for group in range(channels // LANES):
        at = group * LANES
        passed = load(gradients[at:], LANES)
        normalized, of_gain = load(all_normalized[at:], LANES), own_gradients[at:]
        store(of_gain, load(of_gain, LANES) + passed * normalized)
        store(of_gain[channels:], load(of_gain[channels:], LANES) + passed)
        passed = passed * load(gains[at:], LANES)
        store(gradients[at:], passed)
        running, aligned = running + passed, aligned + passed * normalized
    mean, slope = total(running) * share, total(aligned) * share
    for group in range(channels // LANES):
        at = group * LANES
        centred = load(gradients[at:], LANES) - mean - load(all_normalized[at:], LANES) * slope
        store(gradients[at:], keep(_real_bits(norm, at), centred * norm.inverse_deviations[cell]))
