"""`dqn.evaluate_policy`"""

import copy
import sys
from typing import Any

import hydra

from dqn.api.overrides import as_arguments, plain_errors
from dqn.cli.common import read_settings
from dqn.cli.compose import own_hydra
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
    with plain_errors(EvaluateConfig), own_hydra():
        config = read_settings(
            EvaluateConfig, hydra.compose("evaluate", ["checkpoint=.", *typed]), ""
        )
    policy, game = copy.copy(policy), policy.info.game
    module, _, _ = game.rpartition(":")
    if module and module not in sys.modules:
        raise UserError(
            f"{game} comes from a module, which a file may not import. Import it first."
        )
    policy.check_game(game)
    scoring.set_protocol(policy, config, is_alone=True)
    with switches_restored():
        devices.configure_torch(policy.device, devices.auto_threads())
        result = scoring.score(rollouts.on_learner(policy, config.learner), config)
    return result | {"protocol_name": protocol + ", but for epsilon" * (epsilon is not None)}
