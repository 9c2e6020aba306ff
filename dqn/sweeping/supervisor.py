"""The callback that `conf/train.yaml` names, as users' copies of that file do."""

from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, open_dict

_PLUGIN = "hydra_plugins.dqn_sweeper.DqnSweeper"
_SERVED = "BasicSweeper OptunaSweeper BasicLauncher JoblibLauncher LocalLauncher SlurmLauncher"


class SweepStart(Callback):
    """Selects dqn's sweeper plugin, which takes the settings of the sweeper that was chosen.

    Any other launcher or sweeper is left to Hydra, which calls `dqn.train.main` for each job.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        sweeper = config.hydra.sweeper
        kinds = [each["_target_"].rpartition(".")[2] for each in (sweeper, config.hydra.launcher)]
        if set(kinds) <= set(_SERVED.split()):
            with open_dict(sweeper):
                sweeper.update(_target_=_PLUGIN, _recursive_=False, chosen=kinds[0])
