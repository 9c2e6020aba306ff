"""An environment whose episodes follow from its seeds alone."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.environments.factory import frame_env, is_plain_atari
from dqn.environments.generators import OwnGenerators, spare_generators
from dqn.wrappers import Step

_MAKING, _PLAYING = 1, 2  # two streams from one seed


class SeededEnv:
    """Make, reset and step it inside `callers_generators_kept`. Its first reset takes a seed."""

    def __init__(self, setup: GameSetup, seed: int, render_mode: str | None = None) -> None:
        self._setup = setup
        self._generators: AbstractContextManager[None] = nullcontext()
        with OwnGenerators(seed, _MAKING):  # a constructor may draw random numbers too
            self.env = frame_env(setup, render_mode)
        # In other environments, the key "lives" of `info` may mean anything.
        self._has_lives = games.is_atari(setup.game)

    def reset(self, seed: int | None) -> Any:
        """Returns the first frame."""
        if seed is not None and not is_plain_atari(self._setup):  # which draws from neither
            self._generators = OwnGenerators(seed, _PLAYING)
        with self._generators:
            frame, info = self.env.reset(seed=seed)
        self.steps, self._lives = 0, info["lives"] if self._has_lives else 0
        return frame

    def step(self, action: int) -> Step:
        with self._generators:
            step = self.env.step(action)
        lives = step[-1]["lives"] if self._has_lives else 0
        self.lost_life, self._lives = lives < self._lives, lives
        restarts = self._setup.preprocess.lost_life == "restart"
        self.begins_stack = restarts and self.lost_life and lives > 0
        self.steps += 1
        return step

    def render(self) -> Any:
        with spare_generators():  # or an episode would differ when it is recorded
            return self.env.render()

    def close(self) -> None:
        with spare_generators():
            self.env.close()
