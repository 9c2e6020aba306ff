"""The default name of a run's folder."""

import hashlib
import re
from pathlib import Path

from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted

# These say how far a run goes, where it runs and how it is watched, not which experiment it is.
_NEUTRAL_KEYS = (
    "steps",
    "run_dir",
    "device",
    "learner",
    "threads",
    "env.workers",
    "replay.on_host",
)
_NEUTRAL_GROUPS = ("eval", "checkpoint", "log")
_MAX_LENGTH = 120


def is_neutral(key: str) -> bool:
    return key in _NEUTRAL_KEYS or key.split(".")[0] in _NEUTRAL_GROUPS


def run_name(config: TrainConfig, recipe: TrainConfig) -> str:
    """Game, recipe, seed, preset, and each setting that departs from the bare `recipe`.

    For example `pong-nature-seed0-optimizer.lr_0.0001`. It can be pasted into a command unquoted.
    """
    parts = [re.sub("[:/]", "_", config.game.lower()), config.recipe, f"seed{config.seed}"]
    if config.preprocess.name != "standard":
        parts.append(config.preprocess.name)
    defaults = dotted(recipe)
    for key, value in sorted(dotted(config).items()):
        if key not in ("game", "seed") and not is_neutral(key) and value != defaults.get(key):
            text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
            if key == "init_from":  # paths differ in ways that a name cannot hold
                text = f"{Path(value).stem}_{_digest(value)}"
            parts.append(f"{key}_{text.lower().replace('%', 'percent')}")
    name = re.sub(r"[^\w.-]", "", "-".join(parts))
    if len(name) <= _MAX_LENGTH:
        return name
    return f"{name[: _MAX_LENGTH - 9]}-{_digest(name)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
