"""ALE's modes, difficulties, full action set and RAM; grids; and discrete observations."""

import gymnasium
import numpy as np
import pytest

import dqn
from tests import toys
from tests.helpers import train
from tests.support.inputs import SMALL
from tests.support.policies import evaluate
from tests.support.resuming import record, train_with_stops


def test_a_variants_ram_is_that_of_ales_own_environment():
    variant = {"mode": 4, "difficulty": 1, "full_action_space": True}
    ours = dqn.make_env("Breakout", "ram", noop_max=0, sticky=0.25, stack=1, **variant)
    theirs, usual = (
        gymnasium.make("ALE/Breakout-v5", obs_type="ram", **options)
        for options in (variant, {"full_action_space": True})
    )
    for env in (ours, theirs, usual):
        env.reset(seed=0)
    for action in np.random.default_rng(0).integers(18, size=100):
        found, expected, other = (env.step(action)[0] for env in (ours, theirs, usual))
        np.testing.assert_array_equal(found, expected, strict=True)
    assert not np.array_equal(found, other)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["env.full_action_space=true", "env.mode=1"])
def test_a_policy_keeps_its_variant(tmp_path, capsys, variant):
    train(tmp_path / "run", variant, "steps=8", "env.num_envs=1", "env.max_episode_frames=40")
    env = dqn.load_policy(tmp_path / "run").make_env()
    result = evaluate(tmp_path / "run", "episodes=1", f"out={tmp_path}/a.json")
    assert variant.removeprefix("env.") in capsys.readouterr().out
    is_full = "full" in variant
    assert env.action_space.n == (18 if is_full else 6)
    assert result["protocol"].get("mode") == (None if is_full else 1)
    assert (result["human_normalized"] is not None) == is_full


def test_a_grid_is_unscaled_and_a_discrete_observation_is_one_hot():
    observation, _ = dqn.make_env("tests.toys:MiniGrid-v0", "grid").reset()
    np.testing.assert_array_equal(observation, toys.Grid.VIEW[None].astype(np.float32), strict=True)
    assert dqn.make_env("FrozenLake-v1", stack=1).reset()[0].tolist() == [1] + [0] * 15


@pytest.mark.slow
def test_minatar_resumes_exactly_and_the_opening_line_says_what_is_seen(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("dqn.environments.vector.resumable.reseed_after_vector_steps", lambda _: 1)
    options = ("game=MinAtar/Breakout", "recipe=minatar", "agent.update_every_steps=8")
    train(tmp_path / "whole", *options, base=SMALL)
    train_with_stops(tmp_path / "cut", range(140, 400, 20), *options, base=SMALL)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    assert "sees each 10x10x4 grid, unscaled, in a stack of 1" in capsys.readouterr().out
