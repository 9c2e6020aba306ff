"""Which settings make one run differ from another. Training, sweeps and reports all ask here.

- An *override* is a setting that the user gave, in place of the recipe's value.
- A *result-independent* setting does not say which experiment a run is, whatever the others are.
- An *ignored* setting is one that the run's other settings leave without effect.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import as_override, dotted

Values = Mapping[str, Any]  # a run's settings, by dotted key

# These say how far a run goes, where it runs and how it is watched.
_RESULT_INDEPENDENT = (
    *("steps", "run_dir", "device", "learner", "threads", "env.workers", "replay.on_host"),
    *("eval", "checkpoint", "log"),
)

# Each key is ignored unless the switch, which comes first, has one of the values after it.
_IGNORED_UNLESS: dict[str, tuple[Any, ...]] = {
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
_OF_THE_SOURCE = (
    *("env.num_envs", "env.max_episode_frames", "env.terminal_on_life_loss"),
    *("replay.capacity", "replay.warmup_steps"),
)
_OF_TRUNK = "trunk channels padding standardize_pixels"
_OF_HEAD = "hidden_units init dueling shared_hidden layer_norm output_bias"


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
    for key, (switch, *wanted) in _IGNORED_UNLESS.items():
        if values[switch] not in wanted:
            yield Ignored(
                key,
                error=f"{as_override(key, values[key])} would do nothing with "
                f"{as_override(switch, values[switch])}. Leave it out, or add "
                f"{as_override(switch, wanted[0])}.",
            )
    if values["agent.rollout_steps"] is None:
        for key in ("agent.epochs", "agent.q_lambda"):
            yield Ignored(
                key,
                error=f"{as_override(key, values[key])} works on the consecutive steps of a "
                "rollout, and replay draws single ones. Leave it out, or add "
                "agent.rollout_steps=32.",
            )
    for key, other in _replacements(values).items():
        yield Ignored(key, error=f"{key} would do nothing: {other} replaces it. Leave it out.")
    # The rest are no errors, since a sweep may well cross them with the setting that they need.
    for (switch, value), keys in _IGNORED_WITH.items():
        if (switch, value) in values.items():
            cause = as_override(switch, value)
            for key in keys.split():
                yield Ignored(key, note=f"{key} does nothing in a run with {cause}.")
    for (start, end), keys in _IGNORED_IF_CONSTANT.items():
        if values[start] == values[end]:
            yield from map(Ignored, keys.split())


def _replacements(values: Values) -> dict[str, str]:
    """Each key that another setting replaces, with that other."""
    replaced: dict[str, str] = {}
    if values.get(f"network.custom.{TARGET}"):
        names = _OF_TRUNK.split() + _OF_HEAD.split() * (values["network.custom_part"] == "whole")
        replaced |= {f"network.{name}": "network.custom" for name in names}
    if values.get(f"agent.custom_loss.{TARGET}"):
        replaced["agent.loss"] = "agent.custom_loss"
    if values["agent.target_tau"] is not None:
        replaced["agent.target_sync_every_steps"] = "agent.target_tau"
    if values["agent.rollout_steps"] is not None:
        keys: Sequence[str] = (
            "agent.target_sync_every_steps",
            "agent.update_every_steps",
            "replay.capacity",
        )
        replaced |= dict.fromkeys(keys, "agent.rollout_steps")
    if values.get(f"optimizer.custom.{TARGET}"):
        names = ["name", "eps", "gradient_decay", "square_decay", "weight_decay"]
        replaced |= {f"optimizer.{name}": "optimizer.custom" for name in names}
    if values["offline.source"] is not None:
        keys = (*_OF_THE_SOURCE, *(key for key in values if key.startswith("exploration.")))
        replaced |= dict.fromkeys(keys, "offline.source")
    return replaced
