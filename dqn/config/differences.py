"""Which settings make one run differ from another. Training, sweeps and reports all ask here."""

from collections.abc import Mapping
from typing import Any

from dqn.config.settings import TARGET

# These say how far a run goes, where it runs and how it is watched, not which experiment it is.
_RESULT_INDEPENDENT = (
    *("steps", "run_dir", "device", "learner", "threads", "env.workers", "replay.on_host"),
    *("eval", "checkpoint", "log"),
)

# Settings that do something only while another has one of these values.
NEEDS: dict[str, tuple[Any, ...]] = {
    "agent.loss": ("network.head", "scalar"),
    "network.atoms": ("network.head", "c51"),
    "network.value_range": ("network.head", "c51"),
    "network.quantiles": ("network.head", "qrdqn"),
    "network.iqn_samples": ("network.head", "iqn"),
    "network.iqn_cosines": ("network.head", "iqn"),
    "network.noise_scale": ("network.noisy", True),
    "network.padding": ("network.trunk", "nature", "mnih2013", "data_efficient"),
    "agent.munchausen_temperature": ("agent.munchausen", True),
    "agent.munchausen_scale": ("agent.munchausen", True),
    "agent.munchausen_floor": ("agent.munchausen", True),
    "agent.munchausen_online": ("agent.munchausen", True),
    "network.shared_hidden": ("network.dueling", True),
    "optimizer.weight_decay": ("optimizer.name", "adamw"),
    "replay.alpha": ("replay.prioritized", True),
    "replay.initial_beta": ("replay.prioritized", True),
    "replay.final_beta": ("replay.prioritized", True),
    "replay.beta_steps": ("replay.prioritized", True),
}
_OF_TRUNK = "trunk channels padding standardize_pixels"
_OF_HEAD = "hidden_units init dueling shared_hidden layer_norm output_bias"
# Settings that do nothing while another has this value. A sweep may well cross them, so they pass.
IDLE_WITH: dict[tuple[str, Any], str] = {
    ("preprocess.flatten", True): "network.channels network.padding",
    ("preprocess.frame_skip", 1): "preprocess.skip_action preprocess.pool",
    ("optimizer.final_lr", None): "optimizer.decay_steps",
    ("network.custom", None): "network.custom_part",
    ("eval.episodes", 0): "eval.every_steps log.clip_seconds",
}


def is_result_independent(key: str) -> bool:
    return key in _RESULT_INDEPENDENT or key.split(".")[0] in _RESULT_INDEPENDENT


def replaced_keys(values: Mapping[str, Any]) -> dict[str, str]:
    """Of a run's settings by dotted key: each that another replaces, with that other."""
    replaced: dict[str, str] = {}
    if values.get(f"network.custom.{TARGET}"):
        names = _OF_TRUNK.split() + _OF_HEAD.split() * (values["network.custom_part"] == "whole")
        replaced |= {f"network.{name}": "network.custom" for name in names}
    if values.get(f"agent.custom_loss.{TARGET}"):
        replaced["agent.loss"] = "agent.custom_loss"
    if values["agent.target_tau"] is not None:
        replaced["agent.target_sync_every_steps"] = "agent.target_tau"
    return replaced


def ignored_keys(values: Mapping[str, Any]) -> set[str]:
    """Of a run's settings by dotted key, those that the others leave without effect."""
    keys = {key for key, (switch, *wanted) in NEEDS.items() if values[switch] not in wanted}
    keys |= replaced_keys(values).keys()
    for (switch, value), idle in IDLE_WITH.items():
        if (switch, value) in values.items():
            keys |= set(idle.split())
    if values["exploration.initial_epsilon"] == values["exploration.final_epsilon"]:
        keys |= {f"exploration.{key}" for key in ("decay_steps", "decay_after_warmup", "schedule")}
    if values["replay.initial_beta"] == values["replay.final_beta"]:
        keys.add("replay.beta_steps")
    return keys
