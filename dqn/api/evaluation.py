"""`dqn.evaluate_policy`"""

import copy
import sys
from typing import Any

from dqn.cli.common import raising_user_errors, read_settings
from dqn.config.hydra_calls import as_arguments, compose, own_hydra
from dqn.config.settings import EvaluateConfig
from dqn.errors import UserError
from dqn.evaluation import rollouts, scoring
from dqn.policies.policy import Policy
from dqn.system import devices
from dqn.system.torch_state import switches_restored


def evaluate_policy(
    policy: Policy,
    episodes: int = 30,
    protocol: str = "stored",
    *,
    seed: int = 0,
    epsilon: float | None = None,
) -> dict[str, Any]:
    """What `python -m dqn.evaluate` gives, with the fields of its JSON file."""
    if not isinstance(policy, Policy):
        raise UserError(f"{policy!r} is not a policy. Give run.policy(), or dqn.load_policy(path).")
    settings = {"episodes": episodes, "protocol": protocol, "seed": seed, "epsilon": epsilon}
    typed = as_arguments({key: value for key, value in settings.items() if value is not None})
    with raising_user_errors(EvaluateConfig), own_hydra():
        config = read_settings(EvaluateConfig, compose("evaluate", ["checkpoint=.", *typed])[0])
    policy, game = copy.copy(policy), policy.info.game
    module, _, _ = game.rpartition(":")
    if module and module not in sys.modules:
        raise UserError(f"A policy file may not import {game} by itself. Import it first.")
    policy.check_game(game)
    scoring.set_protocol(policy, config, is_alone=True)
    with switches_restored():
        devices.configure_torch(policy.device, devices.auto_threads())
        result = scoring.score(rollouts.on_learner(policy, config.learner), config)
    return result | {"protocol_name": protocol + ", but for epsilon" * (epsilon is not None)}
