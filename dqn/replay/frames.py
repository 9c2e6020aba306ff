"""Where a replay buffer keeps its frames. `accel/compiled/sparse_frames.py` has a smaller way."""

from typing import Protocol

import torch
from torch import Tensor

from dqn.accel.transfers import upload
from dqn.replay.layout import ReplayLayout


class FrameStore(Protocol):
    @property
    def nbytes(self) -> int:
        """In use now."""

    def write(self, first_slot: int, frames: Tensor) -> None:
        """Puts frames [N, *picture_shape] in N slots: a row of the ring, or a slot past it."""

    def read(self, slots: Tensor) -> Tensor:
        """A copy [N, *picture_shape] of the frames in slots int64 [N]."""


class DenseFrames:
    """Every frame whole, on any device."""

    def __init__(self, layout: ReplayLayout, device: torch.device) -> None:
        shape = (layout.slots, *layout.picture_shape)
        self.tensor = torch.empty(shape, dtype=getattr(torch, layout.dtype), device=device)

    @property
    def nbytes(self) -> int:
        return self.tensor.nbytes

    def write(self, first_slot: int, frames: Tensor) -> None:
        upload(self.tensor[first_slot : first_slot + len(frames)], frames)

    def read(self, slots: Tensor) -> Tensor:
        return self.tensor.index_select(0, slots)
