"""Training from a stored run's replay buffer."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

import dqn
from dqn.errors import UserError
from dqn.replay.buffer import Replay
from tests.helpers import TINY, train
from tests.support.policies import FIXTURES
from tests.support.resuming import VECTORS, record, train_with_stops

CQL = "+callbacks.cql._target_=cql.CQL"


@pytest.fixture(autouse=True)
def examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")


def as_set(batch):
    return {
        b"".join((each + 0).numpy().tobytes() for each in row) for row in zip(*batch, strict=True)
    }


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("steps", [120, 400], ids=["short", "wrapped around"])
def test_it_learns_only_from_the_sources_transitions_and_takes_no_step(
    tmp_path, monkeypatch, capsys, small_chunks_and_logs, steps
):
    train(tmp_path / "source", f"{steps=}", "env.max_episode_frames=15", base=VECTORS)
    stored = set().union(*map(as_set, dqn.load_run(tmp_path / "source").replay_transitions()))
    drawn, read = set(), Replay.transitions
    monkeypatch.setattr(
        Replay, "transitions", lambda *it: drawn.update(as_set(read(*it))) or read(*it)
    )
    monkeypatch.setattr(CartPoleEnv, "step", None)
    summary = train(tmp_path / "offline", f"offline.source={tmp_path / 'source'}", base=VECTORS)
    assert (summary["steps"], summary["updates"], summary["episodes"]) == (400, 100, 0)
    assert len(drawn) > 100 and drawn <= stored
    assert "Their returns stop only at game over" in capsys.readouterr().out


@pytest.mark.slow
def test_cql_resumes_exactly_even_once_the_source_is_gone(tmp_path, small_chunks_and_logs, capsys):
    source = shutil.copytree(FIXTURES / "run_v1_callback", tmp_path / "source")
    options = ("game=Breakout", f"offline.source={source}", CQL, "steps=120", "agent.n_step=3")
    options += ("replay.prioritized=true", "network.standardize_pixels=true", "log.every_steps=40")
    train(tmp_path / "whole", *options, base=TINY)
    train_with_stops(tmp_path / "cut", [52], *options, base=TINY, finish=False)
    shutil.rmtree(source)
    train(tmp_path / "cut", *options, base=TINY)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    said = capsys.readouterr().out
    assert "stop at a lost life too" in said and "compiled learner as a layer" in said


@pytest.mark.slow
def test_cql_imitates_the_data_where_plain_q_learning_does_not(tmp_path):
    class PushesLeft(dqn.Callback):
        def choose_actions(self, trainer, choice):
            return 0 * choice.actions

        def collect(self, trainer, steps):
            return steps._replace(rewards=0 * steps.rewards)

    common = {"eval.episodes": 0, "steps": 800}
    collecting = common | {"run_dir": tmp_path / "source"}
    source = dqn.Trainer("CartPole-v1", "vector", collecting, [PushesLeft()]).fit()
    observations = next(source.replay_transitions()).observations.flatten(1).numpy()
    gaps = []
    for name, own in [("plain", {}), ("cql", {"callbacks.cql._target_": "cql.CQL"})]:
        settings = common | own | {"run_dir": tmp_path / name, "offline.source": source.path}
        q_values = (
            dqn.Trainer("CartPole-v1", "vector", settings).fit().policy().q_values(observations)
        )
        gaps.append(np.mean(q_values[:, 0] - q_values[:, 1]))
    assert abs(gaps[0]) < 0.2 and gaps[1] > 1


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("game=Pong", "game=breakout there, pong here"),
        ("game=Breakout preprocess.stack=2", "preprocess.stack=4 there, 2 here"),
        ("game=Breakout env.full_action_space=true", "env.full_action_space=false there"),
        ("game=Breakout recipe=pqn", "no new steps, so it has no rollouts"),
        ("game=Breakout offline.source=nowhere", "there is no state/"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", f"offline.source={FIXTURES / 'run_v1_callback'}", *options.split())
    assert not (tmp_path / "run").exists()


def test_a_callback_that_would_never_be_called_is_refused(tmp_path):
    options = ("game=Breakout", f"offline.source={FIXTURES / 'run_v1_callback'}")
    with pytest.raises(UserError, match="RND chooses actions or collects steps"):
        train(tmp_path / "run", *options, "+callbacks.rnd._target_=rnd.RND")


@pytest.mark.slow
def test_a_stored_episode_tells_a_lost_life_from_the_games_end(tmp_path):
    train(tmp_path, "game=Breakout", "env.num_envs=1", "steps=500", "replay.warmup_steps=500")
    whole = next(dqn.load_run(tmp_path).replay_episodes())
    assert (whole.terminal.sum(), whole.lost_life.sum(), whole.lost_life[-1]) == (5, 4, False)
