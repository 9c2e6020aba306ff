"""`python -m dqn.evaluate checkpoint=FILE_OR_RUN episodes=30 out=scores.json`"""

from dataclasses import replace

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.common import read_settings, run_command, typed_keys
from dqn.config.settings import EvaluateConfig
from dqn.system.garbage import collector_paused

_PROTOCOL_KEYS = {"epsilon", "env.sticky", "env.noop_max", "env.max_episode_frames"}


def _evaluate(composed: DictConfig) -> None:
    example = "python -m dqn.evaluate checkpoint=runs/pong-quick-seed0"
    config = read_settings(EvaluateConfig, composed, example)
    if departs := typed_keys(HydraConfig.get().overrides.task) & _PROTOCOL_KEYS:
        name = f"{config.protocol}, but for {' and '.join(sorted(departs))}"
        config = replace(config, protocol=name)
    with collector_paused():  # only now, so that `--help` and errors do not wait for torch
        from dqn.evaluation.command import score_checkpoint
    score_checkpoint(config)


def main() -> None:
    run_command("evaluate", EvaluateConfig, _evaluate)


if __name__ == "__main__":
    main()
