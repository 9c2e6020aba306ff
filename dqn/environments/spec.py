"""What an agent sees and does, as replay and the network need to know it."""

from contextlib import closing
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from pydantic import Field

from dqn import wrappers
from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.config.validation import PositiveCount, Settings
from dqn.environments import factory
from dqn.system.arrays import Array

MIN_CONVOLVED_SIDE = 36  # pixels; the three convolutions reduce such a side to one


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


@cache
def probe(setup: GameSetup) -> Spaces:
    """Makes one environment, and so also refuses what the game cannot do."""
    with factory.frame_env(setup) as env:
        actions, space = wrappers.require_discrete_actions(env, setup.game), env.observation_space
    in_bytes = capabilities(setup.game).gives_bytes and setup.preprocess.source != "grid"
    return Spaces(int(actions.n), space.shape or (), "uint8" if in_bytes else "float32")


@dataclass(frozen=True)
class Capabilities:
    """What the code that runs an environment may rely on. The defaults are an Atari game's."""

    gives_bytes: bool = True
    gives_screens: bool = True
    gives_color: bool = True
    has_lives: bool = True  # elsewhere, that key of `info` may mean anything
    reports_frames: bool = True  # each skipped one, in `info`; others have to be rendered
    repeats_from_seed: bool = True
    is_thread_safe: bool = True
    is_known_to_workers: bool = True


@cache
def capabilities(game: str) -> Capabilities:
    if games.is_atari(game):
        return Capabilities()
    space = own_space(game)
    return Capabilities(
        gives_bytes=wrappers.is_bytes(space),
        gives_screens=wrappers.is_screen(space),
        gives_color=(space.shape or ())[2:] == (3,),
        has_lives=False,
        reports_frames=False,
        repeats_from_seed=False,
        is_thread_safe=False,
        # A plain id may have been registered by a script, of which a worker knows nothing.
        is_known_to_workers=games.imports_code(game),
    )


@cache
def own_space(game: str) -> gymnasium.Space[Any]:
    """The observations of an environment that is not an Atari game, before preprocessing."""
    with closing(factory.registered_env(game)) as env:
        return env.observation_space


def has_channels_last(frame_shape: tuple[int, ...]) -> bool:
    return len(frame_shape) == 3 and frame_shape[2] < frame_shape[0]


def can_convolve(frame_shape: tuple[int, ...]) -> bool:
    """Whether it is [H, W], [H, W, C] or [C, H, W], and large enough."""
    sides = frame_shape[:2] if has_channels_last(frame_shape) else frame_shape[-2:]
    return len(frame_shape) in (2, 3) and min(sides) >= MIN_CONVOLVED_SIDE
