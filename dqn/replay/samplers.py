"""Which transitions an update learns from, and how much each counts in its batch's loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn.config.schedules import linear_schedule
from dqn.config.settings import ReplayConfig
from dqn.replay.buffer import Replay
from dqn.replay.sum_tree import SumTree
from dqn.system.cuda_graphs import graphed

_UNIT = 2**20  # a priority of 1, in the tree's integers
_MAX_WEIGHT = 2**32  # so that a billion of them add up within an int64


class UniformSampler:
    def __init__(self, replay: Replay, batch_size: int, rng: np.random.Generator) -> None:
        self._replay, self._batch_size, self._rng = replay, batch_size, rng

    def draw(self, batches: int, steps: int) -> tuple[Tensor, Tensor]:
        """Indices int64 [batches * B], and weights float32 [batches * B] in a batch's loss."""
        indices = self._replay.draw(batches * self._batch_size, self._rng)
        return indices, torch.full(indices.shape, 1 / self._batch_size)

    def update(self, indices: Tensor, priorities: Tensor) -> None:
        """Takes the priorities float32 that learning from those indices gave."""

    def state_dict(self) -> dict[str, Any]:
        return {"rng": self._rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]


class PrioritizedSampler(UniformSampler):
    """Proportional prioritized replay (Schaul et al. 2016), with the priorities beside replay."""

    def __init__(
        self, replay: Replay, batch_size: int, rng: np.random.Generator, config: ReplayConfig
    ) -> None:
        super().__init__(replay, batch_size, rng)
        self._config = config
        # Apple's GPU cannot scatter the maximum of int64.
        self._device = torch.device("cpu") if replay.device.type == "mps" else replay.device
        self._tree = SumTree(replay.layout.ring_size, self._device)  # of priority ** alpha
        self._largest = torch.full((), _UNIT, device=self._device)  # so far
        self._vector_steps = range(0)  # those whose transitions are in the tree
        self._graphed_draw = graphed(self._draw, self._device)
        self._graphed_update = graphed(self._update, self._device)

    def draw(self, batches: int, steps: int) -> tuple[Tensor, Tensor]:
        old, new = self._vector_steps, self._replay.complete_vector_steps
        expired = self._replay.indices_in(range(old.start, min(old.stop, new.start)))
        fresh = self._replay.indices_in(range(max(old.stop, new.start), new.stop))
        self._vector_steps = new
        randoms = torch.from_numpy(self._rng.integers(2**63, size=batches * self._batch_size))
        return self._graphed_draw(expired, fresh, randoms, torch.tensor(self.beta(steps)))

    def update(self, indices: Tensor, priorities: Tensor) -> None:
        self._graphed_update(indices, priorities)

    def beta(self, steps: int) -> float:
        first, last = self._config.initial_beta, self._config.final_beta
        return linear_schedule(first, last, steps, int(self._config.beta_steps))

    def _draw(
        self, expired: Tensor, fresh: Tensor, randoms: Tensor, beta: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As `draw`, from the indices that left and entered replay, and int64 [batches * B]."""
        # A new transition gets the largest priority, so that it is soon learned from.
        weights = torch.cat([torch.zeros_like(expired), self._largest.expand(len(fresh))])
        self._tree.set(torch.cat([expired, fresh]), weights)
        indices = self._tree.find(randoms)
        # (N * P) ** -beta over the largest of its batch, in which N and the sum cancel.
        probabilities = self._tree.weights[indices].float().view(-1, self._batch_size)
        importance_weights = (probabilities.amin(dim=1, keepdim=True) / probabilities) ** beta
        return indices, importance_weights.flatten() / self._batch_size

    def _update(self, indices: Tensor, priorities: Tensor) -> None:
        """Takes int64 [N] and float32 [N]."""
        # A loss that is not finite ends the run, but only after this.
        scaled = _UNIT * priorities.nan_to_num().abs() ** self._config.alpha
        weights = scaled.clamp(1, _MAX_WEIGHT).round().long()
        self._tree.set(indices, weights)
        self._largest.copy_(torch.maximum(self._largest, weights.max()))

    def state_dict(self) -> dict[str, Any]:
        """The weights are in the order of their steps, which fits a ring of any size."""
        indices = self._replay.indices_in(self._vector_steps).to(self._device)
        return super().state_dict() | {
            "turns": [self._vector_steps.start, self._vector_steps.stop],
            "weights": self._tree.weights[indices],
            "largest": self._largest,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        # The capacity may have been lowered.
        self._vector_steps = range(*state["turns"])[-self._replay.layout.capacity_vector_steps :]
        indices = self._replay.indices_in(self._vector_steps)
        weights = torch.as_tensor(state["weights"][len(state["weights"]) - len(indices) :])
        self._tree.set_many(indices.to(self._device), weights.to(self._device))
        self._largest.copy_(torch.as_tensor(state["largest"]))


def make_sampler(
    replay: Replay, batch_size: int, rng: np.random.Generator, config: ReplayConfig
) -> UniformSampler:
    if config.prioritized:
        return PrioritizedSampler(replay, batch_size, rng, config)
    return UniformSampler(replay, batch_size, rng)
