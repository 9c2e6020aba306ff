"""Takes a user's config file as people write and name it, and hands Hydra a clean one."""

import argparse
import io
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from dqn.config.limits import check_arguments, check_files
from dqn.config.validation import as_dict, dotted_items, to_plain
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.training.own_code import check_stored_code

STORED_RUN = "the_runs_config"  # the name under which Hydra gets a run's own config.yaml
_GROUPS = ("recipe", "preprocess", "protocol", "search")
_ENDINGS = ("", ".yaml", ".yml")
_OURS = Path(str(files("dqn.conf")))


def adopt_config_file(arguments: Sequence[str], command: str) -> list[str]:
    """Returns the arguments for Hydra. `command` names the built-in config."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for names in (("--config-name", "-cn"), ("--config-dir", "-cd"), ("--config-path", "-cp")):
        parser.add_argument(*names)
    given, rest = parser.parse_known_args(["--cfg" if each == "-c" else each for each in arguments])
    # To Hydra, --config-path replaces conf/. People mean it to add a folder, as --config-dir does.
    name = given.config_name or (given.config_path and command)
    folder = given.config_dir or given.config_path
    folder = folder and Path(folder).expanduser()

    if name and not (folder and "/" in name):
        places = [(folder or Path()) / Path(name + end).expanduser() for end in _ENDINGS]
        if file := next((each for each in places if each.is_file()), None):
            folder = folder or file.parent
            check_files([file], folder)
            name = _store(file, command, rest, folder)
    if folder and run_dir.is_run(folder):  # Hydra would read any file in it, and those name code
        folder = None
    check_arguments(rest, folder, name)
    flags = {"--config-name": name, "--config-dir": folder}
    ours = (file.relative_to(_OURS) for group in _GROUPS for file in (_OURS / group).glob("*.yaml"))
    if folder and any((folder / file).exists() for file in ours):
        flags |= {"--config-path": folder.absolute(), "--config-dir": _OURS}  # theirs comes first
    return [f"{flag}={value}" for flag, value in flags.items() if value] + rest


def _store(file: Path, command: str, arguments: Sequence[str], folder: Path) -> str:
    if command == "train" and file.name == run_dir.CONFIG and run_dir.is_run(file.parent):
        name, values = STORED_RUN, _of_a_run(file.parent, arguments)
    else:
        name, values = f"{file.stem}_as_read", _load(file)
    defaults = values.pop("defaults", None)
    if defaults is None:
        defaults = [command]
        if command == "train" and "checkpoint" in values and "callbacks" in values:
            # A run's whole settings: the recipe's callbacks are not to be merged with its own.
            ConfigStore.instance().store("no_callbacks", {"callbacks": None})
            defaults.append("no_callbacks")
    if not isinstance(defaults, list):
        raise UserError(f"{file}: begin the file with `defaults: [{command}, _self_]`.")
    if command in defaults:
        defaults += _take_choices(values, str(defaults), folder)
    ConfigStore.instance().store(
        name, OmegaConf.create({"defaults": _in_order(defaults), **values})
    )
    return name


def _of_a_run(path: Path, arguments: Sequence[str]) -> dict[str, Any]:
    config = run_dir.read_config(path)
    typed = [each.partition("=")[0].lstrip("+") for each in arguments]
    check_stored_code(config, typed)
    if not all(re.fullmatch(r"[\w .-]+", each) for each in (config.recipe, config.preprocess.name)):
        raise UserError(f"{path / run_dir.CONFIG} is damaged: its recipe or preset is not a name.")
    values = to_plain(config)
    for group, key in (("network", "custom"), ("agent", "custom_loss"), ("optimizer", "custom")):
        if values[group][key] is None:
            del values[group][key]
    if {"-m", "--multirun", "hydra.mode=MULTIRUN"}.intersection(arguments):
        values["run_dir"] = "auto"  # each job needs its own
    return values


def _load(file: Path) -> dict[str, Any]:
    loaded = OmegaConf.load(cast(Any, io.BytesIO(file.read_bytes())))  # YAML finds the encoding
    if not isinstance(loaded, DictConfig):
        raise UserError(f"{file} is a list. Write settings, as in `game: Pong`.")
    return _nested(as_dict(loaded), file)


def _take_choices(values: dict[str, Any], defaults: str, folder: Path) -> list[dict[str, str]]:
    """Makes entries of Hydra's list of what is written just as it is typed: `recipe: quick`."""
    entries = []
    for group in (group for group in _GROUPS if f"override {group}" not in defaults):
        value = values.get(group)
        name = value.get("name") if isinstance(value, dict) else value  # as a run's preset is
        if any((place / group / f"{name}.yaml").is_file() for place in (_OURS, folder)):
            entries.append({f"override {group}": str(name)})
            if name is value:
                del values[group]
    return entries


def _in_order(defaults: list[Any]) -> list[Any]:
    """The file's own values come after those that it builds on, or they would lose to them."""
    if "_self_" not in defaults:
        return [*defaults, "_self_"]
    if defaults[0] == "_self_" and isinstance([*defaults, None][1], str):
        return [defaults[1], "_self_", *defaults[2:]]
    return defaults


def _nested(values: dict[str, Any], file: Path) -> dict[str, Any]:
    """With `a.b: 1` as `a: {b: 1}`. The keys of a sweep's `params` are meant to have dots."""
    nested: dict[str, Any] = {}
    for key, value in dotted_items(values):
        head, params, tail = key.partition("hydra.sweeper.params.")
        *groups, name = [*params.split(".")[:-1], tail] if params else head.split(".")
        node = nested
        for group in groups:
            node = node.setdefault(group, {})
            if not isinstance(node, dict):
                raise UserError(f"{file} gives both {group} and {key}. Keep one of them.")
        if node.setdefault(name, value) != value:
            raise UserError(f"{file} gives {key} twice. Keep one of them.")
    return nested
