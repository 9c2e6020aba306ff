"""The torch `Learner`: the agent itself on any device, and on CUDA as graphs."""

from torch import Tensor

from dqn.accel.cuda_graphs import graphed
from dqn.accel.space_to_depth import accelerate
from dqn.algorithm.agent import Agent
from dqn.config.settings import TrainConfig
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay


class TorchLearner(Agent):
    def __init__(self, network: QNetwork, replay: Replay, config: TrainConfig) -> None:
        accelerate(network)
        super().__init__(network, config)
        # Replay is in host memory where the GPU is too small, so it has graphs of its own.
        self._stacks = graphed(replay.stacks, replay.device)
        self._transitions = graphed(replay.transitions, replay.device)
        self._greedy_actions = graphed(self.greedy_actions, self.device)
        self._learn = graphed(self.learn, self.device)

    def act(self, slots: Tensor) -> Tensor:
        return self._greedy_actions(self._stacks(slots))

    def learn_from(self, slots: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self._learn(weights, *self._transitions(slots))
