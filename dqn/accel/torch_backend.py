"""torch with a faster first layer, on any device; and on CUDA, as graphs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor

from dqn.accel.space_to_depth import accelerate
from dqn.algorithm.backend import Backend, Result
from dqn.algorithm.optimizers import Optimizer
from dqn.config.settings import TrainConfig
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions
from dqn.system.cuda_graphs import graphed

_MAX_RETIRED_GRAPHS = 16  # each keeps its memory, so networks that keep changing go without any


class TorchBackend(Backend):
    def __init__(
        self, online: QNetwork, target: QNetwork, replay: Replay, config: TrainConfig
    ) -> None:
        super().__init__(online, target, replay, config)
        # Replay is in host memory where the GPU is too small, so it has graphs of its own.
        self._observations = graphed(replay.observations, replay.device)
        self._transitions = graphed(replay.transitions, replay.device)
        self._sequences: dict[int, Callable[..., Sequences]] = {}
        self._graphs: dict[Callable[..., Any], Callable[..., Any]] = {}
        self._may_capture = True
        self._retired_graphs: list[object] = []

    def make_optimizer(self, weights: list[Tensor]) -> Optimizer:
        self._optimizer = self._new_optimizer(weights)
        return self._optimizer

    def observations(self, indices: Tensor) -> Tensor:
        return self._lasting(self._observations(indices))

    def transitions(self, indices: Tensor) -> Transitions:
        return Transitions(*map(self._lasting, self._transitions(indices)))

    def sequences(self, indices: Tensor, steps: int) -> Sequences:
        if steps not in self._sequences:
            read = partial(self._replay.sequences, steps=steps)
            self._sequences[steps] = graphed(read, self._replay.device)
        return Sequences(*map(self._lasting, self._sequences[steps](indices)))

    def run(self, function: Callable[..., Result], *arguments: Any, learns: bool = False) -> Result:
        if not self._may_capture:
            return super().run(function, *arguments)
        if function not in self._graphs:
            self._graphs[function] = graphed(partial(self._with_gradients, function), self._device)
        result: Result
        result, gradients = self._graphs[function](*arguments)
        # Each graph writes gradients to places of its own, and `grad` should show the last ones.
        for weight, gradient in gradients.items() if learns else ():
            weight.grad = gradient
        return result

    def renew_graphs(self, may_capture: bool) -> None:
        # Freeing a graph would free the cuBLAS workspace of a stream that a later one may share.
        self._retired_graphs += self._graphs.values()
        self._graphs = {}
        self._may_capture = may_capture and len(self._retired_graphs) < _MAX_RETIRED_GRAPHS

    @property
    def _reads_by_graphs(self) -> bool:
        return self._replay.device.type == "cuda"

    def _lasting(self, tensor: Tensor) -> Tensor:
        """A graph overwrites its result at its next call, and a user's code may keep this one."""
        return tensor.clone() if self._reads_by_graphs and not self._may_capture else tensor

    def _with_gradients(
        self, function: Callable[..., Result], *arguments: Any
    ) -> tuple[Result, dict[Tensor, Tensor]]:
        return function(*arguments), self._optimizer.gradients()

    def _new_optimizer(self, weights: list[Tensor]) -> Optimizer:
        return super().make_optimizer(weights)

    def prepare(self, network: QNetwork) -> None:
        accelerate(network)
