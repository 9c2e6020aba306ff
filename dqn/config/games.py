"""From the many ways people write a game's name to the id of its ROM, or its Gymnasium id."""

import difflib
import re
from functools import cache

import gymnasium
from ale_py import roms

from dqn.errors import UserError

# Loading one of these makes the emulator exit the process, with no exception to catch.
UNSUPPORTED_ROMS = frozenset({"combat", "joust", "maze_craze", "warlords"})

_MINATAR = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
_GYM_SUFFIX = re.compile(r"(NoFrameskip|Deterministic)?-v\d+$", re.IGNORECASE)


@cache
def playable_games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - UNSUPPORTED_ROMS)


def is_atari(game: str) -> bool:
    """Of an id that `identify` gave."""
    return game in playable_games()


def is_minatar(game: str) -> bool:
    return game.lower().startswith("minatar/")


def imports_code(game: str) -> bool:
    """Gymnasium imports the module of a `module:Name-v0` id."""
    return ":" in game


def identify(name: str) -> str:
    """`ms_pacman` for `MsPacman` or `ALE/MsPacman-v5`; `CartPole-v1` for `cartpole-v1`."""
    name = name.strip().removeprefix("ale_py:")
    if imports_code(name):
        return name
    if is_minatar(name):
        known = [f"MinAtar/{each}-v{version}" for each in _MINATAR for version in (0, 1)]
        wanted = _letters(name if gym_suffix(name) else f"{name}-v1")
        if matches := [each for each in known if _letters(each) == wanted]:
            return matches[0]
        raise UserError(f"game={name}: MinAtar has {', '.join(_MINATAR)}, as in {known[3]}.")
    # These come first: `Blackjack-v1` is Gymnasium's card game, and `Blackjack` is Atari's.
    return _other_environments().get(name.lower()) or _rom_id(name)


def _other_environments() -> dict[str, str]:
    """The registered ids that are not ale-py's, by their lower-case form."""
    specs = gymnasium.registry.values()
    return {spec.id.lower(): spec.id for spec in specs if "ale_py" not in str(spec.entry_point)}


def _rom_id(name: str) -> str:
    wanted = _letters(_GYM_SUFFIX.sub("", name.strip()).lower().removeprefix("ale/"))
    if wanted in map(_letters, UNSUPPORTED_ROMS):
        raise UserError(
            f"game={name}: the emulator ships this ROM but cannot play it with one player. "
            "Choose another game."
        )
    games = {_letters(game): game for game in playable_games()}
    if wanted in games:
        return games[wanted]
    titles = {_letters(_GYM_SUFFIX.sub("", each)): each for each in _other_environments().values()}
    titles |= {letters: title(game) for letters, game in games.items()}
    begun = [letters for letters in titles if wanted and letters.startswith(wanted)]
    nearest = list(dict.fromkeys(begun + difflib.get_close_matches(wanted, titles)))[:3]
    if nearest:
        hint = f"Did you mean {' or '.join(titles[letters] for letters in nearest)}?"
    else:
        hint = f"The Atari games are {', '.join(map(title, games.values()))}."
    raise UserError(
        f"game={name}: there is no such Atari game or Gymnasium environment. {hint} "
        "Name an environment of your own as module:Name-v0."
    )


def gym_suffix(name: str) -> str | None:
    """The part of a Gymnasium id that picks sticky actions and frame skip there, but not here."""
    match = _GYM_SUFFIX.search(name.strip())
    return match.group() if match else None


def title(game: str) -> str:
    """`MsPacman` for the ROM id `ms_pacman`."""
    return game.title().replace("_", "") if is_atari(game) else game


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
