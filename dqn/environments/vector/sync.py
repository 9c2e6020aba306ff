"""Gymnasium environments under the wrappers, stepped one after another."""

from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from dqn.config.settings import GameSetup
from dqn.environments.factory import is_plain_atari
from dqn.environments.generators import callers_generators_kept
from dqn.environments.registry import WorkerSetup
from dqn.environments.seeded import SeededEnv
from dqn.environments.spec import Spaces, capabilities, spaces_of
from dqn.environments.vector.interface import IDLE, Episode, StepResult
from dqn.errors import UserError
from dqn.system.arrays import Array


class WrappedEnvironments:
    description = "Gymnasium wrappers in this process"

    def __init__(
        self, setup: GameSetup, spaces: Spaces, num_envs: int, terminal_on_life_loss: bool
    ) -> None:
        if isinstance(setup, WorkerSetup):
            setup.register()
        self.num_envs, self.spaces, self._game = num_envs, spaces, setup.game
        self._envs = [SeededEnv(setup) for _ in range(num_envs)]
        self._terminal_on_life_loss = terminal_on_life_loss
        self._is_atari = is_plain_atari(setup)
        self._has_lives = capabilities(setup.game).has_lives
        self._restarts_stack = setup.preprocess.lost_life == "restart"
        self._frames = np.zeros((num_envs, *spaces.frame_shape), spaces.dtype)
        self._lives = [0] * num_envs
        self._steps = [0] * num_envs

    @callers_generators_kept()
    def reset(self, seeds: Mapping[int, int]) -> Array:
        for env, seed in seeds.items():
            self._restart(env, seed)
        return self._frames.copy()

    def send(self, actions: NDArray[np.int64]) -> None:
        self._actions: list[int] = actions.tolist()

    def recv(self) -> StepResult:
        # Atari draws from no global generator, and need not pay for keeping them.
        with nullcontext() if self._is_atari else callers_generators_kept():
            return self._step()

    def _step(self) -> StepResult:
        rewards = np.zeros(self.num_envs, np.float32)
        terminal, ended = np.zeros((2, self.num_envs), np.bool_)
        final_frames, episodes = {}, []
        for env, action in enumerate(self._actions):
            if action == IDLE:
                continue
            frame, rewards[env], game_over, truncated, info = self._envs[env].step(action)
            self._frames[env] = self.spaces.as_stored(frame)
            self._steps[env] += 1
            lives = info["lives"] if self._has_lives else 0
            lost_life, self._lives[env] = lives < self._lives[env], lives
            terminal[env] = game_over or (lost_life and self._terminal_on_life_loss)
            ended[env] = lost_life and lives > 0 and self._restarts_stack
            if game_over or truncated:
                ended[env] = True
                episodes.append(Episode(env, info["score"], self._steps[env], not game_over))
                if not game_over:
                    final_frames[env] = self._frames[env].copy()
                self._restart(env, seed=None)
        return StepResult(self._frames.copy(), rewards, terminal, ended, final_frames, episodes)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _restart(self, env: int, seed: int | None) -> None:
        frame, info = self._envs[env].reset(seed)
        if seed is not None and (found := spaces_of(self._envs[env].env)) != self.spaces:
            raise UserError(
                f"{self._game} had {self.spaces}, and another copy of it has {found}. Every copy "
                "needs the same spaces. If you edited its module, restart Python."
            )
        self._frames[env] = self.spaces.as_stored(frame)
        self._lives[env], self._steps[env] = info["lives"] if self._has_lives else 0, 0
