"""`python -m dqn.check`"""

from omegaconf import DictConfig

from dqn.cli.common import read_settings, run_command
from dqn.config.settings import CheckConfig
from dqn.system.garbage import collector_paused


def _check(composed: DictConfig) -> None:
    config = read_settings(CheckConfig, composed, "python -m dqn.check")
    with collector_paused():  # only now, so that `--help` and errors do not wait for torch
        from dqn.checking.command import check_machine
    check_machine(config)


def main() -> None:
    run_command("check", CheckConfig, _check)


if __name__ == "__main__":
    main()
