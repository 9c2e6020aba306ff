"""Refuses, or points out, the combinations of settings that make no sense."""

from collections.abc import Collection

from dqn.config.differences import ignored_settings
from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted
from dqn.errors import UserError


def notes_on_ignored(config: TrainConfig, overrides: Collection[str]) -> list[str]:
    """For those of these keys that are accepted, but will not change this run."""
    ignored = ignored_settings(dotted(config))
    return [each.note for each in ignored if each.note and each.key in overrides]


def check_combinations(config: TrainConfig, overrides: Collection[str]) -> None:
    """Refuses settings that conflict, and an override for an extension that is off or replaced."""
    for each in ignored_settings(dotted(config)):
        if each.error and each.key in overrides:
            raise UserError(each.error)
    if reason := _conflict(config):
        raise UserError(reason)


def _conflict_over_rollouts(config: TrainConfig) -> str | None:
    agent, head = config.agent, config.network.head
    if agent.has_target:
        return None
    no_target = "needs a target network, and rollouts have none"
    reasons = {
        "agent.double=true": agent.double and no_target,
        "agent.munchausen=true": agent.munchausen and no_target,
        f"agent.target_tau={agent.target_tau}": agent.target_tau is not None and no_target,
        f"agent.n_step={agent.n_step}": agent.n_step > 1
        and "sums rewards, and over rollouts agent.q_lambda does that",
        f"network.head={head}": head != "scalar"
        and "learns a distribution, and a rollout's returns are single numbers",
        "offline.source": config.offline.source and "has no new steps to make a rollout of",
        "replay.prioritized=true": config.replay.prioritized
        and "chooses among transitions, and each epoch takes the whole rollout",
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
            "agent.munchausen=true averages over the next actions, so agent.double=true has none "
            "to choose. Set one of them to false."
        )
    if agent.munchausen and network.head == "c51":
        return (
            "agent.munchausen=true shifts each next action's return by a different amount, which "
            "network.head=c51's fixed atoms cannot hold. Use network.head=qrdqn or iqn."
        )
    if network.is_wholly_custom and network.head == "iqn":
        return (
            "network.head=iqn works on features, and network.custom gives Q-values. Have it return "
            "features [B, N], and add network.custom_part=trunk."
        )
    if network.custom is None and (network.trunk == "grid") != (config.preprocess.source == "grid"):
        return "network.trunk=grid and preprocess=grid go together. Give just preprocess=grid."
    if (
        not network.noisy
        and config.exploration.initial_epsilon == config.exploration.final_epsilon == 0
    ):
        return (
            "With network.noisy=false and an epsilon of 0, nothing would explore. Add, say, "
            "exploration.initial_epsilon=1 exploration.final_epsilon=0.01 "
            "exploration.decay_steps=62500."
        )
    if network.spectral_norm and network.trunk != "impala" and not network.custom:
        return (
            f"network.spectral_norm=true applies to residual blocks, and network.trunk="
            f"{network.trunk} has none. Use network.trunk=impala, or network.spectral_norm=false."
        )
    if config.preprocess.flatten and network.trunk != "nature":
        return (
            f"network.trunk={network.trunk} convolves frames, and preprocess.flatten=true leaves "
            "none. Use network.trunk=nature, which is a dense layer for vectors."
        )
    return None
