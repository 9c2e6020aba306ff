"""Takes a user's config file as people write and name it, and hands Hydra a clean one."""

import argparse
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from dqn.config.validation import dotted_items, to_plain
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.training.own_code import check_stored_code

STORED_RUN = "the_runs_config"  # the name under which Hydra gets a run's own config.yaml
_GROUPS = ("recipe", "preprocess", "protocol", "search")


def adopt_config_file(arguments: Sequence[str], command: str) -> list[str]:
    """Returns the arguments for Hydra. `command` names the built-in config."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for names in (("--config-name", "-cn"), ("--config-dir", "-cd"), ("--config-path", "-cp")):
        parser.add_argument(*names)
    given, rest = parser.parse_known_args(arguments)
    name, folder, path = given.config_name, given.config_dir, given.config_path
    if path and Path(path).expanduser().is_dir():
        path = Path(path).expanduser().absolute()
        # To Hydra, that replaces conf/. People mean it to add a folder.
        if not (path / f"{command}.yaml").exists():
            folder, path = folder or path, None
    folder = folder and Path(folder).expanduser()

    if name and name.removesuffix(".yaml") != command and not (folder and "/" in name):
        places = [
            Path(folder or path or ".") / Path(name + end).expanduser()
            for end in ("", ".yaml", ".yml")
        ]
        if file := next((each for each in places if each.is_file()), None):
            name, folder = _store(file, command, rest), folder or file.parent
    flags = {"--config-name": name, "--config-dir": folder, "--config-path": path}
    return [f"{flag}={value}" for flag, value in flags.items() if value] + rest


def _store(file: Path, command: str, arguments: Sequence[str]) -> str:
    if command == "train" and file.name == run_dir.CONFIG and run_dir.is_run(file.parent):
        name, values = STORED_RUN, _of_a_run(file.parent, arguments)
    else:
        name, values = f"{file.stem}_as_read", _of_a_user(file, command)
    ConfigStore.instance().store(name, OmegaConf.create(values))
    return name


def _of_a_run(path: Path, arguments: Sequence[str]) -> dict[str, Any]:
    config = run_dir.read_config(path)
    for note in check_stored_code(config, [each.partition("=")[0] for each in arguments]):
        print(f"Note: {note}")
    values = to_plain(config)
    for group, key in (("network", "custom"), ("agent", "custom_loss")):
        if values[group][key] is None:
            del values[group][key]
    if {"-m", "--multirun", "hydra.mode=MULTIRUN"}.intersection(arguments):
        values["run_dir"] = "auto"  # each job needs its own
    choices = {"recipe": config.recipe, "preprocess": config.preprocess.name}
    chosen = [{f"override {group}": name} for group, name in choices.items()]
    return {"defaults": ["train", *chosen, "_self_"], **values}


def _of_a_user(file: Path, command: str) -> dict[str, Any]:
    loaded = OmegaConf.load(cast(Any, io.BytesIO(file.read_bytes())))  # YAML finds the encoding
    if not isinstance(loaded, DictConfig):
        raise UserError(f"{file} is a list. Write settings, as in `game: Pong`.")
    values = _nested(cast(dict[str, Any], OmegaConf.to_container(loaded)), file)
    if not isinstance(defaults := values.setdefault("defaults", [command]), list):
        raise UserError(f"{file}: begin the file with `defaults: [{command}, _self_]`.")
    if command in defaults:
        if "_self_" in defaults[: defaults.index(command)]:  # the built-in values would win
            defaults.remove("_self_")
        for group in _GROUPS:
            if _is_choice(group, values.get(group)) and f"override {group}" not in str(defaults):
                defaults.append({f"override {group}": values.pop(group)})
        preset = dict(dotted_items(values)).get("preprocess.name")  # as a run's config.yaml has it
        if _is_choice("preprocess", preset) and "override preprocess" not in str(defaults):
            defaults.append({"override preprocess": preset})
    if "_self_" not in defaults:
        defaults.append("_self_")
    return values


def _is_choice(group: str, value: object) -> bool:
    """As `recipe: quick` is, which is written just as it is typed."""
    return isinstance(value, str) and (files("dqn.conf") / group / f"{value}.yaml").is_file()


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
