"""`python -m dqn.train game=Pong`"""

import sys

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from dqn.cli.common import run_command
from dqn.cli.compose import training_request
from dqn.config.settings import TrainConfig
from dqn.sweeping.game_sets import expand_game_sets
from dqn.sweeping.job import run_job
from dqn.sweeping.plugins import set_plugin_defaults
from dqn.sweeping.supervisor import supervise


@hydra.main(config_path="pkg://dqn.conf", config_name="train", version_base="1.3")
def main(composed: DictConfig) -> float | None:
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        return run_job(composed)
    request = training_request(composed, HydraConfig.get())
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.api.trainer import train_as_command

    train_as_command(request)
    return None


def _command() -> None:
    sys.argv = expand_game_sets(sys.argv)
    set_plugin_defaults()
    supervise(main)


if __name__ == "__main__":
    run_command(_command, TrainConfig, "train")
