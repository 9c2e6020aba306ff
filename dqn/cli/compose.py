"""From the arguments of `dqn.train` to the run that they ask for."""

from collections import ChainMap
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dqn.cli.common import read_settings, typed_keys
from dqn.cli.config_file import STORED_RUN
from dqn.config import games
from dqn.config.combinations import check_combinations
from dqn.config.differences import overrides_of
from dqn.config.hydra_calls import compose, own_hydra, values_in
from dqn.config.settings import SHARES_OF_STEPS, TrainConfig
from dqn.config.validation import dotted, override
from dqn.environments.non_atari import fit_to_game
from dqn.errors import UserError
from dqn.preprocessing.presets import with_implied_resize
from dqn.storage.run_name import run_name
from dqn.training.resume_rules import Request

_RMSPROP_VALUES = {"eps": 9.765625e-6, "gradient_decay": 0.95, "square_decay": 0.95}  # Nature's
_ADAM_VALUES = {"eps": 1e-8, "gradient_decay": 0.9, "square_decay": 0.999}  # torch's


def training_request(composed: DictConfig, job: Any) -> Request:
    """The settings, fitted to the game and with the run's folder. `job` is their `hydra` node."""
    file_name = job.job.config_name.removesuffix(".yaml")
    if "checkpoint" not in composed:
        raise UserError(f"{file_name}: begin the file with `defaults: [train, _self_]`.")
    config = read_settings(TrainConfig, composed, "python -m dqn.train game=Pong")
    game, notes = games.identify(config.game), []
    if games.is_atari(game) and (suffix := games.gym_suffix(config.game)):
        notes.append(
            f"{config.game} only chooses the game. The recipe sets the protocol, not the "
            f"suffix {suffix}: env.sticky={config.env.sticky}, env.noop_max={config.env.noop_max}, "
            f"preprocess.frame_skip={config.preprocess.frame_skip}."
        )
    config = replace(config, game=game)
    recipe = _recipe_of(config, job.runtime.choices)

    # Overrides show as differences from the recipe, but one may also repeat the recipe's value.
    typed = typed_keys(job.overrides.task)
    own_file = {} if file_name == "train" else values_in(file_name)
    in_file = {*own_file, "recipe", "preprocess.name"} if own_file else set()
    chosen = overrides_of(config, recipe) | typed | in_file
    options = {key.removeprefix("preprocess.") for key in chosen}
    config = replace(config, preprocess=with_implied_resize(config.preprocess, options))
    files = [*_with_its_bases("recipe", config.recipe), own_file]
    config = _with_usual_optimizer_values(config, files, typed)
    if not (names_folder := config.run_dir != Path("auto")):
        config = replace(config, run_dir=Path("runs", run_name(config, recipe)))

    changed = overrides_of(config, recipe)
    overrides = changed | typed | {"game"}
    if "preprocess" in overrides or config.preprocess.name != "standard":
        overrides.add("preprocess.name")
    if config.recipe != "nature":
        overrides.add("recipe")
    config = fit_to_game(config, overrides)
    # A run's config.yaml has every setting, even the ignored ones. Any other file may be a copy of
    # one, in which each percentage has become a number of steps.
    filled_in = set(dotted(config) if file_name == STORED_RUN else SHARES_OF_STEPS) - typed
    notes += check_combinations(config, changed - filled_in, typed)
    return Request(config, overrides | in_file, notes, names_folder=names_folder)


def compose_request(arguments: list[str]) -> Request:
    """The run that these `dqn.train` arguments ask for, from any thread or Hydra application."""
    with own_hydra():
        return training_request(*compose("train", arguments))


def compose_settings(arguments: list[str]) -> TrainConfig:
    return compose_request(arguments).config


def _recipe_of(config: TrainConfig, choices: DictConfig) -> TrainConfig:
    """The job's recipe and preset with no overrides. Refuses a file that has another's name."""
    # A run's own config.yaml chooses from no group, but it does name them.
    recipe = choices.get("recipe", config.recipe)
    preset = choices.get("preprocess", config.preprocess.name)
    for group, file, key, name in [
        ("recipe", recipe, "recipe", config.recipe),
        ("preprocess", preset, "name", config.preprocess.name),
    ]:
        if file != name == ChainMap(*reversed(_with_its_bases(group, file))).get(key):
            raise UserError(
                f"{group}={file}: this file gives its name as {name}, so its runs would be "
                f"confused with those of {name}. In the file, write `{key}: {file}`."
            )
    if config.recipe != recipe:
        raise UserError(
            f"`recipe: {config.recipe}` would only rename the recipe {recipe}. To choose a recipe "
            f"in a file, write `defaults: [train, override recipe: {config.recipe}, _self_]`."
        )
    return _bare_recipe(recipe, preset)


@cache
def _bare_recipe(recipe: str, preset: str) -> TrainConfig:
    composed, _ = compose("train", ["game=Pong", f"recipe={recipe}", f"preprocess={preset}"])
    return read_settings(TrainConfig, composed)


@cache
def _with_its_bases(group: str, name: str) -> list[dict[str, Any]]:
    """The values of a recipe's or a preset's file, after those of the files that it builds on."""
    values = values_in(f"{group}/{name}")
    bases = [each for each in values.get("defaults", []) if isinstance(each, str)]
    return [*(each for base in bases for each in _with_its_bases(group, base)), values]


def _with_usual_optimizer_values(
    config: TrainConfig, files: list[dict[str, Any]], typed: Collection[str]
) -> TrainConfig:
    """A value that was written for RMSProp does not carry over to Adam's family, or the reverse."""
    is_rmsprop, name = config.optimizer.name == "rmsprop", None
    written_for: dict[str, str | None] = {}  # by key, the optimizer when it was last set
    for values in files:
        name = values.get("optimizer.name", name)
        written_for |= dict.fromkeys(values, name)
    usual = _RMSPROP_VALUES if is_rmsprop else _ADAM_VALUES
    usual = {f"optimizer.{key}": value for key, value in usual.items()}
    stale = (key for key in usual if (written_for.get(key) == "rmsprop") != is_rmsprop)
    return override(config, {key: usual[key] for key in stale if key not in typed})
