"""`dqn.make_env`"""

from typing import Any

from dqn.config import games
from dqn.config.settings import VARIANT_KEYS, GameRules, GameSetup
from dqn.config.validation import parse
from dqn.environments import factory
from dqn.environments.non_atari import fit_to_game
from dqn.preprocessing import presets
from dqn.wrappers import Env

_DEFAULT_RULES = {"sticky": 0.0, "noop_max": 30, "max_episode_frames": 108_000}


def make_env(
    game: str, preprocess: str = "standard", *, render_mode: str | None = None, **options: Any
) -> Env:
    """A Gymnasium environment of an Atari game, or of any Gymnasium id, under a preset.

    The options are `noop_max` (30), `sticky` (0.0), `max_episode_frames` (108,000), `mode`,
    `difficulty`, `full_action_space`, and any key of a preset (docs/preprocessing.md). One that
    cannot work raises `ValueError`.
    """
    rules = {key: options.pop(key) for key in (*_DEFAULT_RULES, *VARIANT_KEYS) if key in options}
    setup = GameSetup(
        games.identify(game),
        presets.load(preprocess, **options),
        parse(GameRules, _DEFAULT_RULES | rules),
    )
    overrides = [f"env.{key}" for key in rules] + [f"preprocess.{key}" for key in options]
    return factory.observation_env(fit_to_game(setup, overrides), render_mode)
