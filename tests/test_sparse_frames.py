"""Sparse frames against whole ones, and memory that runs short."""

import re
import shlex
import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn.accel.compiled import sparse_frames
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.config import games
from dqn.environments.vector.interface import StepResult
from dqn.errors import UserError
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout, measured_shares
from dqn.storage.run_dir import read_summary
from dqn.training import memory_watch
from dqn.training.checkpoint import read_state
from scripts.frame_shares import measure_share
from tests.helpers import CPU, train
from tests.support.resuming import record


def changing_frames(layout, rng, moving_share, new_scene_rate):
    shape = (layout.num_envs, *layout.frame_shape)
    scenes = rng.integers(256, size=shape, dtype=np.uint8)
    while True:
        is_new = rng.random(layout.num_envs) < new_scene_rate
        scenes[is_new] = rng.integers(256, size=(is_new.sum(), *shape[1:]))
        noise = rng.integers(256, size=shape, dtype=np.uint8)
        yield np.where(rng.random(shape) < moving_share, noise, scenes)


layouts = st.builds(
    ReplayLayout,
    capacity=st.integers(1, 30),
    num_envs=st.integers(1, 4),
    frame_shape=st.sampled_from([(1, 3), (16, 32), (23, 23), (19, 27), (13, 15, 3), (84, 84)]),
    stack=st.integers(1, 4),
    n_step=st.integers(1, 3),
    min_truncation_steps=st.just(1),
    padding=st.sampled_from(["zero", "repeat"]),
    max_truncations=st.just(3),
)


@settings(max_examples=50)
@given(layouts, st.sampled_from([0, 0.01, 0.3, 1]), st.sampled_from([0, 0.1]), st.integers(1, 9))
def test_batches_are_the_same_bytes(layout, moving_share, new_scene_rate, background_rows):
    rng = np.random.default_rng(0)
    frames = changing_frames(layout, rng, moving_share, new_scene_rate)
    dense, sparse = Replay(layout, 0.5, CPU), Replay(layout, 0.5, CPU, SparseFrames(layout))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_frames, "_BACKGROUND_ROWS", background_rows)
        first = next(frames)
        for replay in (dense, sparse):
            replay.start(first)
        for vector_step in range(2 * layout.rows + 5):
            over, truncated = rng.random((2, layout.num_envs)) < 0.1
            last = {env: next(frames)[env] for env in np.flatnonzero(truncated & ~over)}
            rewards = np.zeros(layout.num_envs, np.float32)
            result = StepResult(next(frames), rewards, over, over | truncated, last, [])
            for replay in (dense, sparse):
                replay.add(np.zeros(layout.num_envs, np.int64), result)
                if vector_step == layout.rows:
                    replay.truncate(first)
            indices = dense.indices_in(dense.complete_vector_steps)
            assert all(map(torch.equal, sparse.transitions(indices), dense.transitions(indices)))


@pytest.mark.parametrize(("moving_share", "most_bytes"), [(0.002, 400), (1, 7_300)])
def test_what_leaves_the_ring_is_freed_and_the_count_of_bytes_is_true(moving_share, most_bytes):
    layout = ReplayLayout(4_000, 8, (84, 84), 4, 1, 27_000)
    frames = changing_frames(layout, np.random.default_rng(0), moving_share, 0)
    rows, store = [torch.from_numpy(next(frames)) for _ in range(50)], SparseFrames(layout)
    empty_bytes = store.nbytes
    tracemalloc.start()
    for vector_step in range(3 * layout.rows):
        store.write(vector_step % layout.rows * 8, rows[vector_step % 50])
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert store.nbytes - empty_bytes == pytest.approx(used, rel=0.1)
    assert store.nbytes < most_bytes * layout.ring_size


def test_every_game_has_an_estimate():
    assert list(measured_shares()) == games.playable_games()


@pytest.mark.slow
@pytest.mark.parametrize("game", ["breakout", "air_raid"])
def test_the_estimates_are_what_the_store_takes_now(game):
    assert measure_share(game) == pytest.approx(measured_shares()[game], rel=0.03)


@pytest.mark.slow
def test_a_run_is_the_same_with_whole_frames(tmp_path, monkeypatch):
    options = ("game=Breakout", "replay.capacity=200", "env.max_episode_frames=200")
    sparse = train(tmp_path / "sparse", *options)["replay"]["bytes"]
    monkeypatch.setattr(ReplayLayout, "can_be_sparse", False)
    assert train(tmp_path / "dense", *options)["replay"]["bytes"] > 3 * sparse
    assert record(tmp_path / "sparse") == record(tmp_path / "dense")


@pytest.mark.slow
def test_short_of_memory_a_run_saves_and_can_go_on_smaller(tmp_path, monkeypatch, capsys):
    options = ("steps=2400", "replay.capacity=5000", "replay.prioritized=true")
    options += ("agent.update_every_steps=40",)
    with monkeypatch.context() as patch, pytest.raises(UserError, match="saved and") as stop:
        patch.setattr(memory_watch, "_needed_bytes", lambda loop: 1)
        patch.setattr(memory_watch, "free_memory_bytes", lambda: 0)
        train(tmp_path, *options)
    assert read_summary(tmp_path)["status"] == "interrupted"
    assert read_state(tmp_path)["loop"]["steps"] == 2000

    advice = shlex.split(re.search("Or add (.*) to go on", str(stop.value))[1])
    assert advice == ["replay.capacity=1000", f"run_dir={tmp_path}"]
    assert train(tmp_path, *options, advice[0])["steps"] == 2400
    assert "replay.capacity was 5000 and is 1000" in capsys.readouterr().out
    assert len(read_state(tmp_path)["loop"]["sampler"]["weights"]) == 1000
    with pytest.raises(UserError, match="capacity: 1000 in the run, 5000 now"):
        train(tmp_path, *options, "steps=2800")
