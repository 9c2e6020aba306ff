"""The size of a replay buffer, and the memory that it needs. This imports no torch."""

import csv
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from dqn.config.settings import TrainConfig
from dqn.environments.factory import min_truncation_steps
from dqn.environments.spec import Spaces

_COLUMN_BYTES = 29  # of a step, beside its frame
_SPARSE_BYTES = 28  # that find a sparse frame, whatever its size
_MIN_SPARSE_FRAME_BYTES = 1024


@dataclass(frozen=True)
class ReplayLayout:
    """Everything that sets the size of a replay buffer."""

    capacity: int  # transitions, rounded up to whole vector steps
    num_envs: int
    frame_shape: tuple[int, ...]
    stack: int
    n_step: int
    min_truncation_steps: int  # no episode is truncated sooner
    dtype: str = "uint8"
    padding: str = "zero"
    max_truncations: int = 0  # calls of `Replay.truncate`, over the whole run

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.dtype).itemsize

    @property
    def capacity_vector_steps(self) -> int:
        return -(-self.capacity // self.num_envs)

    @property
    def rows(self) -> int:
        # The oldest transition needs the frames before it, and the newest the n after it.
        return self.capacity_vector_steps + self.stack - 1 + self.n_step

    @property
    def ring_size(self) -> int:
        return self.rows * self.num_envs

    @property
    def spare_size(self) -> int:
        """The most truncations that the ring can hold at once."""
        return (-(-self.rows // self.min_truncation_steps) + self.max_truncations) * self.num_envs

    @property
    def size(self) -> int:
        """The ring, the blank frame and the spare places."""
        return self.ring_size + 1 + self.spare_size

    @property
    def can_be_sparse(self) -> bool:
        """In host memory."""
        return self.dtype == "uint8" and self.frame_bytes >= _MIN_SPARSE_FRAME_BYTES

    def dense_bytes(self) -> int:
        return self.size * self.frame_bytes + self.ring_size * _COLUMN_BYTES

    def host_bytes(self, share: float) -> int:
        """If sparse frames take this share of their whole size."""
        if not self.can_be_sparse:
            return self.dense_bytes()
        step_bytes = share * self.frame_bytes + _COLUMN_BYTES
        return round(self.ring_size * step_bytes) + self.size * _SPARSE_BYTES


def replay_layout(config: TrainConfig, spaces: Spaces) -> ReplayLayout:
    num_envs, rollout_steps = config.env.num_envs, config.agent.rollout_steps
    num_envs = 1 if num_envs == "auto" else num_envs
    capacity = rollout_steps * num_envs if rollout_steps else config.replay.capacity
    return ReplayLayout(
        capacity=capacity if config.offline.source else min(capacity, config.steps),
        num_envs=num_envs,
        frame_shape=spaces.frame_shape,
        stack=config.preprocess.stack,
        n_step=config.agent.n_step,
        min_truncation_steps=min_truncation_steps(config.setup),
        dtype=spaces.dtype,
        padding=config.preprocess.padding,
    )


def steps_ahead(config: TrainConfig, sequence_steps: Iterable[int]) -> int:
    """How many steps have to follow a transition's start, for its return and for any callback."""
    return max([config.agent.n_step, *sequence_steps])


@cache
def measured_shares() -> dict[str, float]:
    """By game: what a sparse frame takes of its whole size. See scripts/frame_shares.py."""
    text = (files("dqn.replay") / "frame_shares.csv").read_text(encoding="utf-8")
    return {row["game"]: float(row["share"]) for row in csv.DictReader(text.splitlines())}


def likely_share(game: str) -> float:
    """Random play's, with half as much again for a trained agent's busier screens."""
    return min(1, 1.5 * measured_shares().get(game, 1))
