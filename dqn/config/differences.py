"""Which settings make one run differ from another. Training, sweeps and reports all ask here.

- An *override* is a setting that the user gave, in place of the recipe's value.
- A *result-independent* setting does not say which experiment a run is, whatever the others are.
- An *ignored* setting is one that the run's other settings leave without effect.
"""

import fnmatch
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import as_override, dotted, keys_of

Values = Mapping[str, Any]  # a run's settings, by dotted key

# These say how far a run goes, where it runs and how it is watched.
_RESULT_INDEPENDENT = (
    *("steps", "run_dir", "device", "learner", "threads", "env.workers", "replay.on_host"),
    *("eval", "checkpoint", "log"),
)

# The keys that are ignored unless the switch has one of the values after it.
_IGNORED_UNLESS: dict[tuple[Any, ...], str] = {
    ("network.head", "scalar"): "agent.loss",
    ("network.head", "c51"): "network.atoms network.value_range",
    ("network.head", "qrdqn"): "network.quantiles",
    ("network.head", "iqn"): "network.iqn_samples network.iqn_cosines",
    ("network.noisy", True): "network.noise_scale",
    ("network.trunk", "nature", "mnih2013", "data_efficient"): "network.padding",
    ("network.dueling", True): "network.shared_hidden",
    ("agent.munchausen", True): "agent.munchausen_*",
    ("optimizer.name", "adamw"): "optimizer.weight_decay",
    ("replay.prioritized", True): "replay.alpha replay.*_beta replay.beta_steps",
}
# The keys that are ignored while the switch has this value.
_IGNORED_WITH: dict[tuple[str, Any], str] = {
    ("preprocess.flatten", True): "network.channels network.padding",
    ("preprocess.frame_skip", 1): "preprocess.skip_action preprocess.pool",
    ("optimizer.final_lr", None): "optimizer.decay_steps",
    ("network.custom", None): "network.custom_part",
    ("eval.episodes", 0): "eval.every_steps log.clip_seconds",
}
# The keys of a schedule, which are ignored while its two ends are equal.
_IGNORED_IF_CONSTANT = {
    ("exploration.initial_epsilon", "exploration.final_epsilon"): (
        "exploration.decay_steps exploration.decay_after_warmup exploration.schedule"
    ),
    ("replay.initial_beta", "replay.final_beta"): "replay.beta_steps",
}
# The keys that are ignored once this setting, which replaces them, is given.
_REPLACED_BY = {
    "network.custom": "network.trunk network.channels network.padding network.standardize_pixels",
    "agent.custom_loss": "agent.loss",
    "agent.target_tau": "agent.target_sync_every_steps",
    "agent.rollout_steps": "agent.target_sync_every_steps agent.update_every_steps replay.capacity",
    "optimizer.custom": "optimizer.name optimizer.eps optimizer.*_decay",
    "offline.source": "env.num_envs env.max_episode_frames env.terminal_on_life_loss "
    "replay.capacity replay.warmup_steps exploration.*",
}
_OF_THE_HEAD = "hidden_units init dueling shared_hidden layer_norm output_bias"


class Ignored(NamedTuple):
    """An ignored setting, and the response if the user overrides it."""

    key: str
    error: str | None = None
    note: str | None = None


def overrides_of(config: TrainConfig, recipe: TrainConfig) -> set[str]:
    """The keys in which `config` differs from the bare `recipe`, a removed callback's included."""
    defaults = dotted(recipe)
    changed = {key for key, value in dotted(config).items() if value != defaults.get(key)}
    removed = recipe.callbacks.keys() - config.callbacks.keys()
    return changed | {f"callbacks.{name}.{TARGET}" for name in removed}


def is_result_independent(key: str) -> bool:
    return key in _RESULT_INDEPENDENT or key.split(".")[0] in _RESULT_INDEPENDENT


def ignored_keys(values: Values) -> set[str]:
    return {each.key for each in ignored_settings(values)}


def ignored_settings(values: Values) -> Iterator[Ignored]:
    """A key comes once for each reason to ignore it."""

    def typed(key: str) -> str:
        return as_override(key, values[key])

    for (switch, *wanted), patterns in _IGNORED_UNLESS.items():
        for key in keys_like(patterns) if values[switch] not in wanted else ():
            fix = f"Leave it out, or add {as_override(switch, wanted[0])}."
            yield Ignored(key, error=f"{typed(key)} would do nothing with {typed(switch)}. {fix}")
    for key in (
        keys_like("agent.epochs agent.q_lambda") if values["agent.rollout_steps"] is None else ()
    ):
        fix = "Leave it out, or add agent.rollout_steps=32."
        yield Ignored(key, error=f"{typed(key)} only applies to learning from rollouts. {fix}")
    for other, patterns in _REPLACED_BY.items():
        if other == "network.custom" and values["network.custom_part"] == "whole":
            patterns += "".join(f" network.{name}" for name in _OF_THE_HEAD.split())
        for key in (
            keys_like(patterns) if values.get(other) or values.get(f"{other}.{TARGET}") else ()
        ):
            yield Ignored(key, error=f"{key} would do nothing: {other} replaces it. Leave it out.")
    # The rest are not errors, since a sweep may well combine them with the setting that they need.
    for (switch, value), patterns in _IGNORED_WITH.items():
        for key in keys_like(patterns) if (switch, value) in values.items() else ():
            yield Ignored(key, note=f"{key} does nothing in a run with {typed(switch)}.")
    for (start, end), patterns in _IGNORED_IF_CONSTANT.items():
        if values[start] == values[end]:
            yield from map(Ignored, keys_like(patterns))


@cache
def keys_like(patterns: str) -> list[str]:
    """The settings that match any of these words, in which `*` stands for any text."""
    return [key for each in patterns.split() for key in fnmatch.filter(keys_of(TrainConfig), each)]
