"""What a CUDA graph demands of the code, checked without a GPU."""

import copy
import warnings

import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeCopyMode, FakeTensorMode

from dqn.algorithm.optimizers import Optimizer
from dqn.replay.buffer import Replay
from dqn.system.transfers import upload
from tests.helpers import CPU, catch_loop, run_to_end, weights
from tests.support.agents import random_transitions
from tests.support.graphs import (
    VARIANTS,
    RecordedGraph,
    pretend_cuda,
)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_acting_sampling_and_learning_run_on_tensors_without_data(monkeypatch, variant):
    loop, without_data = catch_loop(*variant), FakeTensorMode()
    loop.agent.update(random_transitions(8), torch.ones(8))  # which may check a callback's pixels
    loop.agent.optimizer.zero_grad()
    monkeypatch.setattr("dqn.replay.buffer.array_library", lambda device: torch)
    on_a_gpu = Replay(loop.replay.layout, 0.99, CPU)
    with FakeCopyMode(without_data):
        replay, agent = copy.deepcopy((on_a_gpu, loop.agent))
    with without_data:
        indices = torch.zeros(16, dtype=torch.int64)
        assert agent._q_values(replay.observations(indices)).shape == (16, 3)
        assert replay.sequences(indices, 1).valid.shape == (16, 1)
        sums, _ = agent.update(replay.transitions(indices), torch.ones(16))
        assert sums.shape == (2,)
        with pytest.raises(DataDependentOutputException):  # as any read from the device would
            sums[0].item()


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_replaying_recorded_operations_trains_exactly_as_eager_code(monkeypatch, variant):
    # Six environments make one update in some vector steps and two in others: a graph for each.
    overrides = (*variant, "env.num_envs=6", "replay.capacity=120", "steps=228")
    eager = catch_loop(*overrides)
    run_to_end(eager)

    pretend_cuda(monkeypatch)
    recorded = catch_loop(*overrides)
    run_to_end(recorded)

    assert RecordedGraph.replays > 60
    assert torch.equal(weights(recorded.agent.online), weights(eager.agent.online))
    assert recorded.loss_and_q_sums.tolist() == eager.loss_and_q_sums.tolist()


def fail_in_a_capture():
    if torch.utils._python_dispatch._get_current_dispatch_mode():
        raise RuntimeError("operation not permitted when stream is capturing")


def warn_as_torch_does():
    warnings.warn("called a synchronizing CUDA operation", stacklevel=1)


@pytest.mark.filterwarnings("ignore:called a synchronizing")
@pytest.mark.parametrize(
    ("fault", "cause"), [(fail_in_a_capture, "not permitted"), (warn_as_torch_does, "waits for")]
)
def test_what_cannot_be_captured_runs_eagerly_from_intact_state(monkeypatch, capsys, fault, cause):
    eager, descend = catch_loop("recipe=rainbow", "steps=160"), Optimizer.step
    run_to_end(eager)
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(Optimizer, "step", lambda *arguments: (descend(*arguments), fault()))
    run_to_end(fallen_back := catch_loop("recipe=rainbow", "steps=160"))
    assert capsys.readouterr().out.count(cause) == 1
    assert torch.equal(weights(fallen_back.agent.online), weights(eager.agent.online))


class Queue:
    """Stands for a tensor on a GPU, whose copies run later."""

    is_cuda = True

    def __init__(self, dtype):
        self.dtype = dtype

    def copy_(self, source, non_blocking):
        self.queued = source


@pytest.mark.parametrize("shape", [(), (0,), (6, 5), (2000, 2001)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64, torch.float32])
def test_an_upload_queues_a_copy_that_later_changes_do_not_reach(monkeypatch, shape, dtype):
    empty, destination = torch.empty, Queue(dtype)
    monkeypatch.setattr(torch, "empty", lambda shape, dtype, pin_memory: empty(shape, dtype=dtype))
    source = torch.randint(2, shape, generator=torch.Generator().manual_seed(3)).to(dtype).t()
    expected = source.clone()
    upload(destination, source)
    source.copy_(source == 0)
    assert torch.equal(destination.queued, expected)
