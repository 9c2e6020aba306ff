import gymnasium
import pytest
from ale_py import ALEInterface, roms

import dqn
from dqn.config import games
from dqn.errors import UserError
from tests.support.registering import registered

MODE_8 = {"entry_point": "ale_py.env:AtariEnv", "kwargs": {"game": "breakout", "mode": 8}}


@pytest.mark.parametrize(
    "name",
    [
        "ms_pacman",
        "MsPacman",
        "mspacman",
        " Ms. Pac-Man ",
        "ALE/MsPacman-v5",
        "ale/mspacman-v5",
        "MsPacman-v5",
        "MsPacmanNoFrameskip-v4",
        "MsPacmanDeterministic-v0",
    ],
)
def test_ways_to_name_a_game(name):
    assert games.identify(name) == "ms_pacman"


def test_every_game_answers_to_its_rom_id_title_and_gymnasium_ids():
    playable = games.playable_games()
    assert len(playable) == 104
    assert [games.identify(game) for game in playable] == playable
    assert [games.identify(games.title(game)) for game in playable] == playable
    ids = {
        name: spec.kwargs["game"]
        for name, spec in gymnasium.registry.items()
        if spec.kwargs.get("game") in playable and "ale_py" in spec.entry_point
    }
    assert set(ids.values()) == set(playable)
    assert {name: games.identify(name) for name in ids} == ids


@pytest.mark.parametrize(
    ("typo", "suggestion"),
    [
        ("Pnog", "Pong"),
        ("brakeout", "Breakout"),
        ("Montezuma", "MontezumaRevenge"),
        ("", "Zaxxon"),
        ("CartPole", "CartPole-v1"),
        ("Blackjack-v0", "Blackjack-v1 or the Atari game Blackjack"),
        ("Blackjack-v5", "Blackjack-v1 or the Atari game Blackjack"),
        ("Tetris-v0", "the Atari game Tetris"),
        ("Pong-v1", "the Atari game Pong"),
        ("ALE/Pong-v6", "the Atari game Pong"),
    ],
)
def test_a_typo_gets_the_nearest_names(typo, suggestion):
    with pytest.raises(UserError, match=suggestion):
        games.identify(typo)


@pytest.mark.slow
def test_the_refused_roms_are_those_that_the_emulator_cannot_load():
    unsupported = {
        rom
        for rom in roms.get_all_rom_ids()
        if ALEInterface.isSupportedROM(str(roms.get_rom_path(rom))) is None
    }
    assert unsupported == games.UNSUPPORTED_ROMS
    for rom in unsupported:
        with pytest.raises(UserError, match="cannot play"):
            games.identify(games.title(rom))


@pytest.mark.parametrize(
    ("name", "game"),
    [
        ("cartpole-v1", "CartPole-v1"),
        ("Blackjack-v1", "Blackjack-v1"),
        ("Blackjack", "blackjack"),
        ("ale_py:ALE/Pong-v5", "pong"),
        ("my.module:Maze-v0", "my.module:Maze-v0"),
    ],
)
def test_gymnasium_ids_and_atari_games_are_told_apart(name, game):
    assert games.identify(name) == game


@pytest.mark.parametrize(
    "name", ["Breakout-v7", "Breakout-v4", "ALE/Breakout-v5", "MinAtar/Own-v0"]
)
def test_an_id_that_the_user_registers_wins(name):
    with registered(name, **MODE_8):
        assert games.identify(name) == games.identify(name.lower()) == name
        assert games.identify("Breakout") == "breakout"


def test_an_id_that_is_also_a_roms_is_refused():
    with registered("tetris", **MODE_8), pytest.raises(UserError, match="yours as tetris-v0"):
        games.identify("tetris")


def test_an_object_in_place_of_an_id_is_told_to_register():
    env = gymnasium.make("CartPole-v1")
    for given in (env, env.unwrapped, type(env.unwrapped), env.spec, lambda: env):
        with pytest.raises(UserError, match=r"gymnasium\.register"):
            dqn.make_env(given)
    with pytest.raises(UserError, match=r"gymnasium\.register"):
        dqn.Trainer(env)
