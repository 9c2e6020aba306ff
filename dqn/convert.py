"""`python -m dqn.convert source=model.zip game=Pong out=pong.safetensors`"""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import read_settings, run_command
from dqn.config.settings import ConvertConfig, PreprocessConfig
from dqn.errors import UserError
from dqn.preprocessing import presets
from dqn.system.garbage import collector_paused


def _convert(composed: DictConfig) -> None:
    example = "python -m dqn.convert source=model.zip game=Pong out=pong.safetensors"
    if name := HydraConfig.get().runtime.choices.get("preprocess"):
        if read_settings(PreprocessConfig, composed.preprocess) != presets.load(name):
            raise UserError(
                f"preprocess={name}: dqn.convert cannot change a preset's settings. Leave out "
                "preprocess.KEY=VALUE. If the frames differ from the preset's, use size= or color=."
            )
        composed.preprocess = name
    config = read_settings(ConvertConfig, composed, example)
    with collector_paused():  # only now, so that `--help` and errors do not wait for torch
        from dqn.conversion.command import convert
    convert(config)


def main() -> None:
    run_command("convert", ConvertConfig, _convert)


if __name__ == "__main__":
    main()
