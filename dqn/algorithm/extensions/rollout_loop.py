"""PQN (Gallici et al. 2025): learning in epochs over each rollout, with no target network.

The replay buffer is only as long as a rollout, and serves as one.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqn.algorithm.extensions.losses import lambda_returns
from dqn.algorithm.loop import TrainingLoop
from dqn.environments.vector.interface import Episode


class RolloutLoop(TrainingLoop):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self.config.agent.rollout_steps
        # max_a Q(s, a) as it was found while acting, [T, E]. It is NaN where nobody asked.
        shape = (self.config.agent.rollout_steps, self.envs.num_envs)
        self.values = np.full(shape, np.nan, np.float32)

    def step(self) -> list[Episode]:
        episodes = super().step()
        if self._steps_into_rollout == 0:
            with self.stopwatch("learn"):
                if self.steps > self.config.replay.warmup_steps:
                    self._learn_from_rollout()
                self.values.fill(np.nan)
        return episodes

    @property
    def _steps_into_rollout(self) -> int:
        return self.steps // self.envs.num_envs % len(self.values)

    def _q_values(self) -> NDArray[np.float32]:
        q_values = super()._q_values()
        self.values[self._steps_into_rollout] = q_values.max(axis=1)
        return q_values

    def _learn(self) -> None:
        """The weights stand still until the rollout is whole."""

    def _learn_from_rollout(self) -> None:
        settings = self.config.agent
        indices = self.replay.indices_in(self.replay.complete_vector_steps)
        returns = self._returns(indices)
        self._schedule_lr()
        for _ in range(settings.epochs):
            order = torch.from_numpy(self.replay_rng.permutation(len(indices)))
            for rows in order.split(settings.batch_size):
                weights = torch.full(rows.shape, 1 / len(rows))
                sums, _ = self.agent.learn(indices[rows], weights, returns[rows])
                self.loss_and_q_sums += sums.to(self.loss_and_q_sums.device)
                self.updates += 1

    def _returns(self, indices: Tensor) -> Tensor:
        """The Q(lambda) returns [T * E] of the steps from indices int64 [T * E], on the host."""
        stored = indices.to(self.replay.device)
        steps = self.replay.indexed_transitions(stored)
        rewards, discounts, ended = (
            column.cpu().view(self.values.shape)
            for column in (steps.returns, steps.discounts, self.replay.ends_episode(stored))
        )
        # The next step acted on what this one led to, unless an episode or the rollout ended here.
        next_values = torch.from_numpy(np.roll(self.values, -1, axis=0))
        next_values[-1] = next_values[ended] = torch.nan
        next_values[discounts == 0] = 0
        unknown = next_values.view(-1).isnan().nonzero()[:, 0]
        for start in range(0, len(unknown), self.envs.num_envs):
            rows = unknown[start : start + self.envs.num_envs]
            padded = np.resize(rows.numpy(), self.envs.num_envs)  # one shape needs one CUDA graph
            q_values = self.agent.q_values(indices[padded], after_step=True)
            next_values.view(-1)[rows] = q_values[: len(rows)].amax(dim=1)
        q_lambda = self.config.agent.q_lambda
        return lambda_returns(rewards, discounts, next_values, ended, q_lambda).view(-1)
