"""ale-py's vector environment as one for each emulator, so that some can wait while others play.

A resume plays each emulator's actions again. Together, all would play as long as the longest.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from ale_py import AtariVectorEnv
from numpy.typing import NDArray

from dqn.system.arrays import Array

IDLE = -1  # the action that leaves an emulator as it is


class SeparateEmulators:
    """It has what `NativeEnvironments` uses of an `AtariVectorEnv`, and gives the same results."""

    def __init__(self, make: Callable[[], AtariVectorEnv], count: int) -> None:
        self._envs = [make() for _ in range(count)]
        shape = self._envs[0].single_observation_space.shape or ()
        self._frames = np.zeros((count, *shape), np.uint8)
        self._lives = np.zeros(count, np.int32)
        self._playing: list[int] = []

    def reset(
        self, *, seed: NDArray[np.int64] | None, options: dict[str, Any]
    ) -> tuple[Array, dict[str, Array]]:
        for number, index in enumerate(np.flatnonzero(options["reset_mask"])):
            frames, info = self._envs[index].reset(seed=None if seed is None else int(seed[number]))
            self._frames[index], self._lives[index] = frames[0], info["lives"][0]
        return self._frames.copy(), {"lives": self._lives.copy()}

    def send(self, actions: NDArray[np.int64]) -> None:
        self._playing = np.flatnonzero(actions != IDLE).tolist()
        for index in self._playing:
            self._envs[index].send(actions[index : index + 1])

    def recv(self) -> tuple[Array, Array, Array, None, dict[str, Array]]:
        rewards, over = np.zeros(len(self._envs), np.int32), np.zeros(len(self._envs), np.bool_)
        for index in self._playing:
            frames, reward, is_over, _, info = self._envs[index].recv()
            self._frames[index], self._lives[index] = frames[0], info["lives"][0]
            rewards[index], over[index] = reward[0], is_over[0]
        return self._frames.copy(), rewards, over, None, {"lives": self._lives.copy()}
