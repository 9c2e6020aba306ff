"""Offline training: the same updates, on a replay buffer that is full from the start."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dqn.algorithm.loop import TrainingLoop
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import Episode, StepResult
from dqn.system.arrays import Array
from dqn.system.stopwatch import Stopwatch


class OfflineLoop(TrainingLoop):
    """Steps are only counted, so that every schedule and period means what it does online."""

    def start(self) -> None:
        self.envs.start()
        self.stopwatch = Stopwatch()

    def step(self) -> list[Episode]:
        self._seed_torch()
        self.steps += self.envs.num_envs
        with self.stopwatch("learn"):
            self._learn()
        return []


class NoEnvironments:
    """`Environments` that are never stepped."""

    description = "no emulator"

    def __init__(self, spaces: Spaces, num_envs: int) -> None:
        self.spaces, self.num_envs = spaces, num_envs

    def reset(self, seeds: Mapping[int, int]) -> Array:
        return np.zeros(0, self.spaces.dtype)

    def send(self, actions: NDArray[np.int64]) -> None:
        raise AssertionError("an offline run takes no steps")

    def recv(self) -> StepResult:
        raise AssertionError("an offline run takes no steps")

    def close(self) -> None:
        pass
