import gymnasium
import pytest
from ale_py import ALEInterface, roms

from dqn import games
from dqn.errors import UserError


@pytest.mark.parametrize(
    "name",
    [
        "ms_pacman",
        "MsPacman",
        "mspacman",
        " Ms. Pac-Man ",
        "ALE/MsPacman-v5",
        "ale/mspacman-v5",
        "MsPacmanNoFrameskip-v4",
        "MsPacmanDeterministic-v0",
    ],
)
def test_ways_to_name_a_game(name):
    assert games.rom_id(name) == "ms_pacman"


def test_every_game_answers_to_its_rom_id_title_and_gymnasium_ids():
    playable = games.playable_games()
    assert len(playable) == 104
    assert [games.rom_id(game) for game in playable] == playable
    assert [games.rom_id(games.title(game)) for game in playable] == playable
    registered = {
        name: spec.kwargs["game"]
        for name, spec in gymnasium.registry.items()
        if spec.kwargs.get("game") in playable
    }
    assert set(registered.values()) == set(playable)
    assert {name: games.rom_id(name) for name in registered} == registered


@pytest.mark.parametrize(
    ("typo", "suggestion"),
    [("Pnog", "Pong"), ("brakeout", "Breakout"), ("Montezuma", "MontezumaRevenge"), ("", "Zaxxon")],
)
def test_a_typo_gets_the_nearest_names(typo, suggestion):
    with pytest.raises(UserError, match=suggestion):
        games.rom_id(typo)


def test_the_refused_roms_are_those_that_the_emulator_cannot_load():
    unsupported = {
        rom
        for rom in roms.get_all_rom_ids()
        if ALEInterface.isSupportedROM(str(roms.get_rom_path(rom))) is None
    }
    assert unsupported == games.UNSUPPORTED_ROMS
    for rom in unsupported:
        with pytest.raises(UserError, match="cannot play"):
            games.rom_id(games.title(rom))
