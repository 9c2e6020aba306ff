"""`scripts/benchmark`: that its contenders run, and what it makes of their rates."""

from pathlib import Path
from unittest import mock

import pytest
import torch

from scripts.speed import contenders, parts
from scripts.speed.turns import Turns, table
from tests.processes import ROOT, posix_only

CPU = torch.device("cpu")


def test_the_table_gives_the_first_contenders_ratios_and_their_geometric_mean():
    lines = table({"Pong": {"a": 800, "b": 100}, "Enduro": {"a": 200, "b": 100}}).splitlines()
    assert [line.split("|")[3].strip() for line in lines[2:]] == [
        "100 (8.00)",
        "100 (2.00)",
        "(4.00)",
    ]


def test_every_game_is_timed_with_the_fastest_settings_of_each_side():
    second_is_fastest = lambda _, title, options: {  # noqa: E731
        name: index == 1 for index, name in enumerate(options)
    }
    with mock.patch.object(Turns, "median_rates", second_is_fastest):
        row = parts.games(CPU, [], Turns(1, 1))["Enduro"]
    assert {"game=Enduro", "env.num_envs=32"} <= set(row["dqn"].args)
    assert row["SB3"].args[:4] == ("Enduro", "cpu", 4, False)


def test_every_atari_recipe_is_timed():
    recipes = {path.stem for path in Path(ROOT, "dqn/conf/recipe").glob("*.yaml")}
    assert recipes - set(parts.recipes(CPU, [], Turns(1, 1))) == {"nature", "minatar", "vector"}


@pytest.mark.slow
@posix_only
def test_each_kind_of_contender_takes_its_turns():
    turns = Turns(seconds=0.01, rounds=1)
    few = ["env.num_envs=4", "replay.capacity=2000"]
    training = parts.gpu(CPU, few, turns)["Pong"]
    row = {
        "callback": parts.recipes(CPU, few, turns)["ChangesWeights"]["dqn"],
        "SB3": training["SB3, 1 environment"],
        "emulator": training["emulator alone"],
    }
    rates = turns.median_rates("Test", row)
    assert rates.keys() == row.keys()
    assert min(rates.values()) > 0


@pytest.mark.slow
def test_both_sides_evaluate_whole_episodes(monkeypatch):
    monkeypatch.setattr(contenders, "EVALUATION_EPISODES", 1)
    [row] = parts.evaluation(CPU, [], Turns(1, 1)).values()
    for name in ("dqn", "SB3, 1 environment"):
        assert row[name]()() > 700  # no game of Pong is shorter
