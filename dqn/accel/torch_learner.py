"""The torch `Learner`: the agent itself on any device, and on CUDA as graphs."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from dqn.accel.cuda_graphs import eager, graphed
from dqn.accel.space_to_depth import accelerate
from dqn.accel.transfers import download
from dqn.algorithm.extensions.callbacks import Callback
from dqn.algorithm.extensions.hooked_agent import HookedAgent
from dqn.algorithm.learner import Learner
from dqn.config.settings import TrainConfig
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay


class TorchLearner(Learner):
    def __init__(self, network: QNetwork, replay: Replay, config: TrainConfig) -> None:
        accelerate(network)
        super().__init__(network, replay, config)
        # Replay is in host memory where the GPU is too small, so it has graphs of its own.
        self._observations = graphed(replay.observations, replay.device)
        self._transitions = graphed(replay.transitions, replay.device)
        self._greedy_actions = graphed(self.greedy_actions, self.device)
        self._learn = graphed(self.learn, self.device)

    def act(self, indices: Tensor) -> Tensor:
        return download(self._greedy_actions(self._observations(indices)))

    def learn_from(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._learn(weights, *self._transitions(indices))


class HookedLearner(HookedAgent, TorchLearner):
    def __init__(
        self, network: QNetwork, replay: Replay, config: TrainConfig, callbacks: Sequence[Callback]
    ) -> None:
        super().__init__(network, replay, config, callbacks)
        steps = max(callback.sequence_steps for callback in callbacks)
        self._sequences = graphed(partial(replay.sequences, steps=steps), replay.device)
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
