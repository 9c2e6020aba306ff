"""`python -m dqn.convert source=model.zip game=Pong out=pong.safetensors`"""

import hydra
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command
from dqn.config.settings import ConvertConfig


@hydra.main(config_path="pkg://dqn.conf", config_name="convert", version_base="1.3")
@plain_errors(ConvertConfig)
def main(composed: DictConfig) -> None:
    example = "python -m dqn.convert source=model.zip game=Pong out=pong.safetensors"
    config = read_settings(ConvertConfig, composed, example)
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.conversion.command import convert

    convert(config)


if __name__ == "__main__":
    run_command(main, ConvertConfig, "convert")
