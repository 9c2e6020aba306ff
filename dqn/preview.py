"""`python -m dqn.preview game=Pong out=presets.png`"""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import read_settings, run_command, typed_keys
from dqn.config.settings import PreviewConfig


def _preview(composed: DictConfig) -> None:
    config = read_settings(PreviewConfig, composed, "python -m dqn.preview game=Pong")
    from dqn.cli.preview_sheet import draw_presets  # only now, so that `--help` is quick

    draw_presets(config, typed_keys(HydraConfig.get().overrides.task))


def main() -> None:
    run_command("preview", PreviewConfig, _preview)


if __name__ == "__main__":
    main()
