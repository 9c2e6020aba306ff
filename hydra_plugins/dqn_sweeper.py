"""dqn's sweeper. Hydra accepts a plugin only from the namespace `hydra_plugins`."""

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class DqnSweeper(Sweeper):
    def __init__(self, **_settings: object) -> None:
        """They are read from the config, once dqn's defaults are in it."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self._master, self._loader = config, hydra_context.config_loader

    def sweep(self, arguments: list[str]) -> None:
        from dqn.sweeping.sweep import run_sweep  # every Hydra application imports this module

        run_sweep(self._master, self._loader)
