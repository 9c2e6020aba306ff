"""What an agent sees and does, as replay and the network need to know it."""

from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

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
from dqn.errors import UserError
from dqn.system.arrays import Array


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


def probe(setup: GameSetup) -> Spaces:
    """Makes one environment, and so also refuses what the game cannot do."""
    # A ROM never changes. Any other environment may, as when a notebook's cell is run again.
    return (_probe if factory.is_plain_atari(setup) else _probe.__wrapped__)(setup)


@cache
def _probe(setup: GameSetup) -> Spaces:
    with spare_generators(), closing(factory.frame_env(setup)) as env:
        return spaces_of(env)


def spaces_of(env: wrappers.Env) -> Spaces:
    """Of one that `factory.frame_env` made."""
    actions, space = wrappers.require_discrete_actions(env, str(env)), env.observation_space
    while isinstance(env, ClipReward):
        env = env.env
    in_bytes = space.dtype == np.uint8 or isinstance(env, wrappers.ProcessScreens)
    return Spaces(int(actions.n), space.shape or (), "uint8" if in_bytes else "float32")


def own_space(game: str) -> gymnasium.Space[Any]:
    """The observations of an environment that is not an Atari game, before preprocessing."""
    with spare_generators(), closing(factory.registered_env(game)) as env:
        return env.observation_space


def gives_screens(game: str) -> bool:
    return games.is_atari(game) or wrappers.is_screen(own_space(game))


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
