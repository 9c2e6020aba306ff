"""The Hydra callback that `conf/train.yaml` names."""

from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, open_dict

_PLUGIN = "hydra_plugins.dqn_sweeper.DqnSweeper"
_SUPPORTED = "BasicSweeper OptunaSweeper BasicLauncher JoblibLauncher LocalLauncher SlurmLauncher"


class UseOurSweeper(Callback):
    """Selects dqn's sweeper plugin, which takes the settings of the sweeper that was chosen.

    Any other launcher or sweeper is left to Hydra, which runs `dqn.train` once for each job.
    """

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        sweeper = config.hydra.sweeper
        kinds = [each["_target_"].rpartition(".")[2] for each in (sweeper, config.hydra.launcher)]
        if set(kinds) <= set(_SUPPORTED.split()):
            with open_dict(sweeper):
                sweeper.update(_target_=_PLUGIN, _recursive_=False, chosen=kinds[0])
