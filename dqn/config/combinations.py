"""Refuses, or points out, the combinations of settings that make no sense."""

from collections.abc import Collection

from dqn.config.differences import IDLE_WITH, NEEDS, REPLACED_BY
from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import as_override, dotted
from dqn.errors import UserError


def idle_settings(config: TrainConfig, typed: Collection[str]) -> list[str]:
    """A note for each of the `typed` keys that will not change this run."""
    values = dotted(config)
    return [
        f"{key} does nothing in a run with {as_override(switch, value)}."
        for (switch, value), keys in IDLE_WITH.items()
        for key in keys.split()
        if key in typed and values[switch] == value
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
    for key, own in REPLACED_BY.items():
        if key in departures and f"{own}.{TARGET}" in values:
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
    if agent.custom_loss and network.head != "scalar":
        return (
            f"agent.custom_loss takes Q-values, and network.head={network.head} trains a "
            "distribution. Use network.head=scalar."
        )
    if network.custom and (network.noisy or network.head == "iqn"):
        part, fix = ("noisy=true", "noisy=false") if network.noisy else ("head=iqn", "head=qrdqn")
        return (
            f"network.{part} is made of layers that network.custom replaces. Use network.{fix}"
            + (", and an exploration schedule." if network.noisy else ".")
        )
    if (
        not network.noisy
        and config.exploration.initial_epsilon == config.exploration.final_epsilon == 0
    ):
        return (
            "With network.noisy=false and an epsilon of 0, nothing would explore. Add, say, "
            "exploration.initial_epsilon=1 exploration.final_epsilon=0.01 "
            "exploration.decay_steps=62500."
        )
    if network.spectral_norm and network.trunk != "impala":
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
