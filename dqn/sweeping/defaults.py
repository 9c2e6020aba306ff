"""Applies `conf/plugins.yaml` to a sweep's settings.

A defaults list cannot depend on the launcher chosen, and a file cannot take a plugin's own name.
"""

from importlib.resources import files
from typing import Any

import yaml
from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dqn.cli.common import typed_keys
from dqn.config.hydra_calls import values_in
from dqn.sweeping.planning import as_typed
from dqn.sweeping.resources import launcher_kind

_SLURM = "hydra/launcher/submitit_slurm"
# For each default, the options of sbatch that ask for the same thing. It refuses most such pairs.
_RIVALS = {
    "mem_gb": {"mem", "mem_per_cpu", "mem_per_gpu"},
    "cpus_per_task": {"cpus_per_task", "cpus_per_gpu"},
    "gpus_per_node": {"gpus_per_node", "gpus", "gpus_per_task", "gpus_per_socket", "gres"},
}


def apply_defaults(master: DictConfig, loader: ConfigLoader) -> None:
    """Only to the settings that were neither typed nor written in a config file."""
    ours = yaml.safe_load((files("dqn.conf") / "plugins.yaml").read_bytes())
    if launcher_kind(master.hydra.launcher) == "SlurmLauncher":
        _yield_to_rivals(ours[_SLURM], master.hydra.launcher)
    overrides = as_typed(master.hydra.overrides.hydra)
    name = master.hydra.job.config_name
    given, defaults = typed_keys(overrides), {}
    for entry in loader.compute_defaults_list(name, overrides, RunMode.MULTIRUN).defaults:
        path, prefix = str(entry.config_path), f"{entry.package}." if entry.package else ""
        values = values_in(path)
        if path not in ours:
            given |= {prefix + key for key in values}
        for key, value in ours.get(path, {}).items():
            # A value that differs from the plugin's was given too, as through `hydra.searchpath`.
            if OmegaConf.select(master, prefix + key) == values[key]:
                defaults[prefix + key] = value
    for key in defaults.keys() - given:
        OmegaConf.update(master, key, defaults[key])


def _yield_to_rivals(defaults: dict[str, Any], launcher: DictConfig) -> None:
    options = {**launcher, **launcher.additional_parameters}
    given = {str(key).replace("-", "_") for key, value in options.items() if value is not None}
    if "gpu" not in str(options["gres"]):  # it asks for something else, such as a disk
        given.discard("gres")
    for key, rivals in _RIVALS.items():
        if given & rivals:
            del defaults[key]
    if "cpus_per_gpu" in given and "gpus_per_node" in defaults:
        defaults["gpus_per_task"] = defaults.pop("gpus_per_node")  # as submitit asks
