"""LayerNorm over the channels of one cell, and its gradient. Padding is kept out of both."""

import numpy as np

from dqn.accel.compiled.pointers import Floats, kernel
from dqn.accel.compiled.products import group_bits
from dqn.accel.compiled.structs import LANES, Map
from dqn.accel.compiled.vectors import keep, load, store, total, zeros

_EPS = np.float32(1e-5)  # as in `torch.nn.LayerNorm`


@kernel
def _real_bits(cells: Map, at: int) -> int:
    """Of the group of channels that starts `at`, those that are not padding."""
    return (1 << max(0, min(LANES, cells.filters - at))) - 1


@kernel
def normalize(cells: Map, cell: int, sums: Floats, gains: Floats) -> None:
    """Turns `sums` into the norm's outputs. The shifts follow the `gains`."""
    channels, share = cells.channels, np.float32(1) / np.float32(cells.filters)
    running = zeros(LANES)
    for group in range(channels // LANES):
        running = running + load(sums[group * LANES :], LANES)
    mean, running = total(running) * share, zeros(LANES)
    for group in range(channels // LANES):
        at = group * LANES
        centred = keep(_real_bits(cells, at), load(sums[at:], LANES) - mean)
        store(sums[at:], centred)
        running = running + centred * centred
    scale = np.float32(1) / np.sqrt(total(running) * share + _EPS)
    cells.inverse_deviations[cell] = scale
    for group in range(channels // LANES):
        at = group * LANES
        normalized = load(sums[at:], LANES) * scale
        store(cells.normalized[cell * channels + at :], normalized)
        shift = load(gains[channels + at :], LANES)
        store(sums[at:], normalized * load(gains[at:], LANES) + shift)


@kernel
def differentiate(
    cells: Map, cell: int, gradients: Floats, gains: Floats, own_gradients: Floats
) -> None:
    """Takes `gradients` from after the ReLU to before the norm. Adds to the gains' and shifts'."""
    channels, share = cells.channels, np.float32(1) / np.float32(cells.filters)
    all_normalized, on = cells.normalized[cell * channels :], cells.on[cell * cells.words :]
    running = aligned = zeros(LANES)
    for group in range(channels // LANES):
        at = group * LANES
        passed = keep(group_bits(on, group), load(gradients[at:], LANES))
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
        store(gradients[at:], keep(_real_bits(cells, at), centred * cells.inverse_deviations[cell]))
