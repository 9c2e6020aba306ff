"""Gymnasium environments under the wrappers, stepped one after another."""

from collections.abc import Mapping
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from dqn.config.settings import GameSetup
from dqn.environments.factory import is_plain_atari
from dqn.environments.generators import callers_generators_kept
from dqn.environments.seeded import SeededEnv
from dqn.environments.spec import Spaces, spaces_of
from dqn.environments.vector.interface import IDLE, Episode, StepResult
from dqn.errors import UserError
from dqn.system.arrays import Array


class WrappedEnvironments:
    description = "Gymnasium wrappers in this process"

    def __init__(
        self, setup: GameSetup, spaces: Spaces, num_envs: int, terminal_on_life_loss: bool
    ) -> None:
        self.num_envs, self.spaces, self._setup = num_envs, spaces, setup
        self._envs: dict[int, SeededEnv] = {}  # each is made at its first reset
        self._terminal_on_life_loss = terminal_on_life_loss
        self._frames = np.zeros((num_envs, *spaces.frame_shape), spaces.dtype)

    @callers_generators_kept()
    def reset(self, seeds: Mapping[int, int]) -> Array:
        for index, seed in seeds.items():
            env = self._envs[index] = self._envs.get(index) or SeededEnv(self._setup, seed)
            frame = env.reset(seed)
            if (found := spaces_of(env.env)) != self.spaces:
                raise UserError(
                    f"{self._setup.game} had {self.spaces}, and another copy of it has {found}. "
                    "Every copy needs the same spaces. If you edited its module, restart Python."
                )
            self._frames[index] = self.spaces.as_stored(frame)
        return self._frames.copy()

    def send(self, actions: NDArray[np.int64]) -> None:
        self._actions = {index: it for index, it in enumerate(actions.tolist()) if it != IDLE}

    def recv(self) -> StepResult:
        rewards = np.zeros(self.num_envs, np.float32)
        terminal, ended = np.zeros((2, self.num_envs), np.bool_)
        final_frames, episodes = {}, []
        # Atari draws from no global generator, and need not pay for keeping them.
        with nullcontext() if is_plain_atari(self._setup) else callers_generators_kept():
            for index, action in self._actions.items():
                env = self._envs[index]
                frame, rewards[index], game_over, truncated, info = env.step(action)
                terminal[index] = game_over or (env.lost_life and self._terminal_on_life_loss)
                ended[index] = game_over or truncated or env.begins_stack
                if game_over or truncated:
                    episodes.append(Episode(index, info["score"], env.steps, not game_over))
                    if not game_over:
                        final_frames[index] = self.spaces.as_stored(frame).copy()
                    frame = env.reset(seed=None)
                self._frames[index] = self.spaces.as_stored(frame)
        return StepResult(self._frames.copy(), rewards, terminal, ended, final_frames, episodes)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()
