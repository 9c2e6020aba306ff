"""Environments whose state can be saved, though the emulator's cannot.

One environment's future depends only on its last seeded reset and on its actions since. So those
are the state, and loading it plays them again.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dqn.config.settings import TrainConfig
from dqn.environments.vector.ale import NativeEnvironments
from dqn.environments.vector.interface import IDLE, Environments, StepResult
from dqn.system.arrays import Array
from dqn.system.seeding import draw_seed


def reseed_after_vector_steps(config: TrainConfig) -> int:
    """A seeded reset reloads the ROM and stalls every environment; a long log slows resuming."""
    num_envs = int(config.env.num_envs)
    if config.device == "cpu" and not config.agent.has_target and num_envs > 16:
        return 2_500  # a CPU would take many minutes to play longer logs of PQN's environments
    return min(max(400 * num_envs, 4_000), 25_000)


class RewindableEnvironments:
    def __init__(self, envs: Environments, rng: np.random.Generator, config: TrainConfig) -> None:
        self.num_envs, self.spaces, self.description = envs.num_envs, envs.spaces, envs.description
        self._envs, self._rng, self._is_on_cpu = envs, rng, config.device == "cpu"
        self._longest_log = reseed_after_vector_steps(config)
        self._actions: list[NDArray[np.int32]] = []  # [E] a vector step, as far back as any seed
        # For each environment: its seed, and what has happened since.
        self._seeds, self._vector_steps = np.zeros((2, envs.num_envs), np.int64)
        self._episodes_ended, self._rewards = np.zeros_like(self._seeds), np.zeros(envs.num_envs)

    def start(self) -> Array:
        """Begins a new episode in every environment. Returns frames [E, *frame_shape]."""
        return self._reseed(range(self.num_envs))

    def send(self, actions: NDArray[np.int64]) -> None:
        self._envs.send(actions)
        self._actions.append(actions.astype(np.int32))

    def recv(self) -> StepResult:
        result = self._recv()
        long_logs = self._vector_steps >= self._longest_log
        if due := [each.env for each in result.episodes if long_logs[each.env]]:
            return replace(result, frames=self._reseed(due))
        return result

    def close(self) -> None:
        self._envs.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "seeds": self._seeds,
            "turns": self._vector_steps,
            "actions": np.array(self._actions, np.int32).reshape(-1, self.num_envs),
            **self._outcome(),
        }

    def load_state_dict(self, state: dict[str, Any], on_step: Callable[[], object]) -> bool:
        """Returns whether the unfinished episodes were rebuilt. If not, `start` new ones."""
        self._rng.bit_generator.state = state["rng"]
        self._seeds, self._actions = state["seeds"], list(state["actions"])
        # Each environment starts when its own log does, so that all end together.
        first_vector_steps = len(self._actions) - state["turns"]
        if (
            self._is_on_cpu
            and isinstance(self._envs, NativeEnvironments)
            and any(first_vector_steps)
        ):
            # Those with short logs then wait together. More groups would slow the rest of the run.
            in_order = np.argsort(first_vector_steps)
            self._envs.split(np.array_split(in_order, math.isqrt(self.num_envs)))
        for vector_step in range(len(self._actions) + 1):
            if starting := np.flatnonzero(first_vector_steps == vector_step).tolist():
                self._reset(starting)
            if vector_step < len(self._actions):
                actions = self._actions[vector_step].astype(np.int64)
                self._envs.send(np.where(first_vector_steps <= vector_step, actions, IDLE))
                self._recv()
                on_step()
        return all(np.array_equal(value, state[key]) for key, value in self._outcome().items())

    def _outcome(self) -> dict[str, Array]:
        """What tells whether playing the actions again has led to the same place."""
        return {"games": self._episodes_ended, "rewards": self._rewards, "pictures": self._frames}

    def _recv(self) -> StepResult:
        result = self._envs.recv()
        self._frames = result.frames
        self._vector_steps += 1
        self._episodes_ended += result.ended
        self._rewards += result.rewards
        return result

    def _reseed(self, envs: Sequence[int]) -> Array:
        self._seeds[envs] = [draw_seed(self._rng) for _ in envs]
        self._reset(envs)
        del self._actions[: len(self._actions) - self._vector_steps.max()]
        return self._frames

    def _reset(self, envs: Sequence[int]) -> None:
        self._frames = self._envs.reset({env: int(self._seeds[env]) for env in envs})
        self._vector_steps[envs] = self._episodes_ended[envs] = self._rewards[envs] = 0
