"""From the many ways people write a game's name to the id of its ROM."""

import difflib
import re

from ale_py import roms

from dqn.errors import UserError

# Loading one of these makes the emulator exit the process, with no exception to catch.
UNSUPPORTED_ROMS = frozenset({"combat", "joust", "maze_craze", "warlords"})

_GYM_SUFFIX = re.compile(r"(NoFrameskip|Deterministic)?-v\d+$", re.IGNORECASE)


def playable_games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - UNSUPPORTED_ROMS)


def rom_id(name: str) -> str:
    """`ms_pacman` for `MsPacman`, `ms_pacman`, `ALE/MsPacman-v5`, `MsPacmanNoFrameskip-v4`..."""
    wanted = _letters(_GYM_SUFFIX.sub("", name.strip()).lower().removeprefix("ale/"))
    if wanted in map(_letters, UNSUPPORTED_ROMS):
        raise UserError(
            f"game={name}: the emulator ships this ROM but cannot play it with one player. "
            "Choose another game."
        )
    games = {_letters(game): game for game in playable_games()}
    if wanted in games:
        return games[wanted]
    begun = [letters for letters in games if wanted and letters.startswith(wanted)]
    nearest = list(dict.fromkeys(begun + difflib.get_close_matches(wanted, games)))[:3]
    if nearest:
        hint = f"Did you mean {' or '.join(title(games[letters]) for letters in nearest)}?"
    else:
        hint = f"The games are {', '.join(map(title, games.values()))}."
    raise UserError(f"game={name}: there is no such Atari game. {hint}")


def gym_suffix(name: str) -> str | None:
    """The part of a Gymnasium id that picks sticky actions and frame skip there, but not here."""
    match = _GYM_SUFFIX.search(name.strip())
    return match.group() if match else None


def title(game: str) -> str:
    """`MsPacman` for the ROM id `ms_pacman`."""
    return game.title().replace("_", "")


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
