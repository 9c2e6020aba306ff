"""`dqn.evaluate`, in this process."""

import json
import shutil

import hydra
import pytest

from dqn.cli.common import read_settings
from dqn.config.settings import EvaluateConfig
from dqn.errors import UserError
from dqn.evaluation.command import score_checkpoint
from tests.helpers import documented, train
from tests.test_commands import command
from tests.test_policy import VERSION_1
from tests.test_resume import VECTORS


def evaluate(checkpoint, *overrides):
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        composed = hydra.compose("evaluate", [f"checkpoint='{checkpoint}'", *overrides])
    config = read_settings(EvaluateConfig, composed, "")
    score_checkpoint(config)
    return config.out and json.loads(config.out.read_text())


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
    assert (
        result["timed_out"] == 0 < result["episode_steps"][0] - 100
    )  # the stored cap is 100 steps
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


@pytest.mark.parametrize(
    ("place", "options", "message"),
    [
        ("a", "protocol=sticky", "not an Atari game"),
        ("a", "video=a.avi", r"\.mp4 or \.gif"),
        ("a", "show_agent=true", "video=play.mp4"),
        ("a", "out=summary.json", "no run keeps"),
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


def test_the_documented_example_plays_a_game(tmp_path, capsys):
    (tmp_path / "runs/pong-quick-seed0").mkdir(parents=True)
    shutil.copy(VERSION_1, tmp_path / "runs/pong-quick-seed0/best.safetensors")
    exec(documented("evaluating.md"), names := {})
    assert names["truncated"]
    assert f"score {names['score']}" in capsys.readouterr().out
