"""`python -m dqn.report runs=runs out=report`"""

from omegaconf import DictConfig

from dqn.cli.common import read_settings, run_command
from dqn.reporting.settings import ReportConfig


def _report(composed: DictConfig) -> None:
    config = read_settings(ReportConfig, composed, "python -m dqn.report runs=runs")
    # Only now, since matplotlib reads MPLBACKEND as it is imported.
    from dqn.reporting.build import build_report

    build_report(config)


def main() -> None:
    run_command("report", ReportConfig, _report)


if __name__ == "__main__":
    main()
