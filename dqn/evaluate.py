"""`python -m dqn.evaluate checkpoint=FILE_OR_RUN episodes=30 out=scores.json`"""

from dataclasses import replace

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import plain_errors, read_settings, run_command, typed_keys
from dqn.config.settings import EvaluateConfig

_PROTOCOL_KEYS = {"epsilon", "env.sticky", "env.noop_max", "env.max_episode_frames"}


@hydra.main(config_path="pkg://dqn.conf", config_name="evaluate", version_base="1.3")
@plain_errors(EvaluateConfig)
def main(composed: DictConfig) -> None:
    example = "python -m dqn.evaluate checkpoint=runs/pong-quick-seed0"
    config = read_settings(EvaluateConfig, composed, example)
    if departs := typed_keys(HydraConfig.get().overrides.task) & _PROTOCOL_KEYS:
        name = f"{config.protocol}, but for {' and '.join(sorted(departs))}"
        config = replace(config, protocol=name)
    # Importing torch takes seconds, which `--help` and a refused setting need not wait for.
    from dqn.evaluation.command import score_checkpoint

    score_checkpoint(config)


if __name__ == "__main__":
    run_command(main, EvaluateConfig, "evaluate")
