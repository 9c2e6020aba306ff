"""Where a replay buffer keeps its frames. `accel/compiled/sparse_frames.py` has a smaller way."""

from typing import Protocol

import torch
from torch import Tensor

from dqn.replay.layout import ReplayLayout
from dqn.system.transfers import upload


class FrameStore(Protocol):
    @property
    def nbytes(self) -> int:
        """In use now."""

    def write(self, first_index: int, frames: Tensor) -> None:
        """Puts frames [N, *frame_shape] at N indices: a row of the ring, or a place past it."""

    def read(self, indices: Tensor) -> Tensor:
        """A copy [N, *frame_shape] of the frames at indices int64 [N]."""


class DenseFrames:
    """Every frame whole, on any device."""

    def __init__(self, layout: ReplayLayout, device: torch.device) -> None:
        shape = (layout.size, *layout.frame_shape)
        self.tensor = torch.empty(shape, dtype=getattr(torch, layout.dtype), device=device)

    @property
    def nbytes(self) -> int:
        return self.tensor.nbytes

    def write(self, first_index: int, frames: Tensor) -> None:
        upload(self.tensor[first_index : first_index + len(frames)], frames)

    def read(self, indices: Tensor) -> Tensor:
        return self.tensor.index_select(0, indices)
