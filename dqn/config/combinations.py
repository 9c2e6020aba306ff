"""Refuses, or points out, the combinations of settings that make no sense."""

from collections.abc import Collection

from dqn.config.differences import ignored_settings
from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted
from dqn.errors import UserError


def check_combinations(
    config: TrainConfig, changed: Collection[str], typed: Collection[str]
) -> list[str]:
    """Refuses settings that conflict, and a change to a feature that is off or replaced.

    Returns notes on the `typed` keys that are accepted, but will not change this run.
    """
    ignored = list(ignored_settings(dotted(config)))
    errors = (each.error for each in ignored if each.error and each.key in changed)
    if reason := next(errors, None) or _conflict(config):
        raise UserError(reason)
    return [each.note for each in ignored if each.note and each.key in typed]


def _conflict_over_rollouts(config: TrainConfig) -> str | None:
    agent, head = config.agent, config.network.head
    if agent.has_target:
        return None
    no_target = "needs a target network, which learning from rollouts does not use"
    reasons = {
        "agent.double=true": agent.double and no_target,
        "agent.munchausen=true": agent.munchausen and no_target,
        f"agent.target_tau={agent.target_tau}": agent.target_tau is not None and no_target,
        f"agent.n_step={agent.n_step}": agent.n_step > 1
        and "is for replay. With rollouts, agent.q_lambda gives multi-step returns",
        f"network.head={head}": head != "scalar"
        and "learns a distribution, but a rollout's returns are single numbers",
        "offline.source": config.offline.source and "takes no new steps, so it has no rollouts",
        "replay.prioritized=true": config.replay.prioritized
        and "samples transitions, but each epoch uses the whole rollout",
    }
    for setting, reason in reasons.items():
        if reason:
            return (
                f"{setting} {reason}. Switch it off, or learn from replay with "
                "agent.rollout_steps=null."
            )
    return None


def _conflict(config: TrainConfig) -> str | None:
    network, agent, optimizer = config.network, config.agent, config.optimizer
    # With different decays, v - m**2 is no variance: it goes negative, and the steps explode.
    if optimizer.name == "rmsprop" and optimizer.gradient_decay != optimizer.square_decay:
        return (
            f"optimizer.name=rmsprop needs optimizer.gradient_decay={optimizer.gradient_decay} "
            f"and optimizer.square_decay={optimizer.square_decay} to be equal. "
            "The paper has 0.95 for both, with optimizer.eps=9.765625e-6."
        )
    if "lr" in (optimizer.custom or {}):
        return "optimizer.custom.lr: give the learning rate as optimizer.lr, which is passed on."
    if reason := _conflict_over_rollouts(config):
        return reason
    if agent.munchausen and agent.double:
        return (
            "agent.munchausen=true averages over the next actions, so there is none to choose "
            "for agent.double=true. Set one of them to false."
        )
    if agent.munchausen and network.head == "c51":
        return (
            "agent.munchausen=true shifts each next action's return by a different amount, which "
            "network.head=c51's fixed atoms cannot hold. Use network.head=qrdqn or iqn."
        )
    if network.is_wholly_custom and network.head == "iqn":
        return (
            "network.head=iqn needs features, but network.custom gives Q-values. Make it return "
            "features [B, N], and add network.custom_part=trunk."
        )
    if network.custom is None and (network.trunk == "grid") != (config.preprocess.source == "grid"):
        return "network.trunk=grid and preprocess=grid go together. Give only preprocess=grid."
    if (
        not network.noisy
        and config.exploration.initial_epsilon == config.exploration.final_epsilon == 0
    ):
        return (
            "With network.noisy=false and an epsilon of 0, nothing would explore. For example, "
            "add exploration.initial_epsilon=1 exploration.final_epsilon=0.01 "
            "exploration.decay_steps=62500."
        )
    if network.spectral_norm and network.trunk != "impala" and not network.custom:
        return (
            f"network.spectral_norm=true applies to residual blocks, and network.trunk="
            f"{network.trunk} has none. Use network.trunk=impala, or network.spectral_norm=false."
        )
    if config.preprocess.flatten and network.trunk != "nature":
        return (
            f"network.trunk={network.trunk} convolves frames, but preprocess.flatten=true gives "
            "vectors. Use network.trunk=nature, which becomes a dense layer for vectors."
        )
    return None
