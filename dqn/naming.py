"""The default name of a run's folder."""

import hashlib
import re

from dqn.config import TrainConfig, flatten, to_plain

# These say how far a run goes, where it runs and how it is watched, not which experiment it is.
_NOT_IN_THE_NAME = {"steps", "run_dir", "device", "threads", "eval", "checkpoint", "log"}
_MAX_LENGTH = 120


def run_name(config: TrainConfig, recipe: TrainConfig) -> str:
    """Game, recipe, seed, and each setting of `config` that departs from the bare `recipe`.

    For example `pong-nature-seed0-optimizer.lr_0.0001`. It can be pasted into a command unquoted.
    """
    parts = [config.game, config.recipe, f"seed{config.seed}"]
    defaults = flatten(to_plain(recipe))
    for key, value in sorted(flatten(to_plain(config)).items()):
        ignored = key in ("game", "seed") or key.split(".")[0] in _NOT_IN_THE_NAME
        if not ignored and value != defaults[key]:
            text = "x".join(map(str, value)) if isinstance(value, list) else str(value)
            parts.append(f"{key}_{text.lower().replace('%', 'percent')}")
    name = re.sub(r"[^\w.-]", "", "-".join(parts))
    if len(name) <= _MAX_LENGTH:
        return name
    return f"{name[: _MAX_LENGTH - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
