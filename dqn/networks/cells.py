"""Convolutions that work out only once what the pictures of a batch have in common.

Nine tenths of a Pong screen are the same in every picture, and so is whatever a convolution makes
of them. The outputs and gradients are those of the plain layers, summed in another order. Shapes
depend on the pixels, so this is for a CPU: a CUDA graph could not capture it.
"""

from dataclasses import dataclass
from functools import reduce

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
        shared = common.transpose(1, 3, 0, 2).reshape(-1, channels, BLOCK)
        stacks, ys, xs = np.unravel_index(np.flatnonzero(differing), differing.shape)
        values = np.concatenate([shared, words[stacks, :, ys, :, xs]]).reshape(-1, channels * BLOCK)
        stored = np.concatenate([np.ones((1, rows, columns), bool), differing])
        return Cells(stored, torch.from_numpy(values.view(np.uint8)).float())

    def minus(self, background: Tensor) -> "Cells":
        """Takes one map [H, W, channels]."""
        places = torch.from_numpy(np.flatnonzero(self.stored) % self.stored[0].size)
        return Cells(self.stored, self.values - background.flatten(0, 1).index_select(0, places))

    def windows_to_compute(self, kernel: int, stride: int) -> NDArray[np.bool_]:
        """[1 + B, H', W']: those of a convolution that take in any stored cell."""
        stored = self.stored
        for axis in (1, 2):
            spans = sliding_window_view(stored, kernel, axis)
            stored = reduce(np.logical_or, np.moveaxis(spans, 3, 0))
        return stored[:, ::stride, ::stride]

    def convolve(self, weight: Tensor, bias: Tensor | None, stride: int) -> "Cells":
        """Takes a weight [out_channels, channels, kernel, kernel]. There is no padding."""
        kernel = weight.shape[2]
        stored = self.windows_to_compute(kernel, stride)
        windows = sliding_window_view(self._rows(), (kernel, kernel), (1, 2))[:, ::stride, ::stride]
        chosen = windows[np.unravel_index(np.flatnonzero(stored), stored.shape)]
        inputs = self._look_up(chosen).flatten(1)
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
    changed = np.bitwise_or.reduce(words ^ common, axis=1)
    differing: NDArray[np.bool_] = reduce(np.bitwise_or, np.moveaxis(changed, 2, 0)) != 0
    return differing
