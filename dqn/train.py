"""`python -m dqn.train game=Pong`"""

import hydra
from omegaconf import DictConfig

from dqn.cli import run_command, training_request


@hydra.main(config_path="pkg://dqn.conf", config_name="train", version_base="1.3")
def main(composed: DictConfig) -> None:
    request = training_request(composed)
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.training.launch import train

    train(request)


if __name__ == "__main__":
    run_command(main)
