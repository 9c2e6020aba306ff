"""Deep Q-learning with experience replay: Algorithm 1 of Mnih et al. 2015, for E games at once.

Updates per step and the target period are the paper's for any E. Updates run while the emulator
does, so they cannot yet draw that turn's own transitions. `Agent.learn` has the targets and loss.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.algorithm.exploration import epsilon_at
from dqn.algorithm.learner import Learner
from dqn.algorithm.optimizers import scheduled_lr
from dqn.config.settings import TrainConfig
from dqn.environments.vector.interface import Environments, Episode
from dqn.environments.vector.resumable import RewindableEnvironments
from dqn.replay.buffer import Replay
from dqn.replay.samplers import make_sampler
from dqn.system.devices import seed_device
from dqn.system.seeding import Stream, draw_seed, generator
from dqn.system.stopwatch import Stopwatch


class TrainingLoop:
    def __init__(
        self, config: TrainConfig, envs: Environments, replay: Replay, learner: Learner
    ) -> None:
        self.config, self.replay, self.learner = config, replay, learner
        self.envs = RewindableEnvironments(envs, generator(config.seed, Stream.GAMES))
        self.steps = self.updates = self.target_syncs = 0
        # On a CUDA GPU they stay there, since reading them would make it wait for the emulator.
        place = learner.device if learner.device.type == "cuda" else "cpu"
        self._loss_and_q_sums = torch.zeros(2, dtype=torch.float64, device=place)
        self._steps_per_update = Fraction(str(config.agent.update_every_steps))
        self._exploration_rng = generator(config.seed, Stream.EXPLORATION)
        self._noise_rng = generator(config.seed, Stream.NOISE)
        self._sampler = make_sampler(
            replay, config.agent.batch_size, generator(config.seed, Stream.REPLAY), config.replay
        )

    def start(self) -> None:
        """Begins a new run; `load_state_dict` continues one."""
        self.replay.start(self.envs.start())
        self.stopwatch = Stopwatch()

    def turn(self) -> list[Episode]:
        """Takes one step in every environment. Returns the games that ended."""
        with self.stopwatch("act"):
            seed_device(self.learner.device, draw_seed(self._noise_rng))
            actions = self._choose_actions()
            self.envs.send(actions)
            self.steps += self.envs.num_envs
        with self.stopwatch("learn"):
            self._make_due_updates()  # while the emulator works
            period = self.config.agent.target_sync_every_steps
            if not self.config.agent.updates_one_at_a_time and self.passed_multiple_of(period):
                self._sync_target()
        with self.stopwatch("emulate"):
            outcome = self.envs.recv()
        with self.stopwatch("store"):
            self.replay.add(actions, outcome)
        return outcome.episodes

    @property
    def epsilon(self) -> float:
        return epsilon_at(self.steps, self.config.exploration, self.config.replay.warmup_steps)

    @property
    def loss_and_q_sums(self) -> NDArray[np.float64]:
        """Over all updates so far. This waits for those that a GPU has yet to make."""
        return np.array(self._loss_and_q_sums.tolist())

    def passed_multiple_of(self, period_steps: int) -> bool:
        """Whether the last turn was the first to end at or past some multiple of the period."""
        return self.steps % period_steps < self.envs.num_envs

    def _choose_actions(self) -> NDArray[np.int64]:
        """Epsilon-greedy actions [E]."""
        explore = self._exploration_rng.random(self.envs.num_envs) < self.epsilon
        num_actions = self.envs.spaces.num_actions
        random_actions = self._exploration_rng.integers(num_actions, size=len(explore))
        if explore.all():
            return random_actions
        greedy_actions = self.learner.act(self.replay.newest())
        return np.where(explore, random_actions, greedy_actions.numpy())

    def _make_due_updates(self) -> None:
        # Counting from the totals carries over the fraction of an update that a turn leaves.
        learning_steps = self.steps - self.config.replay.warmup_steps
        due = learning_steps // self._steps_per_update - self.updates
        if due <= 0 or len(self.replay) == 0:
            return
        if self.config.optimizer.final_lr is not None:
            self.learner.optimizer.lr = scheduled_lr(self.steps, self.config.optimizer)
        if not self.config.agent.updates_one_at_a_time:
            self._learn(due)
            return
        for _ in range(due):
            self._learn(1)
            step = self.config.replay.warmup_steps + self.updates * self._steps_per_update
            if (tau := self.config.agent.target_tau) is not None:
                self.learner.blend_target(tau)
            elif step % self.config.agent.target_sync_every_steps < self._steps_per_update:
                self._sync_target()

    def _learn(self, updates: int) -> None:
        slots, weights = self._sampler.draw(updates, self.steps)
        sums, priorities = self.learner.learn_from(slots, weights)
        self._sampler.update(slots, priorities)
        self._loss_and_q_sums += sums.to(self._loss_and_q_sums.device)
        self.updates += updates

    def _sync_target(self) -> None:
        self.learner.sync_target()
        self.target_syncs += 1

    def state_dict(self) -> dict[str, Any]:
        """All but replay, which is saved piecemeal."""
        return {
            "steps": self.steps,
            "updates": self.updates,
            "target_syncs": self.target_syncs,
            "loss_and_q_sums": self.loss_and_q_sums,
            "exploration_rng": self._exploration_rng.bit_generator.state,
            "noise_rng": self._noise_rng.bit_generator.state,
            "sampler": self._sampler.state_dict(),
            "seconds": self.stopwatch.seconds(),
            "agent": self.learner.state_dict(),
            "lr": self.learner.optimizer.lr,
            "horizon": list(self.replay.horizon),
            "envs": self.envs.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any], on_turn: Callable[[], object]) -> bool:
        """Call it once replay is restored. Returns whether the games in flight were rebuilt."""
        self.steps, self.updates = state["steps"], state["updates"]
        self.target_syncs = state["target_syncs"]
        self._loss_and_q_sums.copy_(torch.tensor(state["loss_and_q_sums"]))
        self._exploration_rng.bit_generator.state = state["exploration_rng"]
        self._noise_rng.bit_generator.state = state["noise_rng"]
        self._sampler.load_state_dict(state["sampler"])
        self.learner.load_state_dict(state["agent"])
        self.learner.optimizer.lr = state.get("lr", self.config.optimizer.lr)
        self.replay.set_horizon(*state.get("horizon", self.replay.horizon))
        rebuilt = self.envs.load_state_dict(state["envs"], on_turn)
        if not rebuilt:
            self.replay.cut(self.envs.start())
        self.stopwatch = Stopwatch(state["seconds"])
        return rebuilt
