"""What other people's environments return, and settings with which nothing can be learned."""

import time

import numpy as np
import pytest

import dqn
from dqn.errors import UserError
from dqn.storage.run_dir import read_summary
from dqn.training.checkpoint import read_state
from tests import toys
from tests.helpers import train
from tests.support.resuming import VECTORS


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("name", "workers", "value"),
    [
        ("NanReward", 0, "the reward nan"),
        ("InfiniteObservation", 0, r"the observation -inf at index \[2\]"),
        ("HugeReward", 0, r"the reward 1e\+39"),
        ("NoReward", 0, "the reward None"),
        ("ShortObservation", 0, r"the observation with shape \(5,\)"),
        ("NanReward", 2, "the reward nan"),
    ],
)
def test_a_bad_value_is_blamed_on_its_environment_and_never_stored(
    tmp_path, monkeypatch, name, workers, value
):
    game = f"tests.toys:{name}-v0"
    monkeypatch.setattr(time, "monotonic", time.perf_counter)  # on Windows it ticks every 16 ms
    options = (f"game={game}", f"env.workers={workers}", "checkpoint.every_seconds=1e-9")
    with pytest.raises(UserError, match=f"At step 240 of training: {game} returned {value}"):
        train(tmp_path, *options, "replay.capacity=500", base=VECTORS)
    assert read_summary(tmp_path)["status"] == "failed"
    state = read_state(tmp_path)
    assert state["loop"]["steps"] == 236
    assert all(np.isfinite(column).all() for column in state["replay"]["tail"].values())


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("name", ["NoLives", "ListOfLives"])
def test_lives_mean_nothing_outside_atari(tmp_path, name):
    assert train(tmp_path, f"game=tests.toys:{name}-v0", "steps=260", base=VECTORS)["steps"] == 260


def test_a_small_grid_keeps_its_codes(tmp_path):
    game = "tests.toys:MiniGrid-v0"
    train(tmp_path, f"game={game}", "steps=8", "preprocess.stack=1", base=VECTORS)
    observation, _ = dqn.load_policy(tmp_path).make_env(game=game).reset()
    np.testing.assert_array_equal(observation, toys.Grid.VIEW.flatten())


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("setting", "learns"),
    [
        ("agent.n_step=30", False),
        ("agent.n_step=29", True),
        ("agent.update_every_steps=21", False),
        ("agent.update_every_steps=20", True),
    ],
)
def test_a_run_says_so_if_and_only_if_it_will_make_no_update(tmp_path, capsys, setting, learns):
    updates = train(tmp_path, "steps=120", setting, base=VECTORS)["updates"]
    assert (updates > 0) == learns
    assert (f"{setting}, so it will learn nothing" in capsys.readouterr().out) != learns


def test_a_batch_that_cannot_fit_is_refused_at_once(tmp_path):
    with pytest.raises(UserError, match=r"agent\.batch_size=100000000000: one batch needs"):
        train(tmp_path / "run", "agent.batch_size=1e11", base=VECTORS)
    assert not (tmp_path / "run").exists()
