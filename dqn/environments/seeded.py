"""An environment whose episodes follow from its seeds alone."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from dqn.config.settings import GameSetup
from dqn.environments.factory import frame_env, is_plain_atari
from dqn.environments.generators import OwnGenerators, spare_generators
from dqn.wrappers import Env, Reset, Step

_MAKING, _PLAYING = 1, 2  # two streams from one seed


class SeededEnv:
    """Call `reset` and `step` inside `callers_generators_kept`.

    It is made at its first reset, since a constructor may draw random numbers too.
    """

    env: Env

    def __init__(self, setup: GameSetup, render_mode: str | None = None) -> None:
        self._setup, self._render_mode = setup, render_mode
        self._generators: AbstractContextManager[None] = nullcontext()
        self.is_made = False

    def reset(self, seed: int | None) -> Reset:
        """The first takes a seed."""
        if not self.is_made:
            with OwnGenerators(seed or 0, _MAKING):
                self.env = frame_env(self._setup, self._render_mode)
            self.is_made = True
        if seed is not None and not is_plain_atari(self._setup):  # which draws from neither
            self._generators = OwnGenerators(seed, _PLAYING)
        with self._generators:
            return self.env.reset(seed=seed)

    def step(self, action: int) -> Step:
        with self._generators:
            return self.env.step(action)

    def render(self) -> Any:
        with spare_generators():  # or an episode would differ when it is recorded
            return self.env.render()

    def close(self) -> None:
        if self.is_made:
            with spare_generators():
                self.env.close()
