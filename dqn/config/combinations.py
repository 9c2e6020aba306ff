"""Refuses, or points out, the combinations of settings that make no sense."""

from collections.abc import Collection

from dqn.config.differences import IDLE_WITH, NEEDS, replaced_keys
from dqn.config.settings import TrainConfig
from dqn.config.validation import as_override, dotted
from dqn.errors import UserError


def idle_settings(config: TrainConfig, typed: Collection[str]) -> list[str]:
    """A note for each of the `typed` keys that will not change this run."""
    values = dotted(config)
    return [
        f"{key} does nothing in a run with {as_override(switch, value)}."
        for (switch, value), keys in IDLE_WITH.items()
        for key in keys.split()
        if key in typed and (switch, value) in values.items()
    ]


def check_parts(config: TrainConfig, departures: Collection[str]) -> None:
    """`departures` are the keys in which it differs from its recipe."""
    values = dotted(config)
    for key, (switch, *wanted) in NEEDS.items():
        if key in departures and values[switch] not in wanted:
            raise UserError(
                f"{as_override(key, values[key])} would do nothing with "
                f"{as_override(switch, values[switch])}. Leave it out, or add "
                f"{as_override(switch, wanted[0])}."
            )
    for key, own in replaced_keys(values).items():
        if key in departures:
            raise UserError(f"{key} would do nothing: {own} replaces it. Leave it out.")
    if reason := _conflict(config):
        raise UserError(reason)


def _conflict(config: TrainConfig) -> str | None:
    network, agent = config.network, config.agent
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
            f"network.trunk={network.trunk} convolves pictures, and preprocess.flatten=true leaves "
            "none. Use network.trunk=nature, which is a dense layer for vectors."
        )
    return None
