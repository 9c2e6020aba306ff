"""The callback that `conf/train.yaml` names, as users' copies of that file do."""

from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, open_dict


class SweepStart(Callback):
    """Selects dqn's sweeper plugin, which takes the settings of the sweeper that was chosen."""

    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        sweeper = config.hydra.sweeper
        with open_dict(sweeper):
            sweeper.chosen = sweeper["_target_"].rpartition(".")[2]
            sweeper.update(_target_="hydra_plugins.dqn_sweeper.DqnSweeper", _recursive_=False)
