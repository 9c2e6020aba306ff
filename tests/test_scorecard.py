"""`dqn.evaluate`, in this process."""

import json
import shutil
import time

import pygame
import pytest
import torch

import dqn
from dqn.errors import UserError
from dqn.reporting.runs import find_runs
from tests.helpers import documented, train
from tests.processes import command, posix_only
from tests.support.policies import VERSION_1, evaluate
from tests.support.resuming import VECTORS


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "protocol", "table", "human"),
    [
        ("nature", [0, 30, 18_000, 0.05], "Nature (Mnih", 31.8),
        ("noops", [0, 30, 108_000, 0.001], "Atari-57", 30.5),
        ("sticky", [0.25, 0, 108_000, 0.001], "Atari-57", 30.5),
    ],
)
def test_a_named_protocol_is_used_and_stated(monkeypatch, capsys, name, protocol, table, human):
    monkeypatch.setattr("dqn.evaluation.rollouts.Player.choose", lambda *_: 1)  # serves, and loses
    result = evaluate(VERSION_1, f"protocol={name}", "episodes=2", "out=scores.json")
    assert list(result["protocol"].values()) == protocol
    # The stored time limit is 100 steps.
    assert result["timed_out"] == 0 < result["episode_steps"][0] - 100
    assert result["human_normalized"] == pytest.approx((result["mean"] - 1.7) / (human - 1.7))
    output = capsys.readouterr().out
    assert f"Protocol ({name}): epsilon {protocol[3]}, sticky actions {protocol[0]}" in output
    assert f"against {table}" in output
    assert "95% interval" in output


@pytest.mark.slow
def test_a_protocol_with_a_part_overridden_does_not_pass_for_the_named_one(tmp_path):
    arguments = ("protocol=sticky", "env.max_episode_frames=40", "episodes=1", "out=a.json")
    result = command(tmp_path, "dqn.evaluate", f"checkpoint='{VERSION_1}'", *arguments)
    assert "Protocol (sticky, but for env.max_episode_frames)" in result.stdout
    assert json.loads((tmp_path / "a.json").read_text())["episode_steps"] == [10]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    train(root / "a", "eval.episodes=1", "checkpoint.keep_every_steps=150", base=VECTORS)
    train(root / "deeper/b", "seed=1", base=VECTORS)
    return root


@pytest.mark.slow
def test_a_run_says_which_file_it_took_and_a_game_without_a_baseline_gets_a_notice(runs, capsys):
    for run, which, file in [
        ("a", "best", "best"),
        ("a", "last", "last"),
        ("deeper/b", "best", "last"),
    ]:
        result = evaluate(runs / run, f"which={which}", "episodes=1", "out=a.json")
        assert result["checkpoint"] == str(runs / run / f"{file}.safetensors")
        assert result["human_normalized"] is result["interval_95"] is None
        output = capsys.readouterr().out
        assert f"Playing {result['checkpoint']}" in output
        assert "raw score only" in output


@pytest.mark.slow
def test_snapshots_are_kept_and_evaluate(runs):
    by_setting = evaluate(runs / "a", "which=snapshots", "episodes=2", "out=a.json")
    assert [result["steps"] for result in by_setting["results"]] == [152, 300]
    assert evaluate(runs / "a/snapshots", "episodes=2", "out=a.json") == by_setting


def test_a_folder_of_runs_gives_one_table_and_a_damaged_run_stops_no_other(runs, tmp_path, capsys):
    shutil.copytree(runs, tmp_path / "runs")
    (tmp_path / "runs/broken").mkdir()
    (tmp_path / "runs/broken/last.safetensors").write_text("cut off")
    with pytest.raises(UserError, match="1 of 3 policies were skipped"):
        evaluate("runs", "episodes=3", "out=all.json")
    first, second = json.loads((tmp_path / "all.json").read_text())["results"]
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "CartPole" in line]
    assert [row[:4] for row in rows] == [
        ["a/best.safetensors", "CartPole-v1", "400", f"{first['mean']:.2f}"],
        ["deeper/b/last.safetensors", "CartPole-v1", "400", f"{second['mean']:.2f}"],
    ]
    assert second["scores"] == evaluate("runs/deeper/b", "episodes=3", "out=b.json")["scores"]


