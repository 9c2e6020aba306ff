"""Keeps a run from going on, or passing for finished, once its environment has other spaces."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open

from dqn.config.settings import GameSetup
from dqn.config.validation import parse
from dqn.environments.factory import is_plain_atari
from dqn.environments.spec import Spaces, probe
from dqn.errors import UserError
from dqn.storage import run_dir


def refuse_changed_spaces(path: Path, setup: GameSetup) -> None:
    """`setup` is the one that the user names now, so no module is imported on a file's word."""
    if is_plain_atari(setup):
        return
    try:
        with safe_open(path / run_dir.LAST_POLICY, framework="np") as file:
            then = parse(Spaces, json.loads(file.metadata()["dqn"])["spaces"])
        stored = run_dir.read_config(path)
    except (OSError, SafetensorError, ValueError, KeyError, TypeError):
        return  # there is no run yet, or whatever needs the file will say what is wrong with it
    game, is_named = setup.game, stored.env.wrappers == setup.env.wrappers
    if stored.game == game and is_named and (now := probe(stored.setup)) != then:
        raise UserError(
            f"The run in {path} was trained with {then}, but {game} now has {now}. Give a new "
            "run_dir, or go back to the version of the environment that it was trained with."
        )
