"""What an agent sees and does, as replay and the network need to know it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cache, wraps
from typing import Annotated, Any, Literal, TypeVar

import gymnasium
import numpy as np
from gymnasium.wrappers import ClipReward
from pydantic import Field

from dqn import wrappers
from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.config.validation import PositiveCount, Settings
from dqn.environments import factory
from dqn.environments.generators import spare_generators
from dqn.environments.observation_spaces import MIN_CONVOLVED_SIDE as MIN_CONVOLVED_SIDE
from dqn.environments.observation_spaces import can_convolve as can_convolve
from dqn.environments.observation_spaces import has_channels_last as has_channels_last
from dqn.errors import UserError
from dqn.system.arrays import Array

T = TypeVar("T")


@dataclass(frozen=True)
class Spaces(Settings):
    num_actions: PositiveCount
    # Before stacking; a vector counts as a frame. The alias is its key in policy files.
    frame_shape: Annotated[tuple[PositiveCount, ...], Field(min_length=1, alias="picture_shape")]
    dtype: Literal["uint8", "float32"]  # in replay; the network divides bytes by 255

    def as_stored(self, observations: Array) -> Array:
        """Frames that `dtype=float32` left in [0, 1] become the nearest bytes."""
        if self.dtype == "uint8" and observations.dtype != np.uint8:
            observations = np.rint(observations * 255)
        return observations.astype(self.dtype, copy=False)


def cached_for_atari(function: Callable[[GameSetup], T]) -> Callable[[GameSetup], T]:
    """A ROM never changes. Any other environment may, as when a notebook's cell is run again."""
    cached = cache(function)

    @wraps(function)
    def call(setup: GameSetup) -> T:
        return (cached if factory.is_plain_atari(setup) else function)(setup)

    return call


@cached_for_atari
def probe(setup: GameSetup) -> Spaces:
    """Makes one environment, and so also refuses what the game cannot do."""
    with spare_generators(), closing(factory.frame_env(setup)) as env:
        return spaces_of(env)


def spaces_of(env: wrappers.Env) -> Spaces:
    """Of one that `factory.frame_env` made."""
    actions, space = wrappers.require_discrete_actions(env, str(env)), env.observation_space
    in_bytes = space.dtype == np.uint8 or _processes_screens(env)
    return Spaces(int(actions.n), space.shape or (), "uint8" if in_bytes else "float32")


def _processes_screens(env: wrappers.Env) -> bool:
    while isinstance(env, ClipReward):
        env = env.env
    return isinstance(env, wrappers.ProcessScreens)


def own_space(game: str) -> gymnasium.Space[Any]:
    """The observations of an environment that is not an Atari game, before preprocessing."""
    with spare_generators(), closing(factory.registered_env(game)) as env:
        return env.observation_space


class Capabilities:
    """What the code that runs an environment may rely on. The properties make one to find out."""

    def __init__(self, game: str) -> None:
        self._game = game
        self._is_atari = is_atari = games.is_atari(game)
        self.has_lives = is_atari  # elsewhere, that key of `info` may mean anything
        self.reports_frames = is_atari  # each skipped one, in `info`; others have to be rendered
        self.repeats_from_seed = self.is_thread_safe = is_atari
        # A worker gets only a copy of what a script registered, with copies of its variables.
        self.suits_workers = is_atari or (games.imports_code(game) and "__main__:" not in game)

    @property
    def gives_screens(self) -> bool:
        return self._is_atari or wrappers.is_screen(own_space(self._game))

    @property
    def gives_color(self) -> bool:
        return self._is_atari or (own_space(self._game).shape or ())[2:] == (3,)


capabilities = Capabilities


def needs_own_process(game: str) -> bool:
    """Whether a second copy fails beside the first, as emulators with global state make it do."""
    if games.is_atari(game):
        return False
    with spare_generators(), factory.registered_env(game) as first:
        try:
            second = factory.registered_env(game)
        except Exception:  # whatever its maker chose to raise
            return True
        with second:
            if second.unwrapped is first.unwrapped:
                raise UserError(
                    f"game={game}: its entry_point returns the same object each time, and "
                    "training needs several copies. Register a class, or a function that makes a "
                    "new environment."
                )
    return False
