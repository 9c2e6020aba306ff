"""What an agent sees and does, as replay and the network need to know it."""

from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from pydantic import Field

from dqn import wrappers
from dqn.arrays import Array
from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.config.validation import PositiveCount, Settings
from dqn.environments import factory

MIN_CONVOLVED_SIDE = 36  # pixels; the three convolutions reduce such a side to one


@dataclass(frozen=True)
class Spaces(Settings):
    num_actions: PositiveCount
    # One observation before stacking. A vector is called a picture too.
    picture_shape: Annotated[tuple[PositiveCount, ...], Field(min_length=1)]
    dtype: Literal["uint8", "float32"]  # in replay; the network divides bytes by 255

    def as_stored(self, observations: Array) -> Array:
        """Pictures that `dtype=float32` left in [0, 1] become the nearest bytes."""
        if self.dtype == "uint8" and observations.dtype != np.uint8:
            observations = np.rint(observations * 255)
        return observations.astype(self.dtype, copy=False)


@cache
def probe(setup: GameSetup) -> Spaces:
    """Makes one environment, and so also refuses what the game cannot do."""
    with factory.picture_env(setup) as env:
        actions, space = wrappers.require_discrete_actions(env, setup.game), env.observation_space
    in_bytes = games.is_atari(setup.game) or wrappers.is_bytes(own_space(setup.game))
    in_bytes = in_bytes and setup.preprocess.source != "grid"
    return Spaces(int(actions.n), space.shape or (), "uint8" if in_bytes else "float32")


@cache
def own_space(game: str) -> gymnasium.Space[Any]:
    """The observations of an environment that is not an Atari game, before preprocessing."""
    with closing(factory.registered_env(game)) as env:
        return env.observation_space


def has_channels_last(picture_shape: tuple[int, ...]) -> bool:
    return len(picture_shape) == 3 and picture_shape[2] < picture_shape[0]


def can_convolve(picture_shape: tuple[int, ...]) -> bool:
    """Whether it is [H, W], [H, W, C] or [C, H, W], and large enough."""
    sides = picture_shape[:2] if has_channels_last(picture_shape) else picture_shape[-2:]
    return len(picture_shape) in (2, 3) and min(sides) >= MIN_CONVOLVED_SIDE
