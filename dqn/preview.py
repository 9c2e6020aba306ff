"""`python -m dqn.preview game=Pong out=presets.png`"""

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command, typed_keys
from dqn.cli.preview_sheet import draw_presets
from dqn.config.settings import PreviewConfig


@hydra.main(config_path="pkg://dqn.conf", config_name="preview", version_base="1.3")
@plain_errors(PreviewConfig)
def main(composed: DictConfig) -> None:
    config = read_settings(PreviewConfig, composed, "python -m dqn.preview game=Pong")
    draw_presets(config, typed_keys(HydraConfig.get().overrides.task))


if __name__ == "__main__":
    run_command(main, PreviewConfig, "preview")
