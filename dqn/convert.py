"""`python -m dqn.convert source=model.zip game=Pong out=pong.safetensors`"""

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command
from dqn.config.settings import ConvertConfig, PreprocessConfig
from dqn.errors import UserError
from dqn.preprocessing import presets


@hydra.main(config_path="pkg://dqn.conf", config_name="convert", version_base="1.3")
@plain_errors(ConvertConfig)
def main(composed: DictConfig) -> None:
    example = "python -m dqn.convert source=model.zip game=Pong out=pong.safetensors"
    if name := HydraConfig.get().runtime.choices.get("preprocess"):
        if read_settings(PreprocessConfig, composed.preprocess, example) != presets.load(name):
            raise UserError(
                f"preprocess={name}: dqn.convert takes a preset as it is. Leave out the "
                "preprocess.KEY settings; size= and color= say how the frames differ from it."
            )
        composed.preprocess = name
    config = read_settings(ConvertConfig, composed, example)
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.conversion.command import convert

    convert(config)


if __name__ == "__main__":
    run_command(main, ConvertConfig, "convert")
