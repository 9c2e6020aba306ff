"""From the arguments of `dqn.train` to the run that they ask for."""

import copy
import threading
from collections.abc import Collection, Iterator, Sequence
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
from dqn.config.validation import dotted, flatten, override
from dqn.environments.non_atari import fit_to_game
from dqn.errors import UserError
from dqn.preprocessing.presets import with_implied_resize
from dqn.storage.run_name import run_name
from dqn.training.resume_rules import Request

_EXAMPLE = "python -m dqn.train game=Pong"
_HYDRA_LOCK = threading.Lock()
# By whether the optimizer is RMSProp: the Nature paper's, and otherwise torch's defaults.
_USUAL_VALUES = {
    True: {"eps": 9.765625e-6, "gradient_decay": 0.95, "square_decay": 0.95},
    False: {"eps": 1e-8, "gradient_decay": 0.9, "square_decay": 0.999},
}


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
    files = [f"recipe/{job.runtime.choices.get('recipe', config.recipe)}", str(config_name)]
    config = _with_usual_optimizer_values(config, files, typed)
    names_folder = config.run_dir != Path("auto")
    if not names_folder:
        config = replace(config, run_dir=Path("runs", run_name(config, recipe)))
    changed = overrides_of(config, recipe)
    overrides = changed | typed | {"game"}
    if "preprocess" in overrides or config.preprocess.name != "standard":
        overrides.add("preprocess.name")
    if config.recipe != "nature":
        overrides.add("recipe")
    config = fit_to_game(config, overrides)
    check_combinations(config, changed - (_filled_in_by_a_run(config, config_name) - typed))
    notes += notes_on_ignored(config, typed)
    return Request(config, overrides | in_file, notes, names_folder=names_folder)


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


def _with_usual_optimizer_values(
    config: TrainConfig, files: Sequence[str], typed: Collection[str]
) -> TrainConfig:
    """A value that was written for RMSProp does not carry over to Adam's kind, nor the reverse."""
    is_rmsprop, name = config.optimizer.name == "rmsprop", None
    written_for: dict[str, str | None] = {}  # by key, the optimizer when it was last set
    for values in (each for file in files for each in _with_its_bases(file)):
        name = values.get("optimizer.name", name)
        written_for |= dict.fromkeys(values, name)
    usual = {f"optimizer.{key}": value for key, value in _USUAL_VALUES[is_rmsprop].items()}
    stale = (key for key in usual if (written_for.get(key) == "rmsprop") != is_rmsprop)
    return override(config, {key: usual[key] for key in stale if key not in typed})


def _with_its_bases(name: str) -> list[dict[str, Any]]:
    """The values of a config file, after those of the recipes that it builds on."""
    values, (group, _, _) = _values_in(name), name.rpartition("/")
    bases = values.get("defaults", []) if group == "recipe" else []
    names = (f"{group}/{each}" for each in bases if isinstance(each, str) and each != "_self_")
    return [*(each for base in names for each in _with_its_bases(base)), values]


def _keys_in_file(name: str | None) -> set[str]:
    """Those of a user's own config file, which are overrides even where they equal the recipe's."""
    if name is None or name.removesuffix(".yaml") == "train":
        return set()
    return {*_values_in(name), "recipe", "preprocess.name"}


def _values_in(name: str) -> dict[str, Any]:
    """Of one of Hydra's config files, by dotted key."""
    sources = GlobalHydra.instance().config_loader().get_sources()
    files = (source.load_config(name).config for source in sources if source.is_config(name))
    return flatten(cast(dict[str, Any], OmegaConf.to_container(next(files, DictConfig({})))))


def _compose(arguments: list[str]) -> TrainConfig:
    return read_settings(TrainConfig, hydra.compose("train", arguments), _EXAMPLE)


@cache
def _bare_recipe(*groups: str) -> TrainConfig:
    return _compose(["game=Pong", *groups])
