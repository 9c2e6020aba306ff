"""What a CUDA graph demands of the code, checked without a GPU."""

import copy
import warnings
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, FakeCopyMode, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dqn.accel import cuda_graphs
from dqn.algorithm.agent import Agent
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout
from tests.helpers import CPU, catch_loop, run_to_end, weights

VARIANTS = [
    ("recipe=nature",),
    ("recipe=dopamine",),
    ("recipe=cleanrl", "precision=bfloat16"),
    ("recipe=quick", "agent.double=true", "agent.update_every_steps=4"),
    *[(f"recipe={name}",) for name in ("double", "prioritized", "c51", "munchausen", "rainbow")],
    ("recipe=qrdqn", "network.quantiles=5"),
    ("recipe=iqn", "network.iqn_samples=3"),
    ("recipe=der", "agent.update_every_steps=4", "network.layer_norm=true"),
    ("recipe=drq", "agent.update_every_steps=4", "optimizer.name=adamw", "optimizer.final_lr=0"),
    ("recipe=nature", "optimizer.final_lr=0", "agent.target_tau=0.1"),
    ("recipe=btr", "agent.update_every_steps=4"),
]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_acting_sampling_and_learning_run_on_tensors_without_data(variant):
    loop, without_data = catch_loop(*variant), FakeTensorMode()
    on_a_gpu = Replay(loop.replay.layout, 0.99, CPU)
    with FakeCopyMode(without_data):
        replay, agent = copy.deepcopy((on_a_gpu, loop.learner))
    with without_data:
        indices = torch.zeros(16, dtype=torch.int64)
        assert agent.greedy_actions(replay.observations(indices)).shape == (16,)
        more = replay.sequences(indices, 1) if "recipe=drq" in variant else ()
        sums, _ = agent.learn(torch.ones(16), *replay.transitions(indices), *more)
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
    try:
        with torch.random.fork_rng(), graph:
            yield
    finally:
        for tensor, before in reversed(graph.undo):
            tensor.copy_(before)


class PretendGpu(str):
    type = "cuda"


def pretend_cuda(monkeypatch):
    monkeypatch.setattr(ReplayLayout, "can_be_sparse", False)
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", record)
    monkeypatch.setattr(torch.cuda, "Stream", lambda priority: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    for user in ("dqn.accel.torch_learner.graphed", "dqn.replay.samplers.graphed"):
        monkeypatch.setattr(user, lambda f, _: cuda_graphs.graphed(f, PretendGpu("cpu")))
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS, ids=" ".join)
def test_replaying_recorded_operations_trains_exactly_as_eager_code(monkeypatch, variant):
    # Six environments make one update in some vector steps and two in others: a graph for each.
    overrides = (*variant, "env.num_envs=6", "replay.capacity=120", "steps=300")
    eager = catch_loop(*overrides)
    run_to_end(eager)

    pretend_cuda(monkeypatch)
    recorded = catch_loop(*overrides)
    run_to_end(recorded)

    assert RecordedGraph.replays > 100
    assert torch.equal(weights(recorded.learner.online), weights(eager.learner.online))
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
    eager, descend = catch_loop("recipe=rainbow", "steps=160"), Agent._descend
    run_to_end(eager)
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(Agent, "_descend", lambda *arguments: (descend(*arguments), fault()))
    run_to_end(fallen_back := catch_loop("recipe=rainbow", "steps=160"))
    assert capsys.readouterr().out.count(cause) == 1
    assert torch.equal(weights(fallen_back.learner.online), weights(eager.learner.online))
