"""Recipes and presets are written for Atari. This fits them to any other environment."""

from collections.abc import Collection
from typing import Any, TypeVar

from dqn import wrappers
from dqn.config import games
from dqn.config.settings import GameSetup, TrainConfig
from dqn.config.validation import dotted, override
from dqn.environments.observation_spaces import can_convolve
from dqn.environments.spec import own_space
from dqn.errors import UserError

Config = TypeVar("Config", GameSetup, TrainConfig)

_WITHOUT_EMULATOR = {
    "env.sticky": 0,
    "env.noop_max": 0,
    "env.terminal_on_life_loss": False,
    "env.mode": None,
    "env.difficulty": None,
    "env.full_action_space": False,
    "preprocess.fire": "none",
    "preprocess.lost_life": "continue",
    "preprocess.frame_skip": 1,
    "preprocess.skip_action": "repeat",
    "preprocess.pool": "last",
    "preprocess.info_frames": "none",
}
_WITHOUT_CONVOLUTIONS = {"network.trunk": "nature", "network.spectral_norm": False}
_MAX_GRID_SIDE = 64
# Whoever sets one of these takes the observations for images.
_IMAGE_KEYS = {
    "network.trunk",
    *(f"preprocess.{key}" for key in ("color", "resize", "size", "stride", "dtype", "flatten")),
    "preprocess.subtract_background",
}


def fit_to_game(config: Config, overrides: Collection[str]) -> Config:
    """Switches off what cannot apply. Where the user chose it, by these keys, it is refused."""
    source, is_atari = config.preprocess.source, games.is_atari(config.game)
    if source == ("grid" if is_atari else "ram"):
        kind = "is an Atari game" if is_atari else "is not an Atari game"
        raise UserError(
            f"preprocess.source={source}: {config.game} {kind}. Use another preset or recipe."
        )
    if is_atari:
        if source == "ram":
            vectors = {
                "preprocess.flatten": True,
                "preprocess.pool": "last",
                **_WITHOUT_CONVOLUTIONS,
            }
            config = _without_screens(
                config, overrides, vectors | {"preprocess.dtype": "uint8"}, "is seen as its RAM"
            )
        if config.preprocess.lost_life == "restart":  # no transition can span two stacks
            reason = "is played with preprocess.lost_life=restart"
            return _impose(config, overrides, {"env.terminal_on_life_loss": True}, reason)
        return config
    space = own_space(config.game)
    config = _impose(config, overrides, _WITHOUT_EMULATOR, "is not an Atari game")
    if source == "grid":
        return _as_grid(config, overrides, space.shape or ())
    # Three channels on so few cells are codes, as MiniGrid's are: grey would merge them.
    is_grid = (
        wrappers.is_screen(space)
        and len(shape := space.shape or ()) == 3
        and not can_convolve(shape)
    )
    if wrappers.is_screen(space) and (not is_grid or _IMAGE_KEYS.intersection(overrides)):
        return config

    values: dict[str, Any] = {"preprocess.color": "rgb", "preprocess.dtype": str(space.dtype)}
    if not can_convolve(space.shape or ()):
        values |= {"preprocess.flatten": True, **_WITHOUT_CONVOLUTIONS}
    if not wrappers.is_bytes(space):
        values["network.standardize_pixels"] = False
    elif is_grid and "network.standardize_pixels" not in overrides:
        values["network.standardize_pixels"] = True  # divided by 255, small codes would be faint
    reason = f"gives {space.dtype} arrays of shape {space.shape}, not screens"
    return _without_screens(config, overrides, values, reason)


def _as_grid(config: Config, overrides: Collection[str], shape: tuple[int, ...]) -> Config:
    if len(shape) not in (2, 3) or not 3 <= min(shape[:2]) <= max(shape[:2]) <= _MAX_GRID_SIDE:
        raise UserError(
            f"preprocess=grid takes arrays [H, W, C] of 3 to {_MAX_GRID_SIDE} cells a side, and "
            f"{config.game} gives {list(shape)}. Use another preset or recipe."
        )
    values = {
        "preprocess.color": "rgb",
        "preprocess.dtype": "float32",
        "preprocess.flatten": False,
        "network.trunk": "grid",
        "network.padding": "valid",
        "network.spectral_norm": False,
        "network.standardize_pixels": False,
    }
    return _without_screens(config, overrides, values, "is seen as a grid")


def _without_screens(
    config: Config, overrides: Collection[str], values: dict[str, Any], reason: str
) -> Config:
    for key in {"preprocess.size", "preprocess.stride"}.intersection(overrides):
        raise UserError(f"{key}: {config.game} {reason}. Leave this setting out.")
    untouched = {"preprocess.subtract_background": False, "preprocess.resize": "none"}
    return _impose(config, overrides, untouched | values, reason)


def _impose(
    config: Config, overrides: Collection[str], values: dict[str, Any], reason: str
) -> Config:
    current = dotted(config)
    changes = {key: value for key, value in values.items() if current.get(key, value) != value}
    for key in changes:
        if key in overrides:
            raise UserError(
                f"{key}={current[key]}: {config.game} {reason}, so this cannot apply. "
                "Leave this setting out."
            )
    return override(config, changes)
