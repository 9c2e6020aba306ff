"""`python -m dqn.check`"""

import hydra
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command
from dqn.config.settings import CheckConfig


@hydra.main(config_path="pkg://dqn.conf", config_name="check", version_base="1.3")
@plain_errors(CheckConfig)
def main(composed: DictConfig) -> None:
    config = read_settings(CheckConfig, composed, "python -m dqn.check")
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.checking.command import check_machine

    check_machine(config)


if __name__ == "__main__":
    run_command(main, CheckConfig, "check")
