"""Gives Hydra's plugins the defaults of `conf/plugins.yaml`.

A defaults list cannot depend on the launcher chosen, and a file cannot take a plugin's own name.
"""

from contextlib import suppress
from importlib.resources import files

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigLoadError
from omegaconf import OmegaConf


def set_plugin_defaults() -> None:
    Plugins.instance()  # finds them, and they store their own
    store = ConfigStore.instance()
    changes = OmegaConf.create((files("dqn.conf") / "plugins.yaml").read_text(encoding="utf-8"))
    for path in map(str, changes):
        group, _, name = path.rpartition("/")
        with suppress(ConfigLoadError):  # an extra that is not installed
            node = OmegaConf.merge(store.load(f"{path}.yaml").node, OmegaConf.select(changes, path))
            store.store(name, node, group)
