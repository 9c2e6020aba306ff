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
from dqn.config.combinations import check_parts, idle_settings
from dqn.config.settings import SHARES_OF_STEPS, TARGET, TrainConfig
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
    # A run's own config.yaml has every setting, used or not, and so has a copy of it.
    unused = set(dotted(config) if job.job.config_name == STORED_RUN else SHARES_OF_STEPS)
    check_parts(config, departures - (unused - typed))
    return Request(config, chosen | written, notes + idle_settings(config, typed))


def compose_request(overrides: list[str]) -> Request:
    """The run that these `dqn.train` arguments ask for, from any thread or Hydra application."""
    with own_hydra():
        composed = hydra.compose("train", overrides, return_hydra_config=True)
        with open_dict(composed):
            job = composed.pop("hydra")
        return training_request(composed, job)


def compose_settings(overrides: list[str]) -> TrainConfig:
    return compose_request(overrides).config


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


def _name_in(group: str, file: str) -> str:
    bare = _bare_recipe(f"{group}={file}")
    return bare.recipe if group == "recipe" else bare.preprocess.name


def _departures(config: TrainConfig, bare: TrainConfig) -> set[str]:
    defaults = dotted(bare)
    changed = {key for key, value in dotted(config).items() if value != defaults.get(key)}
    return changed | {
        f"callbacks.{name}.{TARGET}" for name in bare.callbacks if name not in config.callbacks
    }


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
    return read_settings(TrainConfig, hydra.compose("train", overrides), _EXAMPLE)


@cache
def _bare_recipe(*groups: str) -> TrainConfig:
    return _compose(["game=Pong", *groups])
