"""The torch `Learner`: the agent itself on any device, and on CUDA as graphs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from dqn.accel.cpu_layers import adapt_to_cpu, rounded_once
from dqn.accel.cuda_graphs import eager, graphed
from dqn.accel.space_to_depth import accelerate
from dqn.accel.transfers import download
from dqn.algorithm.agent import Agent
from dqn.algorithm.extensions.callbacks import Callback, overrides
from dqn.algorithm.extensions.hooked_agent import HookedAgent
from dqn.algorithm.learner import Learner
from dqn.config.settings import TrainConfig
from dqn.networks.heads import Prediction
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay


class TorchLearner(Learner):
    def __init__(self, network: QNetwork, replay: Replay, config: TrainConfig) -> None:
        self._prepare(network, config)
        super().__init__(network, replay, config)
        # Replay is in host memory where the GPU is too small, so it has graphs of its own.
        self._observations = graphed(replay.observations, replay.device)
        self._transitions = graphed(replay.transitions, replay.device)
        self._greedy_actions = graphed(self.greedy_actions, self.device)
        self._learn = graphed(self.learn, self.device)
        # A CUDA graph keeps the network it was captured with, and a user's may change as it runs.
        self._may_defer_copy = self.device.type == "cpu" and not config.network.custom
        self._copy_is_due = False

    def act(self, indices: Tensor) -> Tensor:
        return download(self._greedy_actions(self._observations(indices)))

    def learn_from(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._learn(weights, *self._transitions(indices))

    def learn(self, weights: Tensor, *transitions: Tensor) -> tuple[Tensor, Tensor]:
        if not (self._copy_is_due and self._bfloat16 and len(weights) == self._batch_size):
            return super().learn(weights, *transitions)
        with rounded_once(self.online):  # which gives the targets too
            return super().learn(weights, *transitions)

    def blend_target(self, tau: float) -> None:
        """A whole copy after each update waits until someone looks at the target network."""
        if tau == 1 and self._may_defer_copy:
            self._copy_is_due = True
        else:
            super().blend_target(tau)

    def lend(self) -> Agent:
        if self._copy_is_due:
            self.sync_target()
            self._copy_is_due = False
        return self

    def take_back(self) -> None:
        self._may_defer_copy = False  # the callback may have kept a network, or hooked it

    def state_dict(self) -> dict[str, Any]:
        self.lend()
        return super().state_dict()

    def _prepare(self, network: QNetwork, config: TrainConfig) -> None:
        accelerate(network)
        if config.device == "cpu":
            adapt_to_cpu(network)

    def _predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        return super()._predict(self.online if self._copy_is_due else network, observations)


class HookedLearner(HookedAgent, TorchLearner):
    def __init__(
        self, network: QNetwork, replay: Replay, config: TrainConfig, callbacks: Sequence[Callback]
    ) -> None:
        super().__init__(network, replay, config, callbacks)
        steps = max(callback.sequence_steps for callback in callbacks)
        self._sequences = graphed(partial(replay.sequences, steps=steps), replay.device)
        if any(overrides(each, "extra_loss", "after_update") for each in callbacks):
            self._may_defer_copy = False  # they are given the target network
        # A graph would freeze a hook's Python state with no error, so it has to be asked for.
        if names := [type(each).__name__ for each in callbacks if not each.capturable]:
            self._learn = eager(self.learn, self.device)
            if self.device.type == "cuda":
                print(
                    "Note: updates run without a CUDA graph, several times slower, since "
                    f"capturable is False in {' and '.join(names)} (docs/extending.md)."
                )

    def learn_from(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._learn(weights, *self._transitions(indices), *self._sequences(indices))
