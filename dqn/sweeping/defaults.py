"""Applies `conf/plugins.yaml` to a sweep's settings.

A defaults list cannot depend on the launcher chosen, and a file cannot take a plugin's own name.
"""

from importlib.resources import files
from typing import Any, cast

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dqn.cli.common import typed_keys
from dqn.config.validation import flatten
from dqn.sweeping.planning import as_typed


def apply_defaults(master: DictConfig, loader: ConfigLoader) -> None:
    """Only to the settings that were neither typed nor written in a config file."""
    ours = yaml.safe_load((files("dqn.conf") / "plugins.yaml").read_bytes())
    overrides = as_typed(master.hydra.overrides.hydra)
    name = master.hydra.job.config_name
    given, defaults = typed_keys(overrides), {}
    for entry in loader.compute_defaults_list(name, overrides, RunMode.MULTIRUN).defaults:
        path, prefix = str(entry.config_path), f"{entry.package}." if entry.package else ""
        source = next((each for each in loader.get_sources() if each.is_config(path)), None)
        content = OmegaConf.to_container(source.load_config(path).config) if source else {}
        values = flatten(cast(dict[str, Any], content))
        if path not in ours:
            given |= {prefix + key for key in values}
        for key, value in ours.get(path, {}).items():
            # A value that differs from the plugin's was given too, as through `hydra.searchpath`.
            if OmegaConf.select(master, prefix + key) == values[key]:
                defaults[prefix + key] = value
    for key in defaults.keys() - given:
        OmegaConf.update(master, key, defaults[key])
