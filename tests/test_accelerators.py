"""These need a CUDA card or an Apple GPU, and skip without."""

import numpy as np
import pytest
import torch

from dqn.accel import cuda_graphs
from dqn.storage.run_dir import BEST_POLICY
from dqn.system import devices
from tests.helpers import CPU, catch_loop, run_to_end, train, weights
from tests.test_capture import VARIANTS
from tests.test_loop import CATCH
from tests.test_resume import BUSY, record, small_chunks_and_logs, train_with_stops  # noqa: F401

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no Apple GPU")
on_each = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)


def trained_weights(*overrides):
    loop = catch_loop("env.num_envs=6", *overrides)
    run_to_end(loop)
    return weights(loop.learner.online)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_graphs_equal_eager_code(monkeypatch, variant, precision):
    variant = (*variant, f"precision={precision}")
    captured = trained_weights("device=cuda", *variant)
    monkeypatch.setattr(cuda_graphs, "EAGER_CALLS", 10**9)
    assert torch.equal(captured, trained_weights("device=cuda", *variant))


@needs_cuda
def test_replay_in_host_memory_changes_nothing(monkeypatch):
    on_card = trained_weights("device=cuda")
    monkeypatch.setattr(devices, "room_for_replay", lambda device, *_: {device: 0, CPU: 10**9})
    assert catch_loop("device=cuda").replay.device == CPU
    assert torch.equal(on_card, trained_weights("device=cuda"))


@on_each
def test_float32_agrees_with_the_cpu(device):
    random_play = ("exploration.final_epsilon=1", "steps=160")
    expected = trained_weights(*random_play)
    actual = trained_weights(*random_play, f"device={device}")
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@on_each
def test_it_learns_to_catch(device):
    episodes = run_to_end(catch_loop(*CATCH, f"device={device}", "precision=auto"))
    assert np.mean([episode.score for episode in episodes[-200:]]) > 0.9


@on_each
def test_a_seed_repeats_with_the_full_network_and_evaluation(tmp_path, device):
    full = ("preprocess.size=[84,84]", "network.channels=[32,64,64]", "network.hidden_units=512")
    short_games = ("env.max_episode_frames=200", "eval.episodes=12", "precision=auto")
    for name in "ab":
        train(tmp_path / name, *full, *short_games, f"device={device}")
    first, again = ((tmp_path / name / BEST_POLICY).read_bytes() for name in "ab")
    assert first == again


@on_each
@pytest.mark.parametrize("recipe", ["nature", "rainbow", "btr"])
def test_a_run_resumes_exactly(tmp_path, device, recipe):
    overrides = (*BUSY, f"recipe={recipe}", f"device={device}", "precision=auto")
    train(tmp_path / "whole", *overrides)
    train_with_stops(tmp_path / "cut", [90, 200, 330], *overrides)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


@on_each
def test_a_run_moves_to_the_cpu_and_back(tmp_path, capsys, device):
    for steps, place in [(200, device), (300, "cpu"), (400, device)]:
        result = train(tmp_path, f"steps={steps}", f"device={place}", "precision=auto")
    assert result["updates"] == 75
    assert capsys.readouterr().out.count("Note: device was") == 2
