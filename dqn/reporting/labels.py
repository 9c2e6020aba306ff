"""Short names for groups of runs, in the words of the command line."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from dqn.config import games
from dqn.config.differences import Values
from dqn.config.hydra_calls import compose, own_hydra
from dqn.config.validation import as_dict, as_override, flatten
from dqn.preprocessing import presets

_CHOICES = {"recipe": "recipe", "preprocess.name": "preprocess"}  # each implies many settings
_MOST_KEYS = 3
IGNORED = "unused"  # what a report writes in place of an ignored setting's value


def label_groups(groups: Sequence[Values]) -> list[str]:
    """A different label for each, from the settings that one of its runs was asked for."""
    choices = [key for key in differing_keys(groups) if key in _CHOICES]
    labels = [_label(group, groups, choices) for group in groups]
    return [
        f"{label} ({labels[: index + 1].count(label)})" if labels.count(label) > 1 else label
        for index, label in enumerate(labels)
    ]


def differing_keys(groups: Sequence[Values]) -> list[str]:
    keys = (key for key in groups[0] if key != "game")
    return [key for key in keys if any(group[key] != groups[0][key] for group in groups)]


def _label(group: Values, groups: Sequence[Values], choices: list[str]) -> str:
    # Without an emulator, a dozen settings are switched off, which is no override.
    peers = [
        peer for peer in groups if games.is_atari(peer["game"]) == games.is_atari(group["game"])
    ]
    differing = [key for key in differing_keys(peers) if key not in _CHOICES]
    recipe = _recipe_values(group["recipe"], group["preprocess.name"])
    if recipe is None:
        recipe = next(peer for peer in peers if peer["recipe"] == group["recipe"])
    overrides = [key for key in differing if group[key] not in (recipe.get(key), IGNORED)]
    # The baseline, of a sweep over one key or of several ablations.
    if not overrides and not choices:
        overrides = differing if len(differing) == 1 else ["recipe"]

    sharers = Counter(key for key in overrides for peer in peers if peer[key] == group[key])
    telling = sorted(overrides, key=sharers.__getitem__)[:_MOST_KEYS]
    words = [as_override(_CHOICES.get(key, key), group[key]) for key in choices + telling]
    if more := len(overrides) - len(telling):
        words.append(f"and {more} more")
    return " ".join(words)


@cache
def _recipe_values(recipe: str, preset: str) -> Values | None:
    """None if either is the user's own."""
    recipes = [file.name for file in (files("dqn.conf") / "recipe").iterdir()]
    if f"{recipe}.yaml" not in recipes or preset not in presets.names():
        return None
    with own_hydra():
        composed, _ = compose("train", [f"recipe={recipe}", f"preprocess={preset}"])
    return flatten(as_dict(composed))
