"""`python -m dqn.evaluate checkpoint=FILE_OR_RUN episodes=30 out=scores.json`"""

import hydra
from omegaconf import DictConfig

from dqn.cli import read_settings, run_command
from dqn.config import EvaluateConfig


@hydra.main(config_path="pkg://dqn.conf", config_name="evaluate", version_base="1.3")
def main(composed: DictConfig) -> None:
    example = "python -m dqn.evaluate checkpoint=runs/pong-quick-seed0"
    config = read_settings(EvaluateConfig, composed, example)
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.scorecard import score_checkpoint

    score_checkpoint(config)


if __name__ == "__main__":
    run_command(main)
