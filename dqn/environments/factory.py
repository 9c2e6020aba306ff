"""Stacks the wrappers that a preset picks, around an Atari game or another environment."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.env import AtariEnv
from gymnasium import Wrapper
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import (
    ClipReward,
    FlattenObservation,
    FrameStackObservation,
    TimeLimit,
    TransformAction,
    TransformObservation,
)

from dqn import wrappers
from dqn.config import games
from dqn.config.settings import TARGET, GameSetup
from dqn.config.targets import bound, resolve
from dqn.environments import registry
from dqn.environments.checks import CheckedArrays
from dqn.environments.generators import spare_generators
from dqn.errors import UserError
from dqn.wrappers import Env

_FIRE_EACH_LIFE = ("each_life", "if_present")


def observation_env(setup: GameSetup, render_mode: str | None = None) -> Env:
    """Its observations are what the network sees."""
    config = setup.preprocess
    padding = "reset" if config.padding == "repeat" else "zero"
    stack = wrappers.StackEachLife if config.lost_life == "restart" else FrameStackObservation
    env: Env = stack(frame_env(setup, render_mode), config.stack, padding_type=padding)
    return FlattenObservation(env) if config.flatten else env


def frame_env(setup: GameSetup, render_mode: str | None = None) -> Env:
    """Its observations are single frames, since replay builds the stacks itself."""
    build = _atari_env if games.is_atari(setup.game) else _other_env
    env = build(setup, render_mode)
    for node in setup.env.wrappers:
        env = _wrapped(env, node)
    return ClipReward(env, -1, 1) if setup.preprocess.clip_reward == "sum" else env


def is_plain_atari(setup: GameSetup) -> bool:
    """Whether it runs no code but the emulator's and ours."""
    return games.is_atari(setup.game) and not setup.env.wrappers


def _wrapped(env: Env, node: Mapping[str, Any]) -> Env:
    name = f"env.wrappers: {node[TARGET]}"
    kind = resolve(node, name)
    if not (isinstance(kind, type) and issubclass(kind, Wrapper)):
        raise UserError(f"{name} is not a subclass of gymnasium.Wrapper.")
    env = bound(node, name, "env")(env)
    if wrappers.require_discrete_actions(env, name).start != 0:
        raise UserError(f"{name} must keep its actions numbered from 0.")
    return CheckedArrays(env, node[TARGET])


def time_limit_frames(setup: GameSetup) -> int:
    """Rounded up to whole steps, where those have a fixed length."""
    low, high = setup.preprocess.skip_range
    frames = setup.env.max_episode_frames
    return -(-frames // low) * low if low == high else frames


def min_truncation_steps(setup: GameSetup) -> int:
    """No episode is truncated in fewer of the agent's steps."""
    if not is_plain_atari(setup):
        return 1  # it may truncate whenever it likes
    config = setup.preprocess
    steps = -(-setup.env.max_episode_frames // config.skip_range[1])
    # Presses come at the start and at each lost life, and any of them may take a no-op too.
    presses = 2 * (config.fire in _FIRE_EACH_LIFE)
    each = 2 if config.lost_life == "restart" else 1
    return max(1, (steps - presses * each) // ((1 + presses) * each))


def _atari_env(setup: GameSetup, render_mode: str | None) -> Env:
    config, rules = setup.preprocess, setup.env
    if config.fire in _FIRE_EACH_LIFE and time_limit_frames(setup) <= 2 * config.skip_range[1]:
        raise UserError(
            f"max_episode_frames={rules.max_episode_frames} ends an episode before "
            f"preprocess.fire={config.fire} has taken its two steps. Raise it."
        )
    with loading_rom(setup.game):
        atari = _emulator(setup, render_mode)
    env: Env = atari
    env.metadata = {**env.metadata, "render_fps": round(120 / sum(config.skip_range)) or 1}
    if rules.noop_max:
        env = wrappers.NoopReset(env, config.noop_min, config.noop_min + rules.noop_max - 1)
    if config.fire == "once":
        env = wrappers.FireReset(env)
    env = wrappers.FrameSkip(
        _scored_frames(env, setup),
        config.frame_skip,
        skip_action=config.skip_action,
        pool=config.pool,
        grey=config.color == "ale",
        info_frames=config.info_frames,
        ram=config.source == "ram",
    )
    if config.lost_life == "restart":
        env = wrappers.IdleEachLife(env)
    has_fire = "FIRE" in atari.get_action_meanings()
    if config.fire == "each_life" or (config.fire == "if_present" and has_fire):
        env = wrappers.FireEachLife(env)
    return env if config.source == "ram" else wrappers.ProcessScreens(env, config)


@contextmanager
def loading_rom(game: str) -> Iterator[None]:
    """Around the making of any emulator. ale-py finds the ROM, and checks its hash."""
    ALEInterface.setLoggerMode(LoggerMode.Error)  # or it prints a banner
    try:
        yield
    except OSError as error:
        folder = os.environ.get("ALE_ROMS_DIR")
        fix = f"Put the original in ALE_ROMS_DIR={folder}, or unset it to use ale-py's own ROMs."
        raise UserError(
            f"The ROM of {games.title(game)} cannot be used ({' '.join(str(error).split())}). "
            f"{fix if folder else 'Install ale-py again.'}"
        ) from None


def _emulator(setup: GameSetup, render_mode: str | None) -> AtariEnv:
    rules = setup.env
    if rules.mode is not None or rules.difficulty is not None:
        ale = AtariEnv(setup.game).ale
        offered = {"mode": ale.getAvailableModes(), "difficulty": ale.getAvailableDifficulties()}
        for key, values in offered.items():
            if rules.variant.get(key, values[0]) not in values:
                raise UserError(
                    f"env.{key}={rules.variant[key]}: {games.title(setup.game)} has {list(values)}."
                )
    return AtariEnv(
        setup.game,
        rules.mode,
        rules.difficulty,
        obs_type="ram",  # the cheapest; `FrameSkip` takes the screens that it needs
        frameskip=1,
        repeat_action_probability=rules.sticky,
        full_action_space=rules.full_action_space,
        render_mode=render_mode,  # type: ignore[arg-type]  # it checks
    )


def _other_env(setup: GameSetup, render_mode: str | None) -> Env:
    env = _scored_frames(registered_env(setup.game, render_mode), setup)
    space = env.observation_space
    if setup.preprocess.source == "grid":
        shape = (*(space.shape or ()), 1)[:3]
        grids = Box(-np.inf, np.inf, shape, np.float32)
        return TransformObservation(env, lambda each: np.float32(each).reshape(shape), grids)
    if wrappers.is_screen(space):
        return wrappers.ProcessScreens(env, setup.preprocess)
    return env


def _scored_frames(env: Env, setup: GameSetup) -> Env:
    env = wrappers.RecordScore(TimeLimit(env, time_limit_frames(setup)))
    return ClipReward(env, -1, 1) if setup.preprocess.clip_reward == "frame" else env


def registered_env(game: str, render_mode: str | None = None) -> Env:
    """The environment of a Gymnasium id, with actions from 0 and arrays of bytes or float32."""
    env = registry.make(game, render_mode)
    actions = wrappers.require_discrete_actions(env, f"game={game}")
    if actions.start != 0:
        env = TransformAction(env, lambda action: actions.start + action, Discrete(actions.n))
    return CheckedArrays(env, game)


def own_step_limit(game: str) -> int | None:
    """The time limit that an environment is registered with."""
    if games.is_atari(game):
        return None
    with spare_generators(), closing(registry.make(game)) as env:
        return env.spec.max_episode_steps if env.spec else None
