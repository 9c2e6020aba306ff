"""Whole runs on the real emulator, and the folders that they leave."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from omegaconf import OmegaConf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dqn.algorithm.loop import TrainingLoop
from dqn.config.settings import TrainConfig
from dqn.config.validation import parse
from dqn.environments.vector.ale import NativeEnvironments
from dqn.errors import UserError
from dqn.policies.policy import load_policy
from dqn.training import progress
from dqn.training.checkpoint import read_state
from tests.helpers import CPU, BareEmulator, contents, scalars, tiny, train

SHORT_GAMES = "env.max_episode_frames=120"


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.slow
def test_the_run_folder(tmp_path):
    overrides = (SHORT_GAMES, "steps=398", "eval.episodes=2", "log.every_steps=300")
    result = train(tmp_path, *overrides)
    counts = [result[key] for key in ("status", "steps", "frames", "updates", "episodes")]
    assert counts == ["finished", 400, 1600, 75, 12]
    assert sum(result["seconds_by_activity"].values()) == pytest.approx(result["seconds"], abs=0.1)
    stored = parse(TrainConfig, OmegaConf.to_container(OmegaConf.load(tmp_path / "config.yaml")))
    assert stored == replace(tiny(*overrides), run_dir=tmp_path)
    assert (tmp_path / "best.safetensors").read_bytes() == (
        tmp_path / "last.safetensors"
    ).read_bytes()

    logged = scalars(tmp_path)
    for tag in ("train/loss", "train/q_value", "speed/steps_per_second", "time/learn"):
        assert [step for step, _ in logged[tag]] == [300, 400]
    assert logged["train/epsilon"][-1][1] == pytest.approx(0.1)
    assert logged["eval/mean_score"] == [(400, result["last_eval"]["mean"])]
    hyperparameters = EventAccumulator(str(tmp_path)).Reload().PluginTagToContent("hparams")
    assert b"optimizer.lr" in hyperparameters["_hparams_/session_start_info"]


@pytest.mark.slow
def test_logged_scores_are_the_emulators_for_whole_games(tmp_path, monkeypatch):
    sent, send = [], NativeEnvironments.send
    monkeypatch.setattr(NativeEnvironments, "send", lambda e, a: (sent.append(a), send(e, a)))
    random_play = ("exploration.final_epsilon=1", "agent.update_every_steps=100")
    train(tmp_path, "game=Qbert", "env.noop_max=0", "env.num_envs=2", "steps=1600", *random_play)

    expected = []
    for actions in np.transpose(sent):
        bare, score, lives_lost = BareEmulator("qbert"), 0, 0
        bare.reset()
        for vector_step, action in enumerate(actions, start=1):
            _, reward, lost_life, over = bare.step(action)
            score, lives_lost = score + reward, lives_lost + lost_life
            if over:
                assert lives_lost > 1
                expected.append((2 * vector_step, score))
                score, lives_lost, _ = 0, 0, bare.reset()
    with (tmp_path / "episodes.csv").open() as file:
        rows = [(int(row["step"]), float(row["score"])) for row in csv.DictReader(file)]
    assert len(expected) >= 3
    assert max(score for _, score in expected) >= 100  # Qbert's points come in 25s
    assert sorted(rows) == sorted(expected)
    assert scalars(tmp_path)["train/score"] == rows


@pytest.mark.slow
def test_evaluating_logging_and_saving_leave_the_weights_alone(tmp_path):
    common = (SHORT_GAMES, "env.sticky=0.25")
    often = ("eval.episodes=1", "eval.every_steps=150", "log.every_steps=20")
    train(tmp_path / "quiet", *common)
    train(tmp_path / "busy", *common, *often, "checkpoint.every_seconds=0.01")
    quiet, busy = ((tmp_path / name / "last.safetensors") for name in ("quiet", "busy"))
    assert quiet.read_bytes() == busy.read_bytes()
    assert [step for step, _ in scalars(busy.parent)["eval/mean_score"]] == [152, 300, 400]
    assert not (quiet.parent / "best.safetensors").exists()


@pytest.mark.slow
def test_the_best_policy_is_kept(tmp_path, monkeypatch):
    means = iter([-5, -1, -3, -2])
    monkeypatch.setattr(
        "dqn.evaluation.rollouts.summarize",
        lambda episodes: {"mean": next(means), "episodes": 1, "timed_out": 0},
    )
    result = train(tmp_path, SHORT_GAMES, "eval.episodes=1", "eval.every_steps=100")
    assert (result["best_eval"]["step"], result["best_eval"]["mean"]) == (200, -1)
    rows = (tmp_path / "evaluations.csv").read_text().splitlines()
    assert [row.split(",")[:2] for row in rows[1:3]] == [["100", "-5"], ["200", "-1"]]
    assert load_policy(tmp_path / "best.safetensors", CPU).info.steps == 200
    assert load_policy(tmp_path / "last.safetensors", CPU).info.steps == 400


@pytest.mark.slow
def test_a_run_that_ends_within_the_warm_up_says_so(tmp_path, capsys):
    assert train(tmp_path, "steps=100")["updates"] == 0
    assert "it will learn nothing" in capsys.readouterr().out


def test_a_log_file_gets_plain_lines(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_EVERY_SECONDS", 0)
    train(tmp_path, SHORT_GAMES, "steps=128")
    output = capsys.readouterr().out
    opening, *lines, closing = output.splitlines()
    assert opening.startswith("Training Pong")
    assert opening.endswith(str(tmp_path))
    assert len(lines) == 32
    assert lines[-1].startswith("step 128 of 128: ")
    assert lines[-1].endswith(" steps/s, 00:00 left, epsilon 0.748, score 0.0")
    assert closing.startswith("Finished")
    assert "\r" not in output


@pytest.mark.slow
def test_a_bug_keeps_its_traceback_and_is_noted_in_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(TrainingLoop, "step", lambda loop: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(tmp_path)
    assert (summary(tmp_path)["status"], summary(tmp_path)["error"]) == (
        "failed",
        "division by zero",
    )


@pytest.mark.slow
def test_divergence_ends_the_run_and_keeps_finite_weights(tmp_path):
    with pytest.raises(UserError, match="diverged"):
        train(tmp_path, "recipe=cleanrl", "optimizer.lr=1e30", "checkpoint.every_seconds=1e-9")
    assert summary(tmp_path)["status"] == "failed"
    network = load_policy(tmp_path / "last.safetensors", CPU).network
    assert all(weight.isfinite().all() for weight in network.parameters())
    saved = read_state(tmp_path)["loop"]
    assert 100 <= saved["steps"] < summary(tmp_path)["steps"]
    assert all(np.isfinite(weight).all() for weight in saved["agent"]["online"].values())


def test_a_folder_that_is_not_a_run_is_never_written_into(tmp_path):
    for name in ("notes.txt", "config.yaml", "summary.json"):
        (tmp_path / name).write_text("{}")
    before = sorted(tmp_path.iterdir()), contents(tmp_path)
    for folder, message in [
        (".", "not a run"),
        ("notes.txt", "not a run"),
        ("notes.txt/run", "cannot write there"),
        ("new/" + "long" * 99, "cannot write there|too long for Windows"),
    ]:
        with pytest.raises(UserError, match=message):
            train(tmp_path / folder, "steps=4")
    assert (sorted(tmp_path.iterdir()), contents(tmp_path)) == before
