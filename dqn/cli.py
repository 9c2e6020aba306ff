"""What the commands share: from Hydra to typed settings, and from errors to messages."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
import yaml
from hydra.conf import HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn import games
from dqn.combinations import check_parts
from dqn.config import SHARES_OF_STEPS, TrainConfig
from dqn.errors import UserError
from dqn.preprocessing.fitting import fit_to_game
from dqn.preprocessing.presets import with_implied_resize
from dqn.schema import dotted, flatten, parse
from dqn.stopping import Stopped
from dqn.training.naming import run_name
from dqn.training.request import Request

T = TypeVar("T")

_TRAIN_EXAMPLE = "python -m dqn.train game=Pong"
_PATH_KEYS = ("run_dir", "init_from", "checkpoint", "source", "runs", "out", "video")


def read_settings(schema: type[T], composed: DictConfig, example: str) -> T:
    if missing := OmegaConf.missing_keys(composed):
        raise UserError(f"{' and '.join(sorted(missing))} must be given, as in: {example}")
    return parse(schema, cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True)))


def training_request(composed: DictConfig, job: HydraConf | DictConfig) -> Request:
    """The settings of a Hydra job, fitted to its game and with the run's folder filled in."""
    if "checkpoint" not in composed:
        raise UserError(f"{job.job.config_name}: begin the file with `defaults: [train, _self_]`.")
    config = read_settings(TrainConfig, composed, _TRAIN_EXAMPLE)
    game = games.identify(config.game)
    note = None
    if games.is_atari(game) and (suffix := games.gym_suffix(config.game)):
        note = (
            f"{config.game} names only the game. The recipe sets the protocol, not the "
            f"suffix {suffix}: env.sticky={config.env.sticky}, env.noop_max={config.env.noop_max}, "
            f"preprocess.frame_skip={config.preprocess.frame_skip}."
        )
    config = replace(config, game=game)
    # A run's own config.yaml chooses from no group, but it does name them.
    names = {"recipe": config.recipe, "preprocess": config.preprocess.name}
    for group, name in names.items():
        chosen_file = job.runtime.choices.get(group, name)
        if chosen_file != name == _name_in(group, chosen_file):
            raise UserError(
                f"{group}={chosen_file}: this file calls itself {name}, and would be taken for "
                f"that. In it, write `{'recipe' if group == 'recipe' else 'name'}: {chosen_file}`."
            )
    groups = [f"{group}={job.runtime.choices.get(group, name)}" for group, name in names.items()]
    bare = _bare_recipe(*groups)
    if config.recipe != bare.recipe:
        raise UserError(
            f"`recipe: {config.recipe}` would only rename recipe {bare.recipe}. To choose a recipe "
            f"in a file, write `defaults: [train, override recipe: {config.recipe}, _self_]`."
        )
    typed, written = typed_keys(job.overrides.task), _keys_in_file(job.job.config_name)
    config = _with_implied_resize(config, _departures(config, bare) | typed | written)
    if config.run_dir == Path("auto"):
        config = replace(config, run_dir=Path("runs", run_name(config, bare)))
    departures = _departures(config, bare)
    chosen = departures | typed | {"game"}
    if "preprocess" in chosen or config.preprocess.name != "standard":
        chosen.add("preprocess.name")
    if config.recipe != "nature":
        chosen.add("recipe")
    config = fit_to_game(config, chosen)
    # A run's own config.yaml has every share of `steps` worked out, used or not.
    check_parts(config, departures - (set(SHARES_OF_STEPS) - typed))
    return Request(config, chosen | written, note)


def compose_settings(overrides: list[str]) -> TrainConfig:
    """The settings for these `dqn.train` arguments, outside a Hydra job."""
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        config = _compose(overrides)
        bare = _bare_recipe(f"recipe={config.recipe}", f"preprocess={config.preprocess.name}")
    typed = typed_keys(overrides)
    config = _with_implied_resize(replace(config, game=games.identify(config.game)), typed)
    fitted = fit_to_game(config, typed)
    check_parts(fitted, _departures(config, bare))
    return fitted


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+~") for override in overrides}


def _name_in(group: str, file: str) -> str:
    bare = _bare_recipe(f"{group}={file}")
    return bare.recipe if group == "recipe" else bare.preprocess.name


def _departures(config: TrainConfig, bare: TrainConfig) -> set[str]:
    defaults = dotted(bare)
    return {key for key, value in dotted(config).items() if value != defaults.get(key)}


def _with_implied_resize(config: TrainConfig, chosen: set[str]) -> TrainConfig:
    options = {key.removeprefix("preprocess.") for key in chosen}
    return replace(config, preprocess=with_implied_resize(config.preprocess, options))


def _keys_in_file(name: str | None) -> set[str]:
    """Those of a user's own config file, which are chosen even where they equal the recipe's."""
    if name is None or name.removesuffix(".yaml") == "train":
        return set()
    sources = GlobalHydra.instance().config_loader().get_sources()
    file = next(source for source in sources if source.is_config(name)).load_config(name).config
    keys = set(flatten(cast(dict[str, Any], OmegaConf.to_container(file))))
    return keys | {"recipe", "preprocess.name"}


def _compose(overrides: list[str]) -> TrainConfig:
    return read_settings(TrainConfig, hydra.compose("train", overrides), _TRAIN_EXAMPLE)


@cache
def _bare_recipe(*groups: str) -> TrainConfig:
    return _compose(["game=Pong", *groups])


def run_command(main: Callable[[], object]) -> None:
    """Runs a Hydra entry point. Mistakes end in a message; bugs keep their traceback.

    Only this outermost level exits: a `sys.exit` inside a job would end a whole sweep.
    """
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on
    atexit.register(gc.freeze)  # or Python spends a second collecting torch's objects as it exits
    sys.argv = [quote_paths(argument) for argument in sys.argv]
    try:
        main()
    except (UserError, HydraException, OmegaConfBaseException) as error:
        sys.exit(as_message(error))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        if HydraConfig.initialized():  # the job has begun, so this is not about its config
            raise
        sys.exit(f"Error: a config file is not valid YAML in UTF-8: {error}")
    except Stopped as stop:
        sys.exit(128 + stop.number)
    except KeyboardInterrupt:
        sys.exit(130)


def quote_paths(argument: str) -> str:
    """Without quotes, which a shell strips, Hydra refuses `~/é (1)` and reads `0.10` as 0.1."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS:
        return argument
    with suppress(HydraException):
        if not isinstance(OverridesParser.create().parse_override(argument).value(), int | float):
            return argument
    is_list = value.startswith("[") and value.endswith("]")
    paths = (value[1:-1] if is_list else value).split(",")
    quoted = ",".join(QuotedString(path.strip(), Quote.double).with_quotes() for path in paths)
    return f"{key}=[{quoted}]" if is_list else f"{key}={quoted}"


def as_message(error: Exception) -> str:
    if isinstance(error, UserError):
        return f"Error: {error}"
    # Hydra advises adding an unknown key with `+`, which the schema would only refuse in turn.
    message = str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0]
    message = message.replace("Could not override", "There is no setting").strip()
    for plugin, extra in (("submitit", "slurm"), ("optuna", "search")):
        if f"/{plugin}" in message.partition("\n")[0]:
            return (
                f"Error: this needs the {extra} extra. In a checkout: pip install -e '.[{extra}]'"
            )
    return f"Error: {message}\n--help lists the settings."
