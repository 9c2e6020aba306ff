"""Environments of a user's own, reached as `tests.toys:Name-v0`."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete


class Lanes(gymnasium.Env):
    """Shows one of three lanes, and pays for naming it. Its actions are -1, 0 and 1."""

    def __init__(self, shape=(40, 48, 3), dtype=np.uint8, high=255, seeded=True, render_mode=None):
        self.action_space = Discrete(3, start=-1)
        self.observation_space = Box(0, high, shape, dtype)
        self.seeded, self.render_mode = seeded, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else int.from_bytes(os.urandom(4)))
        self.steps_left = self.np_random.integers(3, 9)
        return self._show(), {}

    def step(self, action):
        assert action in self.action_space
        reward, self.steps_left = 2.5 * (action + 1 == self.lane), self.steps_left - 1
        over = self.steps_left == 0
        return self._show(), reward, bool(over and self.lane), bool(over and not self.lane), {}

    def render(self):
        return np.full((301, 301, 3), 100 * self.lane, np.uint8)

    def _show(self):
        space, self.lane = self.observation_space, self.np_random.integers(3)
        values = self.np_random.random(space.high.size) * 0.1
        np.array_split(values, 3)[self.lane][:] = 1
        return (values.reshape(space.shape) * space.high).astype(space.dtype)


for name, arguments in {
    "Lanes": {},
    "GreyLanes": {"shape": (12, 12, 1)},
    "StackedLanes": {"shape": (4, 40, 48)},
    "FloatLanes": {"shape": (40, 48), "dtype": np.float64, "high": 1},
    "BoardLanes": {"shape": (6, 6, 2), "high": 1},
    "ByteLanes": {"shape": (9,)},
    "VectorLanes": {"shape": (6,), "dtype": np.float32, "high": 1000},
    "UnseededLanes": {"shape": (6,), "dtype": np.float32, "high": 1, "seeded": False},
}.items():
    gymnasium.register(f"{name}-v0", Lanes, kwargs=arguments)


class WaitingLanes(Lanes):
    """Crawls after its first steps, for as long as there is a file named `hold`."""

    steps = 0

    def step(self, action):
        self.steps += 1
        time.sleep(0.1 * (self.steps > 25 and Path("hold").exists()))
        return super().step(action)


gymnasium.register(
    "WaitingLanes-v0", WaitingLanes, kwargs={"shape": (6,), "dtype": np.float32, "high": 1}
)
