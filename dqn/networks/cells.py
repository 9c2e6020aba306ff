"""Convolutions that work out only once what the pictures of a batch have in common.

Nine tenths of a Pong screen are the same in every picture, and so is whatever a convolution makes
of them. The outputs and gradients are those of the plain layers, summed in another order. Shapes
depend on the pixels, so this is for a CPU: a CUDA graph could not capture it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from torch import Tensor

BLOCK = 4  # pixels a side, so that the row of a block is one uint32

# Past these, gathering costs more than it saves. They were measured on the Nature network.
MAX_SHARE_OF_BLOCKS = 0.25
MAX_SHARE_OF_WINDOWS = 0.6
MIN_BATCH = 8


@dataclass(frozen=True)
class Cells:
    """B maps of H x W cells, stored as a common map and the cells in which each departs from it."""

    stored: NDArray[np.bool_]  # [1 + B, H, W]; the common map comes first, and is stored whole
    values: Tensor  # float [N, channels], a row for each stored cell, in order

    @staticmethod
    def of_blocks(pixels: Tensor) -> "Cells | None":
        """From uint8 [B, C, H, W], a cell of C * 16 values a block; None if few would repeat."""
        batch, channels, height, width = pixels.shape
        if batch < MIN_BATCH:
            return None
        rows, columns = height // BLOCK, width // BLOCK
        whole_blocks = pixels[:, :, : rows * BLOCK, : columns * BLOCK].contiguous()
        words = whole_blocks.numpy().view(np.uint32).reshape(batch, channels, rows, BLOCK, columns)
        # Any common map gives the right result. A vote among three stacks gives a cheap one.
        first, second, third = words[:3]
        common = first & second | first & third | second & third
        if _differing(words[3:MIN_BATCH], common).mean() > MAX_SHARE_OF_BLOCKS:
            return None
        differing = _differing(words, common)
        if differing.mean() > 2 * MAX_SHARE_OF_BLOCKS:  # those first few misled
            return None
        places = _places_in_blocks(channels, rows, columns)
        values = np.concatenate([common.take(places), _gather(words, differing, places)])
        stored = np.concatenate([np.ones((1, rows, columns), bool), differing])
        return Cells(stored, torch.from_numpy(values.view(np.uint8)).float())

    def minus(self, background: Tensor) -> "Cells":
        """Takes one map [H, W, channels]."""
        places = torch.from_numpy(np.flatnonzero(self.stored) % self.stored[0].size)
        return Cells(self.stored, self.values - background.flatten(0, 1).index_select(0, places))

    def windows_to_compute(self, kernel: int, stride: int) -> NDArray[np.bool_]:
        """[1 + B, H', W']: those of a convolution that take in any stored cell."""
        shifts = [slice(start, start + 1 - kernel or None, stride) for start in range(kernel)]
        down = _either(self.stored[:, shift] for shift in shifts)
        return _either(down[:, :, shift] for shift in shifts)

    def convolve(self, weight: Tensor, bias: Tensor | None, stride: int) -> "Cells":
        """Takes a weight [out_channels, channels, kernel, kernel]. There is no padding."""
        kernel = weight.shape[2]
        stored = self.windows_to_compute(kernel, stride)
        _, height, width = self.stored.shape
        places = _places_in_windows(height, width, kernel, stride)
        inputs = self._look_up(_gather(self._rows(), stored, places)).flatten(1)
        return Cells(stored, F.linear(inputs, weight.movedim(1, 3).flatten(1), bias))

    def dense(self) -> Tensor:
        """[B, channels, H, W], laid out channels-last."""
        return self._look_up(self._rows()[1:]).movedim(3, 1)

    def _rows(self) -> NDArray[np.int64]:
        """[1 + B, H, W]: which row of `values` holds each cell."""
        rows = np.tile(np.arange(self.stored[0].size), len(self.stored))
        rows[np.flatnonzero(self.stored)] = np.arange(len(self.values))
        return rows.reshape(self.stored.shape)

    def _look_up(self, rows: NDArray[np.int64]) -> Tensor:
        """[...] to [..., channels]."""
        return self.values.index_select(0, torch.from_numpy(rows.ravel())).view(*rows.shape, -1)


def _differing(words: NDArray[np.uint32], common: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """From [B, C, rows, BLOCK, columns] and one such stack, to blocks [B, rows, columns]."""
    changed = np.logical_or.reduce(words != common, axis=1)
    return _either(changed[:, :, row] for row in range(BLOCK))


def _either(masks: Iterable[NDArray[np.bool_]]) -> NDArray[np.bool_]:
    """Several times faster than `any` along a short axis."""
    return reduce(np.logical_or, masks)


def _gather(
    maps: NDArray[Any], wanted: NDArray[np.bool_], places: NDArray[np.int64]
) -> NDArray[Any]:
    """[N, K]: for each wanted cell of [B, H, W], what its map holds at its `places` [H * W, K]."""
    which, cell = np.divmod(np.flatnonzero(wanted), len(places))
    indices: NDArray[np.int64] = places.take(cell, axis=0) + which[:, None] * maps[0].size
    return maps.take(indices)


@cache
def _places_in_blocks(channels: int, rows: int, columns: int) -> NDArray[np.int64]:
    """[rows * columns, C * BLOCK]: where a flattened stack has the words of each block."""
    places = np.arange(channels * rows * BLOCK * columns).reshape(channels, rows, BLOCK, columns)
    return places.transpose(1, 3, 0, 2).reshape(rows * columns, -1)


@cache
def _places_in_windows(height: int, width: int, kernel: int, stride: int) -> NDArray[np.int64]:
    """[H' * W', kernel * kernel]: where a flattened map has the cells of each window."""
    places = np.arange(height * width).reshape(height, width)
    windows = sliding_window_view(places, (kernel, kernel))[::stride, ::stride]
    return windows.reshape(-1, kernel * kernel)
