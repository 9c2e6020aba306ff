"""Environments of a user's own, reached as `tests.toys:Name-v0`."""

import os
import random
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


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


class Faulty(Lanes):
    """Its 60th step returns `value` in place of one `part`."""

    def __init__(self, part, value):
        super().__init__((6,), np.float32, 1)
        self.part, self.value, self.steps = part, value, 0

    def step(self, action):
        self.steps += 1
        step = list(super().step(action))
        if self.steps == 60:
            step[["observation", "reward", "", "", "info"].index(self.part)] = self.value
        return tuple(step)


for name, (part, value) in {
    "NanReward": ("reward", np.nan),
    "HugeReward": ("reward", 1e39),
    "NoReward": ("reward", None),
    "InfiniteObservation": ("observation", [0, 0, -np.inf, 0, 0, 0]),
    "ShortObservation": ("observation", np.zeros(5)),
    "NoLives": ("info", {"lives": None}),
    "ListOfLives": ("info", {"lives": [1, 2]}),
}.items():
    gymnasium.register(f"{name}-v0", Faulty, kwargs={"part": part, "value": value})


class Mission(gymnasium.Space):
    """As MiniGrid's is: a space that Gymnasium cannot flatten."""

    def contains(self, value):
        return True


class Grid(gymnasium.Env):
    """As MiniGrid, whose view is 7x7 cells of three small codes."""

    VIEW = np.arange(147, dtype=np.uint8).reshape(7, 7, 3) % 11
    action_space = Discrete(2)
    observation_space = Dict(
        image=Box(0, 255, (7, 7, 3), np.uint8), direction=Discrete(4), mission=Mission()
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return {"image": self.VIEW.copy(), "direction": 0, "mission": "go"}, {}

    def step(self, action):
        return self.reset()[0], 1.0, True, False, {}


gymnasium.register("MiniGrid-v0", Grid, disable_env_checker=True)


class Shows(gymnasium.Env):
    """Shows its `observations` in turn, whatever its space says."""

    action_space = Discrete(2)

    def __init__(self, space, observations):
        self.observation_space, self.observations = space, observations

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observations[0], {}

    def step(self, action):
        self.steps += 1
        return self.observations[self.steps % len(self.observations)], 0.0, False, False, {}


class Careless(gymnasium.Env):
    """Draws from the global generators, as it is made too. With `seeds`, it also seeds them."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space, observation_space = Discrete(2), Box(-9, 9, (3,))

    def __init__(self, seeds=False, draws_when_made=False, render_mode=None):
        self.seeds, self.level = seeds, np.random.rand() if draws_when_made else 0
        if seeds:
            np.random.seed(0)
            random.seed(0)

    def reset(self, *, seed=None, options=None):
        if self.seeds and seed is not None:
            np.random.seed(seed)
            random.seed(seed)
        return self._show(), {}

    def step(self, action):
        return self._show(), action * np.random.rand(), random.random() < 0.2, False, {}

    def render(self):
        return np.random.rand(8, 8) * random.random()

    def _show(self):
        return np.float32([np.random.randn(), random.gauss(), self.level])


gymnasium.register("Careless-v0", Careless)
gymnasium.register("Seeding-v0", Careless, kwargs={"seeds": True})
gymnasium.register("Drawing-v0", Careless, kwargs={"draws_when_made": True})


class Solo(Lanes):
    """As libretro's emulators: a process may hold one at a time."""

    holder = None

    def __init__(self):
        if Solo.holder:
            raise RuntimeError("a second emulator in this process")
        Solo.holder = self
        super().__init__((6,), np.float32, 1)

    def close(self):
        Solo.holder = None


class Shared(gymnasium.Env):
    """Keeps its state in its class, so its episodes last 4 steps only if it is alone."""

    action_space, observation_space, steps = Discrete(2), Discrete(9), 0

    def reset(self, *, seed=None, options=None):
        Shared.steps = 0
        return 0, {}

    def step(self, action):
        Shared.steps += 1
        return Shared.steps, 1.0, Shared.steps >= 4, False, {}


gymnasium.register("Solo-v0", Solo)
gymnasium.register("Shared-v0", Shared)
