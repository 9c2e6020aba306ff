"""Names for the sets of games that papers report on."""

from collections.abc import Sequence

from dqn import baselines
from dqn.config import games
from dqn.errors import UserError

GAME_SETS = {
    "atari5": list(baselines.ATARI5_WEIGHTS),
    "atari26": list(baselines.atari100k_runs("der")),  # Atari-100k (Kaiser et al. 2020)
    "atari49": baselines.games_in("nature"),
    "atari57": baselines.games_in("atari57"),
}


def expand_game_sets(arguments: Sequence[str]) -> list[str]:
    """Writes out the sets in `game=atari5,Pong`, which Hydra then sweeps like any other list."""
    is_sweep = bool({"-m", "--multirun", "hydra.mode=MULTIRUN"}.intersection(arguments))
    return [_expand(argument, is_sweep) for argument in arguments]


def _expand(argument: str, is_sweep: bool) -> str:
    key, _, value = argument.partition("=")
    names = {
        name: name.strip().lower().replace("-", "").replace("_", "") for name in value.split(",")
    }
    if key != "game" or GAME_SETS.keys().isdisjoint(names.values()):
        return argument
    if not is_sweep:
        raise UserError(f"{argument} names many games. Add -m to train on each of them.")
    members = (game for name, plain in names.items() for game in GAME_SETS.get(plain, [name]))
    return f"game={','.join(dict.fromkeys(map(games.title, members)))}"
