"""CUDA graphs, as a wrapper that leaves the wrapped code the same on every device.

A DQN update is about a hundred tiny kernels, and launching them from Python takes ten times as
long as running them. A graph launches them all at once.
"""

import gc
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")

# Lazy set-up (cuDNN plans, workspaces) has to be over before a capture.
EAGER_CALLS = 2


def graphed(function: Callable[..., Result], device: torch.device) -> Callable[..., Result]:
    """`function` of tensors, with its arguments moved to `device`; on CUDA, as a graph.

    There is a graph for each set of argument shapes. The function must not read from the device or
    depend on Python state that changes, and its result lasts only until its next call.
    """
    if device.type != "cuda":
        return lambda *arguments: function(*(argument.to(device) for argument in arguments))

    graphs: dict[tuple[torch.Size, ...], _Graph[Result]] = {}

    def call(*arguments: Tensor) -> Result:
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in graphs:
            inputs = [torch.empty_like(argument, device=device) for argument in arguments]
            graphs[shapes] = _Graph(function, inputs)
        return graphs[shapes](*arguments)

    return call


class _Graph(Generic[Result]):
    """Runs a function eagerly on its first calls, then captures it and replays it.

    The warm-up calls are the caller's own and a capture runs nothing, so each call takes effect
    exactly once and there is no state to restore.
    """

    _result: Result

    def __init__(self, function: Callable[..., Result], inputs: list[Tensor]) -> None:
        self._function = function
        self._inputs = inputs
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, *arguments: Tensor) -> Result:
        for fixed, argument in zip(self._inputs, arguments, strict=True):
            fixed.copy_(argument)
        self._calls += 1
        if self._calls <= EAGER_CALLS:
            return self._warm_up()
        if self._calls == EAGER_CALLS + 1:
            gc.collect()  # freeing an abandoned graph in the middle of a capture would spoil it
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._result = self._function(*self._inputs)
        self._graph.replay()
        return self._result

    def _warm_up(self) -> Result:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            result = self._function(*self._inputs)
        torch.cuda.synchronize()
        return result