@posix_only
def test_it_finds_the_runs_that_a_report_does_and_names_what_it_leaves(runs, tmp_path, capsys):
    shutil.copytree(runs / "a", tmp_path / "runs/a")
    (tmp_path / "runs/a/last.safetensors").unlink()
    (tmp_path / "runs/link").symlink_to(runs / "deeper")
    shutil.copy(VERSION_1, tmp_path / "runs/loose.safetensors")
    assert len(evaluate("runs", "episodes=1", "out=a.json")["results"]) == 2
    assert len(find_runs([tmp_path / "runs"])) == 2
    assert "files are left out: loose.safetensors" in capsys.readouterr().out
    assert len(evaluate("runs", "episodes=1", "which=last", "out=a.json")["results"]) == 1
    assert "runs/a has no last policy" in capsys.readouterr().out


@pytest.mark.slow
def test_a_folder_may_mix_environments_and_networks(tmp_path, capsys):
    base = ["game=MountainCar-v0", "recipe=vector", "steps=8", "eval.episodes=0"]
    networks = [f"{__name__}.{name}" for name in ("one_layer", "also_one_layer")]
    for network in networks:
        train(tmp_path / "runs" / network, f"network.custom._target_={network}", base=base)
    options = (f"network=[{','.join(networks)}]", "protocol=sticky", "episodes=1", "out=a.json")
    results = evaluate("runs", *options)["results"]
    assert [result["protocol"]["sticky"] for result in results] == [0, 0]
    said = capsys.readouterr().out
    assert "cannot apply. It is played without" in said
    assert "truncated at 200 frames" in said  # by MountainCar itself


def one_layer(observation_shape, num_actions):
    return torch.nn.Linear(*observation_shape, num_actions)


def also_one_layer(observation_shape, num_actions):
    return one_layer(observation_shape, num_actions)


@pytest.mark.slow
def test_the_pretrained_policy_wins():
    assert evaluate("pretrained/Pong", "episodes=2", "out=a.json")["min"] >= 15
    assert dqn.load_policy("pretrained/pong").info.game == "pong"


@pytest.mark.slow
def test_the_pretrained_breakout_policy_scores_over_300():
    # One episode can end early, and another processor's rounding gives other episodes.
    assert evaluate("pretrained/breakout", "episodes=3", "out=a.json")["max"] > 300


def test_a_window_shows_every_frame_and_none_early(monkeypatch, capsys):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("dqn.evaluation.video.window.has_display", lambda: True)
    shown = []
    monkeypatch.setattr(pygame.display, "flip", lambda: shown.append(time.monotonic()))
    evaluate(VERSION_1, "window=true", "episodes=1", "env.max_episode_frames=40")
    assert len(shown) == 40
    assert shown[-1] - shown[0] > 39 / 60 - 0.1  # it may catch up a tenth of a second
    assert "Episode 1 scores 0." in capsys.readouterr().out

    monkeypatch.setattr(
        pygame.display, "flip", lambda: pygame.event.post(pygame.Event(pygame.QUIT))
    )
    evaluate(VERSION_1, "window=true")
    assert "scores" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("place", "options", "message"),
    [
        ("a", "protocol=sticky", "not an Atari game"),
        ("a", "video=a.avi", r"\.mp4 or \.gif"),
        ("a", "show_agent=true", "video=play.mp4"),
        ("a", "out=summary.json", "Runs use the name summary.json"),
        ("a", "epsilon=5", "less than or equal to 1"),
        ("", "video=a.mp4", "takes one policy"),
        ("deeper", "which=snapshots", "checkpoint.keep_every_steps"),
        ("a/state", "episodes=1", "holds no policy"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(runs, tmp_path, place, options, message):
    with pytest.raises(UserError, match=message):
        evaluate(runs / place, options)
    assert list(tmp_path.iterdir()) == []


def test_the_documented_example_plays_an_episode(tmp_path, capsys):
    (tmp_path / "runs/pong-quick-seed0").mkdir(parents=True)
    shutil.copy(VERSION_1, tmp_path / "runs/pong-quick-seed0/best.safetensors")
    exec(documented("python.md", 1), names := {})
    assert names["truncated"]
    assert f"score {names['score']}" in capsys.readouterr().out
