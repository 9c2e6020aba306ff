"""From the arguments of `dqn.train` to the run that they ask for."""

import copy
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

import hydra
import hydra.version
from hydra.conf import HydraConf
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf, open_dict

from dqn.cli.common import read_settings, typed_keys
from dqn.cli.config_file import STORED_RUN
from dqn.config import games
from dqn.config.combinations import check_combinations, notes_on_ignored
from dqn.config.differences import overrides_of
from dqn.config.settings import SHARES_OF_STEPS, TrainConfig
from dqn.config.validation import dotted, flatten
from dqn.environments.non_atari import fit_to_game
from dqn.errors import UserError
from dqn.preprocessing.presets import with_implied_resize
from dqn.storage.run_name import run_name
from dqn.training.resume_rules import Request

_EXAMPLE = "python -m dqn.train game=Pong"
_HYDRA_LOCK = threading.Lock()


def training_request(composed: DictConfig, job: HydraConf | DictConfig) -> Request:
    """The settings of a Hydra job, fitted to its game and with the run's folder filled in."""
    if "checkpoint" not in composed:
        raise UserError(f"{job.job.config_name}: begin the file with `defaults: [train, _self_]`.")
    config = read_settings(TrainConfig, composed, _EXAMPLE)
    game = games.identify(config.game)
    notes = []
    if games.is_atari(game) and (suffix := games.gym_suffix(config.game)):
        notes.append(
            f"{config.game} names only the game. The recipe sets the protocol, not the "
            f"suffix {suffix}: env.sticky={config.env.sticky}, env.noop_max={config.env.noop_max}, "
            f"preprocess.frame_skip={config.preprocess.frame_skip}."
        )
    config = replace(config, game=game)
    recipe, config_name = _recipe_of(config, job), job.job.config_name
    # Overrides show as differences from the recipe, but one may also repeat the recipe's value.
    typed, in_file = typed_keys(job.overrides.task), _keys_in_file(config_name)
    config = _with_implied_resize(config, overrides_of(config, recipe) | typed | in_file)
    if config.run_dir == Path("auto"):
        config = replace(config, run_dir=Path("runs", run_name(config, recipe)))
    changed = overrides_of(config, recipe)
    overrides = changed | typed | {"game"}
    if "preprocess" in overrides or config.preprocess.name != "standard":
        overrides.add("preprocess.name")
    if config.recipe != "nature":
        overrides.add("recipe")
    config = fit_to_game(config, overrides)
    check_combinations(config, changed - (_filled_in_by_a_run(config, config_name) - typed))
    return Request(config, overrides | in_file, notes + notes_on_ignored(config, typed))


def compose_request(arguments: list[str]) -> Request:
    """The run that these `dqn.train` arguments ask for, from any thread or Hydra application."""
    with own_hydra():
        composed = hydra.compose("train", arguments, return_hydra_config=True)
        with open_dict(composed):
            job = composed.pop("hydra")
        return training_request(composed, job)


def compose_settings(arguments: list[str]) -> TrainConfig:
    return compose_request(arguments).config


@contextmanager
def own_hydra() -> Iterator[None]:
    """A process has one Hydra, which may be the caller's. That is set aside meanwhile."""
    with _HYDRA_LOCK:
        theirs, their_version = copy.copy(GlobalHydra.instance()), hydra.version.getbase()
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
                yield
        finally:
            GlobalHydra.set_instance(theirs)
            if theirs.is_initialized():
                hydra.version.setbase(str(their_version))


def _recipe_of(config: TrainConfig, job: HydraConf | DictConfig) -> TrainConfig:
    """The job's recipe and preset with no overrides. Refuses one that goes by a wrong name."""
    # A run's own config.yaml chooses from no group, but it does name them.
    names = {"recipe": config.recipe, "preprocess": config.preprocess.name}
    files = {group: job.runtime.choices.get(group, name) for group, name in names.items()}
    for group, file in files.items():
        if file != names[group] and names[group] == _name_in(group, file):
            raise UserError(
                f"{group}={file}: this file calls itself {names[group]}, and would be taken for "
                f"that. In it, write `{'recipe' if group == 'recipe' else 'name'}: {file}`."
            )
    bare = _bare_recipe(*(f"{group}={file}" for group, file in files.items()))
    if config.recipe != bare.recipe:
        raise UserError(
            f"`recipe: {config.recipe}` would only rename recipe {bare.recipe}. To choose a recipe "
            f"in a file, write `defaults: [train, override recipe: {config.recipe}, _self_]`."
        )
    return bare


def _name_in(group: str, file: str) -> str:
    bare = _bare_recipe(f"{group}={file}")
    return bare.recipe if group == "recipe" else bare.preprocess.name


def _filled_in_by_a_run(config: TrainConfig, config_name: str | None) -> set[str]:
    """The keys that may differ from the recipe with no override, so that being ignored is no error.

    A run's config.yaml has every setting. Any other file may be a copy of one, in which each
    percentage has become a number of steps.
    """
    return set(dotted(config) if config_name == STORED_RUN else SHARES_OF_STEPS)


def _with_implied_resize(config: TrainConfig, overrides: set[str]) -> TrainConfig:
    options = {key.removeprefix("preprocess.") for key in overrides}
    return replace(config, preprocess=with_implied_resize(config.preprocess, options))


def _keys_in_file(name: str | None) -> set[str]:
    """Those of a user's own config file, which are overrides even where they equal the recipe's."""
    if name is None or name.removesuffix(".yaml") == "train":
        return set()
    sources = GlobalHydra.instance().config_loader().get_sources()
    file = next(source for source in sources if source.is_config(name)).load_config(name).config
    keys = set(flatten(cast(dict[str, Any], OmegaConf.to_container(file))))
    return keys | {"recipe", "preprocess.name"}


def _compose(arguments: list[str]) -> TrainConfig:
    return read_settings(TrainConfig, hydra.compose("train", arguments), _EXAMPLE)


@cache
def _bare_recipe(*groups: str) -> TrainConfig:
    return _compose(["game=Pong", *groups])
