"""A `FrameStore` in host memory that keeps only what differs from a background, without loss."""

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.pointers import Longs
from dqn.accel.compiled.records import SOURCE, WORD_BYTES, decode, encode, vote
from dqn.accel.compiled.structs import WORD_BITS
from dqn.replay.layout import ReplayLayout

_BACKGROUND_ROWS = 128  # for which each environment keeps one background
_ARRAYS_BYTES = 220  # what Python spends on holding a row's records


class SparseFrames:
    """Each entry refers to the arrays that its frame needs, so they last just as long as that."""

    def __init__(self, layout: ReplayLayout) -> None:
        self.shape = (layout.size, *layout.frame_shape)
        self._layout = layout
        self._encode, self._decode, self._vote = map(compiled, (encode, decode, vote))
        self._words = words = -(-layout.frame_bytes // WORD_BYTES)
        self._frames, self._leaders, self._leads = np.zeros((3, layout.num_envs, words), np.int64)
        self._records = np.zeros(layout.num_envs * words + words // WORD_BITS + 1, np.int64)
        self._backgrounds = self._blank = np.zeros_like(self._frames)
        self._rows = 0

        self._sources = np.zeros((layout.size, SOURCE), np.int64)
        self._sources[:, 0] = self._blank.ctypes.data
        self._owners = np.empty(layout.size, object)
        self._sizes = np.zeros(layout.size, np.float32)  # bytes, with a share of what is shared

    @property
    def nbytes(self) -> int:
        index = (self._sources, self._owners, self._sizes)
        return int(self._sizes.sum(dtype=float)) + sum(each.nbytes for each in index)

    def write(self, first_index: int, frames: Tensor) -> None:
        count, words, size = len(frames), self._words, self._layout.frame_bytes
        indices = slice(first_index, first_index + count)
        self._frames[:count].view(np.uint8)[:, :size] = frames.numpy().reshape(count, size)
        if first_index < self._layout.ring_size:
            self._follow_backgrounds()
        backgrounds, ends = self._backgrounds, np.zeros(1 + count, np.int64)
        self._encode(self._frames.ravel(), backgrounds.ravel(), words, self._records, ends[1:])

        records, lengths = self._records[: ends[-1]].copy(), np.diff(ends)
        own_backgrounds = backgrounds.ctypes.data + WORD_BYTES * words * np.arange(count)
        self._sources[indices, 0] = records.ctypes.data + WORD_BYTES * ends[:-1]
        self._sources[indices, 1] = own_backgrounds * (lengths < words)
        self._owners[indices].fill((records, backgrounds))
        self._sizes[indices] = (
            WORD_BYTES * lengths + size / _BACKGROUND_ROWS + _ARRAYS_BYTES / count
        )

    def read(self, indices: Tensor) -> Tensor:
        frames = np.empty((len(indices), self._words), np.int64)
        self._decode(self.sources(indices.numpy()).ravel(), self._words, frames.ravel())
        whole = np.ascontiguousarray(frames.view(np.uint8)[:, : self._layout.frame_bytes])
        return torch.from_numpy(whole.reshape(len(indices), *self.shape[1:]))

    def sources(self, indices: Longs) -> Longs:
        """[..., 2] for indices [...], as `records` describes. They hold until the next write."""
        return self._sources.take(indices, axis=0)

    def _follow_backgrounds(self) -> None:
        votes = (self._frames, self._leaders, self._leads)
        self._vote(*(each.ravel().view(np.uint8) for each in votes))
        if self._rows % _BACKGROUND_ROWS == 0:
            self._backgrounds = self._leaders.copy()
        self._rows += 1
