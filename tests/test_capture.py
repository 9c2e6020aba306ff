"""What a CUDA graph demands of the code, checked without a card."""

import copy
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeCopyMode, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dqn.accel import cuda_graphs
from tests.helpers import catch_loop, run_to_end, weights

VARIANTS = [
    ("recipe=nature",),
    ("recipe=dopamine",),
    ("recipe=cleanrl", "precision=bfloat16"),
    ("recipe=quick", "agent.double=true", "agent.update_every_steps=4"),
    *[(f"recipe={name}",) for name in ("double", "prioritized", "c51", "munchausen", "rainbow")],
    ("recipe=qrdqn", "network.quantiles=5"),
    ("recipe=iqn", "network.iqn_samples=3"),
    ("recipe=der", "agent.update_every_steps=4", "network.layer_norm=true"),
    ("recipe=btr", "agent.update_every_steps=4"),
]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_acting_sampling_and_learning_run_on_tensors_without_data(variant):
    loop, without_data = catch_loop(*variant), FakeTensorMode()
    with FakeCopyMode(without_data):
        replay, agent = copy.deepcopy((loop.replay, loop.learner))
    with without_data:
        slots = torch.zeros(16, dtype=torch.int64)
        assert agent.greedy_actions(replay.stacks(slots)).shape == (16,)
        sums, _ = agent.learn(torch.ones(16), *replay.transitions(slots))
        assert sums.shape == (2,)
        with pytest.raises(DataDependentOutputException):  # as any read from the device would
            sums[0].item()


class RecordedGraph(TorchDispatchMode):
    """A CUDA graph's behaviour, on the CPU.

    A capture records operations and has no effect. A replay runs them again on the same tensors
    and the same Python numbers, with none of the Python code around them.
    """

    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.undo = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a read by the host"
        assert operation is not torch.ops.aten.lift_fresh.default, "a tensor of host data"
        if operation._schema.is_mutable:
            self.undo += [(each.data, each.detach().clone()) for each in tensors_in(args)]
        result = operation(*args, **kwargs)
        self.operations.append((operation, args, kwargs, tree_map_only(torch.Tensor, same, result)))
        return result

    def replay(self):
        RecordedGraph.replays += 1
        with torch.no_grad():
            for operation, args, kwargs, captured in self.operations:
                result = operation(*args, **kwargs)
                for old, new in zip(tensors_in(captured), tensors_in(result), strict=True):
                    if old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def same(tensor):
    """The same memory through another handle, so that autograd may still adopt a gradient."""
    return tensor.detach()


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


@contextmanager
def record(graph, stream):
    with torch.random.fork_rng(), graph:
        yield
    for tensor, before in reversed(graph.undo):
        tensor.copy_(before)


class PretendCard(str):
    type = "cuda"


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_replaying_recorded_operations_trains_exactly_as_eager_code(monkeypatch, variant):
    # Six environments make one update in some turns and two in others: a graph for each.
    overrides = (*variant, "env.num_envs=6", "replay.capacity=120", "steps=300")
    eager = catch_loop(*overrides)
    run_to_end(eager)

    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", record)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    for user in ("dqn.accel.torch_learner.graphed", "dqn.replay.samplers.graphed"):
        monkeypatch.setattr(user, lambda f, _: cuda_graphs.graphed(f, PretendCard("cpu")))
    recorded = catch_loop(*overrides)
    run_to_end(recorded)

    assert RecordedGraph.replays > 100
    assert torch.equal(weights(recorded.learner.online), weights(eager.learner.online))
    assert recorded.loss_and_q_sums.tolist() == eager.loss_and_q_sums.tolist()
