"""The default name of a run's folder."""

import hashlib
import re
from pathlib import Path

from dqn.config.differences import is_result_independent, overrides_of
from dqn.config.settings import TARGET, UNDER_OWN_CODE, TrainConfig
from dqn.config.validation import dotted

_MAX_LENGTH = 120


def run_name(config: TrainConfig, recipe: TrainConfig) -> str:
    """Game, recipe, seed, preset, and each override of the bare `recipe` that bears on the result.

    For example `pong-nature-seed0-optimizer.lr_0.0001`. It can be pasted into a command unquoted.
    """
    parts = [re.sub("[:/]", "_", config.game.lower()), config.recipe, f"seed{config.seed}"]
    if config.preprocess.name != "standard":
        parts.append(config.preprocess.name)
    parts += [f"no_{name}" for name in recipe.callbacks if name not in config.callbacks]
    overrides = overrides_of(config, recipe) - {"game", "seed", "callbacks"}
    for key, value in sorted(dotted(config).items()):
        if key in overrides and not is_result_independent(key):
            text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
            if key == "env.wrappers":
                text = "_".join([*(each[TARGET] for each in value), _digest(repr(value))])
            elif key in ("init_from", "offline.source"):  # a name cannot hold a whole path
                text = f"{Path(value).stem}_{_digest(value)}"
            elif (
                key.startswith(UNDER_OWN_CODE) and not key.endswith("_") and not _fits_a_name(value)
            ):
                text += f"_{_digest(repr(value))}"
            parts.append(f"{key}_{text.lower().replace('%', 'percent')}")
    name = re.sub(r"[^\w.-]", "", "-".join(parts))
    if len(name) <= _MAX_LENGTH:
        return name
    return f"{name[: _MAX_LENGTH - 9]}-{_digest(name)}"


def _fits_a_name(value: object) -> bool:
    """Whether its text in a name tells it from every other value."""
    if isinstance(value, list):
        return len(value) != 1 and all(isinstance(each, int | float) for each in value)
    return not isinstance(value, str) or bool(
        re.fullmatch(r"(?!(true|false|none)$)[a-z][a-z0-9_.]*", value)
    )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
