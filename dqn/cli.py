"""What the commands share: from Hydra to typed settings, and from errors to messages."""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn import games
from dqn.config import TrainConfig, parse
from dqn.errors import UserError
from dqn.naming import run_name

T = TypeVar("T")

_TRAIN_EXAMPLE = "python -m dqn.train game=Pong"


def read_settings(schema: type[T], composed: DictConfig, example: str) -> T:
    if missing := OmegaConf.missing_keys(composed):
        raise UserError(f"{' and '.join(sorted(missing))} must be given, as in: {example}")
    return parse(schema, cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True)))


def training_settings(composed: DictConfig) -> TrainConfig:
    """The settings of this Hydra job, with the game's ROM id and the run's folder filled in."""
    config = read_settings(TrainConfig, composed, _TRAIN_EXAMPLE)
    game = games.rom_id(config.game)
    if suffix := games.gym_suffix(config.game):
        print(
            f"Note: {config.game} names only the game. The recipe sets the protocol, not the "
            f"suffix {suffix}: env.sticky={config.env.sticky}, env.noop_max={config.env.noop_max}, "
            f"preprocess.frame_skip={config.preprocess.frame_skip}."
        )
    config = replace(config, game=game)
    if config.run_dir == Path("auto"):
        choice = HydraConfig.get().runtime.choices["recipe"]
        name = run_name(config, _compose([f"game={game}", f"recipe={choice}"]))
        config = replace(config, run_dir=Path("runs", name))
    return config


def compose_settings(overrides: list[str]) -> TrainConfig:
    """The settings for these `dqn.train` arguments, outside a Hydra job."""
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        config = _compose(overrides)
    return replace(config, game=games.rom_id(config.game))


def _compose(overrides: list[str]) -> TrainConfig:
    return read_settings(TrainConfig, hydra.compose("train", overrides), _TRAIN_EXAMPLE)


def run_command(main: Callable[[], object]) -> None:
    """Runs a Hydra entry point. Mistakes end in a message; bugs keep their traceback.

    Only this outermost level exits: a `sys.exit` inside a job would end a whole sweep.
    """
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"Error: {_without_hydra_internals(error)}\n--help lists the settings.")
    except KeyboardInterrupt:
        sys.exit(130)


def _without_hydra_internals(error: Exception) -> str:
    # Hydra advises adding an unknown key with `+`, which the schema would only refuse in turn.
    message = str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0]
    return message.replace("Could not override", "There is no setting").strip()
