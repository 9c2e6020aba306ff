"""`python -m dqn.report runs=runs out=report`"""

import hydra
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command
from dqn.reporting.settings import ReportConfig


@hydra.main(config_path="pkg://dqn.conf", config_name="report", version_base="1.3")
@plain_errors(ReportConfig)
def main(composed: DictConfig) -> None:
    config = read_settings(ReportConfig, composed, "python -m dqn.report runs=runs")
    # Only now, since matplotlib reads MPLBACKEND as it is imported.
    from dqn.reporting.build import build_report

    build_report(config)


if __name__ == "__main__":
    run_command(main, ReportConfig, "report")
