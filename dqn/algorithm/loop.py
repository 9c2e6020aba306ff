"""Deep Q-learning with experience replay: Algorithm 1 of Mnih et al. 2015, in E environments.

Steps are counted over all the environments, so the updates per step and the target network's
period are the paper's for any E.
"""

from fractions import Fraction

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.algorithm.agent import Agent
from dqn.algorithm.exploration import epsilon_at
from dqn.config.schedules import linear_schedule
from dqn.config.settings import TrainConfig
from dqn.environments.vector.interface import Environments, Episode, StepResult
from dqn.environments.vector.resumable import RewindableEnvironments
from dqn.replay.buffer import Replay
from dqn.replay.samplers import make_sampler
from dqn.system.devices import seed_device
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.system.stopwatch import Stopwatch


class StepHooks:
    """Where callbacks take part in a step. Without any, these do nothing."""

    def choose_actions(self, actions: NDArray[np.int64]) -> NDArray[np.int64]:
        return actions

    def on_stored(self, actions: NDArray[np.int64], result: StepResult) -> None:
        pass


class TrainingLoop:
    def __init__(
        self, config: TrainConfig, envs: Environments, replay: Replay, agent: Agent
    ) -> None:
        self.config, self.replay, self.agent = config, replay, agent
        self.envs = RewindableEnvironments(envs, generator(config.seed, RngStream.EPISODES), config)
        self.exploration_rng = generator(config.seed, RngStream.EXPLORATION)
        self.noise_rng = generator(config.seed, RngStream.NOISE)
        self.replay_rng = generator(config.seed, RngStream.REPLAY)
        self.sampler = make_sampler(replay, config.agent.batch_size, self.replay_rng, config.replay)
        self.hooks = StepHooks()
        self.steps = self.updates = self.target_syncs = 0
        network = config.network
        self.draws_from_torch = network.noisy or network.head == "iqn" or agent.user.is_present
        self._steps_per_update = Fraction(str(config.agent.update_every_steps))
        # Over all updates, for the logs. Reading them from a CUDA GPU at each would stall it.
        place = agent.device if agent.device.type == "cuda" else "cpu"
        self.loss_and_q_sums = torch.zeros(2, dtype=torch.float64, device=place)

    def start(self) -> None:
        """Begins an episode in every environment."""
        self.replay.start(self.envs.start())
        self.stopwatch = Stopwatch()

    def step(self) -> list[Episode]:
        """One vector step: a step in every environment. Returns the episodes that ended."""
        with self.stopwatch("act"):
            self._seed_torch()
            actions = self.hooks.choose_actions(self._choose_actions())
            self.envs.send(actions)
            self.steps += self.envs.num_envs
        with self.stopwatch("learn"):
            self._learn()  # while the emulator works, so not yet from this step's transitions
        with self.stopwatch("emulate"):
            result = self.envs.recv()
        with self.stopwatch("store"):
            self.replay.add(actions, result)
            self.hooks.on_stored(actions, result)
        return result.episodes

    def _choose_actions(self) -> NDArray[np.int64]:
        """With probability epsilon a random action, and otherwise the greedy one: [E]."""
        num_envs, num_actions = self.envs.num_envs, self.envs.spaces.num_actions
        explore = self.exploration_rng.random(num_envs) < self.epsilon
        random_actions = self.exploration_rng.integers(num_actions, size=num_envs)
        if explore.all():
            return random_actions
        greedy_actions = self._q_values().argmax(axis=1)
        return np.where(explore, random_actions, greedy_actions)

    def _q_values(self) -> NDArray[np.float32]:
        """[E, actions], of what the environments show now."""
        return self.agent.q_values(self.replay.newest()).numpy()

    def _learn(self) -> None:
        """Makes the updates that are due, and keeps the target network on its schedule."""
        settings = self.config.agent
        # Counting from the totals carries over any fraction of an update.
        learning_steps = self.steps - self.config.replay.warmup_steps
        due = learning_steps // self._steps_per_update - self.updates if len(self.replay) else 0
        if settings.updates_one_at_a_time:  # the target network may change between any two
            for _ in range(due):
                self._update(1)
                self._move_target_after_update()
            return
        if due > 0:
            self._update(due)
        if self.passed_multiple_of(settings.target_sync_every_steps):
            self._sync_target()

    def _update(self, minibatches: int) -> None:
        """Samples minibatches from the replay buffer, and takes a gradient step on each."""
        self._schedule_lr()
        indices, weights = self.sampler.draw(minibatches, self.steps)
        sums, priorities = self.agent.learn(indices, weights)
        self.sampler.update(indices, priorities)
        self.loss_and_q_sums += sums.to(self.loss_and_q_sums.device)
        self.updates += minibatches

    def _seed_torch(self) -> None:
        if self.draws_from_torch:  # as noisy layers and IQN do
            seed_device(self.agent.device, draw_seed(self.noise_rng))

    def _schedule_lr(self) -> None:
        settings = self.config.optimizer
        if settings.final_lr is not None:
            self.agent.optimizer.lr = linear_schedule(
                settings.lr, settings.final_lr, self.steps, int(settings.decay_steps)
            )

    def _sync_target(self) -> None:
        self.agent.sync_target()
        self.target_syncs += 1

    def _move_target_after_update(self) -> None:
        settings = self.config.agent
        update_step = self.config.replay.warmup_steps + self.updates * self._steps_per_update
        if settings.target_tau is not None:
            self.agent.backend.move_target(settings.target_tau)
        elif update_step % settings.target_sync_every_steps < self._steps_per_update:
            self._sync_target()

    @property
    def epsilon(self) -> float:
        return epsilon_at(self.steps, self.config.exploration, self.config.replay.warmup_steps)

    def passed_multiple_of(self, period_steps: int) -> bool:
        """Whether the last vector step was the first to end at or past a multiple of the period."""
        return self.steps % period_steps < self.envs.num_envs
