"""These need a CUDA GPU or an Apple GPU, and skip without."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from dqn.accel.graphed_policy import GraphedPolicy
from dqn.errors import UserError
from dqn.evaluation.rollouts import on_learner
from dqn.policies.policy import load_policy, make_policy
from dqn.storage.run_dir import BEST_POLICY, LAST_POLICY
from dqn.system import cuda_graphs, devices, transfers
from dqn.system.job_resources import JobResources
from dqn.training.best_policy import policy_info
from tests.helpers import CPU, catch_loop, fit, run_to_end, train, weights
from tests.support.agents import CATCH
from tests.support.graphs import VARIANTS
from tests.support.resuming import BUSY, record, train_with_stops

pytestmark = pytest.mark.usefixtures("small_chunks_and_logs")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")
needs_mps = pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no Apple GPU")
on_each = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=needs_cuda), pytest.param("mps", marks=needs_mps)]
)
on_each_learner = pytest.mark.parametrize(
    "place",
    [
        pytest.param(["device=cuda", "learner=torch"], marks=needs_cuda),
        pytest.param(["device=cuda", "learner=triton"], marks=needs_cuda),
        pytest.param(["device=mps"], marks=needs_mps),
    ],
    ids=" ".join,
)


def current_policy(loop):
    return make_policy(policy_info(loop, ()), loop.agent.online.state_dict(), loop.agent.device)


def trained_weights(*overrides):
    loop = catch_loop("env.num_envs=6", *overrides)
    run_to_end(loop)
    return weights(loop.agent.online)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_graphs_equal_eager_code(monkeypatch, variant, precision):
    variant = (*variant, f"precision={precision}")
    captured = trained_weights("device=cuda", *variant)
    monkeypatch.setattr(cuda_graphs, "EAGER_CALLS", 10**9)
    assert torch.equal(captured, trained_weights("device=cuda", *variant))


@needs_cuda
@pytest.mark.parametrize("recipe", ["nature", "quick", "rainbow"])
def test_graphs_of_the_triton_kernels_equal_eager_code(monkeypatch, capsys, recipe):
    overrides = ("device=cuda", f"recipe={recipe}", "learner=triton", "precision=auto")
    captured = trained_weights(*overrides)
    assert "could not" not in capsys.readouterr().out
    monkeypatch.setattr(cuda_graphs, "EAGER_CALLS", 10**9)
    assert torch.equal(captured, trained_weights(*overrides))


@needs_cuda
def test_replay_in_host_memory_changes_nothing(monkeypatch):
    on_gpu = trained_weights("device=cuda")
    monkeypatch.setattr(devices, "room_for_replay", lambda device, *_: {device: 0, CPU: 10**9})
    assert catch_loop("device=cuda").replay.device == CPU
    assert torch.equal(on_gpu, trained_weights("device=cuda"))


@needs_cuda
def test_prioritized_replay_may_be_in_host_memory():
    overrides = ("device=cuda", "replay.on_host=true")
    prioritized = trained_weights(*overrides, "replay.prioritized=true")
    assert prioritized.isfinite().all()
    assert not torch.equal(prioritized, trained_weights(*overrides))


@needs_cuda
def test_a_run_is_the_same_if_the_callers_default_device_is_the_gpu(tmp_path):
    fit(tmp_path / "plain", "device=cuda")
    with torch.device("cuda"):
        fit(tmp_path / "within", "device=cuda")
    assert record(tmp_path / "within") == record(tmp_path / "plain")


@needs_cuda
def test_runs_in_two_threads_share_a_gpu(tmp_path, capsys):
    fit(tmp_path / "alone", "device=cuda")
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda name: fit(tmp_path / name, "device=cuda"), "ab"))
    assert "could not be captured" not in capsys.readouterr().out
    assert record(tmp_path / "a") == record(tmp_path / "b") == record(tmp_path / "alone")


@on_each
def test_float32_agrees_with_the_cpu(device):
    random_play = ("exploration.final_epsilon=1", "steps=160")
    expected = trained_weights(*random_play)
    actual = trained_weights(*random_play, f"device={device}")
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@on_each_learner
def test_it_learns_to_catch(place):
    episodes = run_to_end(catch_loop(*CATCH, *place, "precision=auto"))
    assert np.mean([episode.score for episode in episodes[-200:]]) > 0.9


@on_each_learner
def test_a_seed_repeats_with_the_full_network_and_evaluation(tmp_path, place):
    full = ("preprocess.size=[84,84]", "network.channels=[32,64,64]", "network.hidden_units=512")
    short_games = ("env.max_episode_frames=200", "eval.episodes=12", "precision=auto")
    for name in "ab":
        train(tmp_path / name, *full, *short_games, *place)
    first, again = ((tmp_path / name / BEST_POLICY).read_bytes() for name in "ab")
    assert first == again


@on_each_learner
@pytest.mark.parametrize("recipe", ["nature", "rainbow", "btr"])
def test_a_run_resumes_exactly(tmp_path, place, recipe):
    if recipe == "btr" and "learner=triton" in place:
        pytest.skip("it has no kernels for that trunk")
    overrides = (*BUSY, f"recipe={recipe}", *place, "precision=auto")
    train(tmp_path / "whole", *overrides)
    train_with_stops(tmp_path / "cut", [90, 200, 330], *overrides)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


@on_each
def test_a_run_moves_to_the_cpu_and_back(tmp_path, capsys, device):
    for steps, place in [(200, device), (300, "cpu"), (400, device)]:
        result = train(tmp_path, f"steps={steps}", f"device={place}", "precision=auto")
        assert (result["path"] == "fused") == (place == "cpu")
    assert result["updates"] == 75
    assert capsys.readouterr().out.count("device was") == 2


@needs_cuda
def test_an_upload_neither_waits_nor_sees_later_changes_to_its_source():
    source, rows = torch.zeros(100_000), torch.zeros(50, 100_000, device="cuda")
    busy = torch.randn(4096, 4096, device="cuda")
    for _ in range(2):  # the first round allocates the pinned buffers, which may wait
        torch.cuda.synchronize()
        for _ in range(50):
            busy @ busy
        for number, row in enumerate(rows):
            transfers.upload(row, source.fill_(number))
    assert not torch.cuda.current_stream().query()
    assert torch.equal(rows.cpu(), torch.arange(50.0)[:, None].expand(rows.shape))


@needs_cuda
@pytest.mark.parametrize("recipe", ["nature", "rainbow"])
def test_no_result_depends_on_when_the_host_waits(monkeypatch, recipe):
    overrides = ("device=cuda", f"recipe={recipe}")
    queued = trained_weights(*overrides)
    for user in ("system.cuda_graphs", "replay.buffer", "replay.frames"):
        monkeypatch.setattr(f"dqn.{user}.upload", torch.Tensor.copy_)
    monkeypatch.setattr(transfers, "current_resources", lambda: JobResources(jobs=2))
    assert torch.equal(queued, trained_weights(*overrides))


@needs_cuda
@pytest.mark.parametrize("recipe", ["nature", "rainbow", "iqn", "btr"])
def test_a_graphed_policy_equals_the_plain_one_in_any_thread(recipe, capsys):
    plain = current_policy(catch_loop("device=cuda", f"recipe={recipe}"))
    graphed = on_learner(plain, "auto")
    assert isinstance(graphed, GraphedPolicy) and "could not" not in capsys.readouterr().out
    rng = np.random.default_rng(0)
    batches = [rng.integers(256, size=(n, 4, 36, 36), dtype=np.uint8) for n in range(1, 40)]
    with ThreadPoolExecutor(4) as threads:
        for batch, found in zip(batches, threads.map(graphed.q_values, batches), strict=True):
            assert np.array_equal(found, plain.q_values(batch))


@needs_cuda
def test_freeing_many_policies_leaves_training_as_it_was():
    loop = catch_loop("env.num_envs=6", "device=cuda")
    while loop.steps < loop.config.steps:
        loop.step()
        if loop.steps > 150:  # over 32 times, so that torch's pool of streams comes round
            on_learner(current_policy(loop), "auto")
    assert torch.equal(weights(loop.agent.online), trained_weights("device=cuda"))


@on_each
def test_divergence_is_found_before_anything_is_written(tmp_path, device):
    with pytest.raises(UserError, match="diverged"):
        train(tmp_path, "recipe=cleanrl", "optimizer.lr=1e30", f"device={device}")
    assert all(
        each.isfinite().all() for each in load_policy(tmp_path / LAST_POLICY).network.parameters()
    )
