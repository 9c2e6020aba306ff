"""`python -m dqn.train game=Pong`"""

import sys

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import exiting_on_mistakes, run_command
from dqn.cli.compose import training_request
from dqn.config.settings import TrainConfig
from dqn.storage.run_dir import final_score
from dqn.sweeping.game_sets import expand_game_sets
from dqn.system.garbage import collector_paused


def _train(composed: DictConfig) -> float | None:
    """One run, and its score for a sweeper. With `-m`, `dqn.sweeping` usually runs instead."""
    request = training_request(composed, HydraConfig.get())
    with collector_paused():  # only now, so that `--help` and errors do not wait for torch
        from dqn.api.trainer import train_as_command
    return final_score(train_as_command(request))


def main() -> None:
    with exiting_on_mistakes(TrainConfig):
        sys.argv = expand_game_sets(sys.argv)
    run_command("train", TrainConfig, _train)


if __name__ == "__main__":
    main()
