"""From the many ways people write a game's name to the id of its ROM, or its Gymnasium id."""

import difflib
import re
from collections import defaultdict
from functools import cache

import gymnasium
from ale_py import roms
from gymnasium.envs.registration import EnvSpec

from dqn.errors import UserError

# Loading one of these makes the emulator exit the process, with no exception to catch.
UNSUPPORTED_ROMS = frozenset({"combat", "joust", "maze_craze", "warlords"})

_MINATAR = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")
_MINATAR_IDS = [f"MinAtar/{each}-v{version}" for each in _MINATAR for version in (0, 1)]
_ALE_ARGUMENTS = {
    "game",
    "repeat_action_probability",
    "full_action_space",
    "frameskip",
    "max_num_frames_per_episode",
}
_GYM_SUFFIX = re.compile(r"(NoFrameskip|Deterministic)?-v\d+$", re.IGNORECASE)


@cache
def playable_games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - UNSUPPORTED_ROMS)


def is_atari(game: str) -> bool:
    """Of an id that `identify` gave."""
    return game in playable_games()


def is_minatar(game: str) -> bool:
    return game in _MINATAR_IDS


def imports_code(game: str) -> bool:
    """Gymnasium imports the module of a `module:Name-v0` id."""
    return ":" in game


def identify(name: str) -> str:
    """`ms_pacman` for `MsPacman` or `ALE/MsPacman-v5`; `CartPole-v1` for `cartpole-v1`."""
    name = str(name).strip().removeprefix("ale_py:")
    if re.match(r"<|[\w.]+\(", name):  # how Python prints an object
        raise UserError(
            f"game={name:.80}: give the environment's id, not an object, since a run makes its own "
            'copies. Call gymnasium.register("Mine-v0", entry_point=...) with its class or a '
            'function that makes one, and give "Mine-v0".'
        )
    if imports_code(name):
        return name
    others = _other_environments()
    if is_atari(name):
        if name in others:
            raise UserError(
                f"game={name} is both an Atari game and an id that you registered. Register yours "
                f"as {name}-v0."
            )
        return name
    # These come first: `Blackjack-v1` is Gymnasium's card game, and `Blackjack` is Atari's.
    if name in others:
        return name
    if matches := [each for each in others if each.lower() == name.lower() and not is_atari(each)]:
        return matches[0]
    return _minatar_id(name) if name.lower().startswith("minatar/") else _rom_id(name)


def _other_environments() -> list[str]:
    """The registered ids that are not ale-py's own."""
    return [spec.id for spec in gymnasium.registry.values() if not _is_ale_pys(spec)]


def _is_ale_pys(spec: EnvSpec) -> bool:
    """A user may register its emulator too, with another mode or inside wrappers."""
    return (
        spec.entry_point == "ale_py.env:AtariEnv"
        and spec.kwargs.keys() == _ALE_ARGUMENTS
        and not (spec.additional_wrappers or spec.max_episode_steps)
        and _is_id_of(spec.id, spec.kwargs["game"])
    )


def _is_id_of(name: str, game: str) -> bool:
    """Whether ale-py has or had this id, or EnvPool has. `Tetris-v0` is some other Tetris."""
    suffix = (gym_suffix(name) or "").lower()
    if _title_letters(name) != _letters(game):
        return False
    if not suffix or re.fullmatch(r"\w+-v[04]", suffix):
        return True
    if name.lower().startswith("ale/"):
        return suffix == "-v5"
    return suffix in ("-v0", "-v4", "-v5") and f"{title(game)}NoFrameskip-v4" in gymnasium.registry


def _minatar_id(name: str) -> str:
    wanted = _letters(name if gym_suffix(name) else f"{name}-v1")
    if matches := [each for each in _MINATAR_IDS if _letters(each) == wanted]:
        return matches[0]
    raise UserError(f"game={name}: MinAtar has {', '.join(_MINATAR)}, as in {_MINATAR_IDS[3]}.")


def _rom_id(name: str) -> str:
    wanted = _title_letters(name)
    if wanted in map(_letters, UNSUPPORTED_ROMS):
        raise UserError(
            f"game={name}: the emulator includes this game, but cannot play it with one player. "
            "Choose another game."
        )
    games = {_letters(game): game for game in playable_games()}
    if wanted in games and _is_id_of(name, games[wanted]):
        return games[wanted]
    titles = defaultdict(list)
    for each in _other_environments():
        titles[_title_letters(each)].append(each)
    for letters, game in games.items():
        titles[letters].append(
            f"the Atari game {title(game)}" if letters == wanted else title(game)
        )
    begun = [letters for letters in titles if wanted and letters.startswith(wanted)]
    close = dict.fromkeys(sorted(begun, key=len) + difflib.get_close_matches(wanted, titles))
    nearest = [each for letters in close for each in titles[letters]][:3]
    if nearest:
        hint = f"Did you mean {' or '.join(nearest)}?"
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


@cache
def _title_letters(name: str) -> str:
    return _letters(_GYM_SUFFIX.sub("", name).lower().removeprefix("ale/"))


@cache
def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
