"""`python -m dqn.train game=Pong`"""

import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, run_command
from dqn.cli.compose import training_request
from dqn.config.settings import TrainConfig
from dqn.sweeping.game_sets import expand_game_sets
from dqn.system.garbage import collector_paused


@hydra.main(config_path="pkg://dqn.conf", config_name="train", version_base="1.3")
@plain_errors(TrainConfig)
def main(composed: DictConfig) -> float | None:
    """One run, and its score for a sweeper. With `-m`, `dqn.sweeping` usually takes its place."""
    request = training_request(composed, HydraConfig.get())
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    with collector_paused():
        from dqn.api.trainer import train_as_command
        from dqn.storage.run_dir import final_score

    return final_score(train_as_command(request))


def _command() -> None:
    sys.argv = expand_game_sets(sys.argv)
    main()


if __name__ == "__main__":
    run_command(_command, TrainConfig, "train")
