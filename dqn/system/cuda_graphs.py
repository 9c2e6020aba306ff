"""CUDA graphs, as a wrapper that leaves the wrapped code the same on every device.

A DQN update is about a hundred tiny kernels, and launching them from Python takes ten times as
long as running them. A graph launches them all at once.
"""

import gc
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from dqn.system.transfers import upload

Result = TypeVar("Result")

# Lazy set-up (cuDNN plans, workspaces) has to be over before a capture.
EAGER_CALLS = 2


def eager(function: Callable[..., Result], device: torch.device) -> Callable[..., Result]:
    """`function`, with its arguments moved to `device`."""
    return lambda *given: function(*_refill(given, (each.to(device) for each in _tensors(given))))


def graphed(
    function: Callable[..., Result], device: torch.device, *, short_lived: bool = False
) -> Callable[..., Result]:
    """`function`, with its arguments moved to `device`; on CUDA, as a graph.

    Each argument is a tensor, a named tuple of tensors, or None. There is a graph for each set of
    their shapes. The function must not read from the device or depend on Python state that
    changes, and its result lasts only until its next call.
    A `short_lived` function is one that may be freed while others are still in use.
    """
    if device.type != "cuda":
        return eager(function, device)

    graphs: dict[tuple[torch.Size, ...], _Graph[Result]] = {}

    def call(*given: Any) -> Result:
        arguments = _tensors(given)
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in graphs:
            inputs = [torch.empty_like(argument, device=device) for argument in arguments]
            # Freeing a graph frees its stream's cuBLAS workspace, and torch hands out the same 32
            # streams in turn. Those of high priority are a pool apart, so training's are safe.
            stream = torch.cuda.Stream(priority=-1 if short_lived else 0)
            graphs[shapes] = _Graph(
                partial(function, *_refill(given, iter(inputs))), inputs, stream
            )
        return graphs[shapes](*arguments)

    return call


def _tensors(arguments: Sequence[Any]) -> list[Tensor]:
    groups = ([each] if isinstance(each, Tensor) else each or () for each in arguments)
    return [tensor for group in groups for tensor in group]


def _refill(arguments: Sequence[Any], tensors: Iterator[Tensor]) -> list[Any]:
    """The same arguments, with other `tensors` in the order of `_tensors`."""
    return [
        next(tensors)
        if isinstance(each, Tensor)
        else each and each._make(islice(tensors, len(each)))
        for each in arguments
    ]


class _Graph(Generic[Result]):
    """Runs a function eagerly on its first calls, then captures it and replays it.

    The warm-up calls are the caller's own and a capture runs nothing, so each call takes effect
    exactly once and there is no state to restore. What cannot be captured stays eager.
    """

    _result: Result

    def __init__(
        self, function: Callable[[], Result], inputs: list[Tensor], stream: torch.cuda.Stream
    ) -> None:
        self._function = function
        self._inputs = inputs
        self._stream = stream
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0
        self._is_eager = False

    def __call__(self, *arguments: Tensor) -> Result:
        for fixed, argument in zip(self._inputs, arguments, strict=True):
            upload(fixed, argument)
        self._calls += 1
        if self._calls <= EAGER_CALLS:
            return self._warm_up()
        if self._calls == EAGER_CALLS + 1 and not self._is_eager:
            self._capture()
        if self._is_eager:
            return self._function()
        self._graph.replay()
        return self._result

    def _warm_up(self) -> Result:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream), _waits_for_the_gpu() as waits:
            result = self._function()
        torch.cuda.synchronize()
        # A capture that fails is hard on torch, so the usual cause is looked for beforehand.
        if waits and self._calls == EAGER_CALLS:
            self._stay_eager(f"{waits[0]} waits for the GPU")
        return result

    def _capture(self) -> None:
        gc.collect()  # freeing an abandoned graph in the middle of a capture would spoil it
        try:
            # The outer context puts the stream back even where the inner one fails to.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(self._graph, stream=self._stream),
            ):
                self._result = self._function()
        except RuntimeError as error:
            self._stay_eager(str(error).partition("\n")[0])
            # Only a capture that ends well tells torch's generator that none is under way.
            with (
                suppress(RuntimeError),
                torch.cuda.stream(self._stream),
                torch.cuda.graph(torch.cuda.CUDAGraph(), stream=self._stream),
            ):
                self._inputs[0].add_(0)

    def _stay_eager(self, cause: str) -> None:
        self._is_eager = True
        print(
            f"Note: a CUDA graph could not be captured ({cause}). That work runs without one: the "
            "results are the same, but it is several times slower.",
            flush=True,
        )


@contextmanager
def _waits_for_the_gpu() -> Iterator[list[str]]:
    """Afterwards, the list has the file and line of each call that did."""
    places: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    waits = (each for each in caught if "called a synchronizing" in str(each.message))
    places += [f"{each.filename}:{each.lineno}" for each in waits]
