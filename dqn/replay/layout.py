"""The size of a replay buffer, and the memory that it needs. This imports no torch."""

import csv
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from dqn.config.settings import TrainConfig
from dqn.environments.factory import min_timeout_steps
from dqn.environments.spec import Spaces

_COLUMN_BYTES = 29  # of a step, beside its frame
_SPARSE_BYTES = 28  # that find a sparse frame, whatever its size
_MIN_SPARSE_FRAME_BYTES = 1024


@dataclass(frozen=True)
class ReplayLayout:
    """Everything that sets the size of a replay memory."""

    capacity: int  # transitions, rounded up to whole turns
    num_envs: int
    picture_shape: tuple[int, ...]
    stack: int
    n_step: int
    min_timeout_steps: int  # no game times out sooner
    dtype: str = "uint8"
    padding: str = "zero"
    max_cuts: int = 0  # calls of `Replay.cut`, over the whole run

    @property
    def picture_bytes(self) -> int:
        return math.prod(self.picture_shape) * np.dtype(self.dtype).itemsize

    @property
    def capacity_turns(self) -> int:
        return -(-self.capacity // self.num_envs)

    @property
    def rows(self) -> int:
        # The oldest transition needs the pictures before it, and the newest the n after it.
        return self.capacity_turns + self.stack - 1 + self.n_step

    @property
    def ring_slots(self) -> int:
        return self.rows * self.num_envs

    @property
    def spare_slots(self) -> int:
        """The most time-outs that the ring can hold at once."""
        return (-(-self.rows // self.min_timeout_steps) + self.max_cuts) * self.num_envs

    @property
    def slots(self) -> int:
        """The ring, the blank frame and the spare slots."""
        return self.ring_slots + 1 + self.spare_slots

    @property
    def can_be_sparse(self) -> bool:
        """In host memory."""
        return self.dtype == "uint8" and self.picture_bytes >= _MIN_SPARSE_FRAME_BYTES

    def dense_bytes(self) -> int:
        return self.slots * self.picture_bytes + self.ring_slots * _COLUMN_BYTES

    def host_bytes(self, share: float) -> int:
        """If sparse frames take this share of their whole size."""
        if not self.can_be_sparse:
            return self.dense_bytes()
        step_bytes = share * self.picture_bytes + _COLUMN_BYTES
        return round(self.ring_slots * step_bytes) + self.slots * _SPARSE_BYTES


def replay_layout(config: TrainConfig, spaces: Spaces) -> ReplayLayout:
    return ReplayLayout(
        capacity=min(config.replay.capacity, config.steps),
        num_envs=1 if config.env.num_envs == "auto" else config.env.num_envs,
        picture_shape=spaces.picture_shape,
        stack=config.preprocess.stack,
        n_step=config.agent.n_step,
        min_timeout_steps=min_timeout_steps(config.setup),
        dtype=spaces.dtype,
        padding=config.preprocess.padding,
    )


@cache
def measured_shares() -> dict[str, float]:
    """By game: what a sparse frame takes of its whole size, in `scripts/benchmark replay`."""
    text = (files("dqn.replay") / "frame_shares.csv").read_text(encoding="utf-8")
    return {row["game"]: float(row["share"]) for row in csv.DictReader(text.splitlines())}


def likely_share(game: str) -> float:
    """Random play's, with half as much again for a trained agent's busier screens."""
    return min(1, 1.5 * measured_shares().get(game, 1))
