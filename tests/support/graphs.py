"""A CUDA graph's behaviour, on the CPU."""

from contextlib import contextmanager, nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from dqn.replay.layout import ReplayLayout
from dqn.system import cuda_graphs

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
    ("recipe=pqn", "agent.rollout_steps=3", "agent.epochs=3", "replay.warmup_steps=0"),
]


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
    monkeypatch.setattr("dqn.replay.buffer.array_library", lambda device: torch)
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", record)
    monkeypatch.setattr(torch.cuda, "Stream", lambda priority: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    for user in ("dqn.accel.torch_backend.graphed", "dqn.replay.samplers.graphed"):
        monkeypatch.setattr(user, lambda f, _: cuda_graphs.graphed(f, PretendGpu("cpu")))
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", lambda mode: None)
