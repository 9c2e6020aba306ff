"""The compiled `Learner`."""

from collections.abc import Mapping
from typing import Any, cast

import torch
from torch import Tensor

from dqn.accel.compiled.layout import Layout
from dqn.accel.compiled.network import CompiledNetwork, Frames
from dqn.accel.compiled.optimizer import CompiledOptimizer
from dqn.accel.compiled.workspace import Workspace
from dqn.algorithm.agent import Agent
from dqn.algorithm.learner import Learner
from dqn.config.settings import TrainConfig
from dqn.networks.heads import Prediction
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay
from dqn.replay.frames import DenseFrames

_CAPACITY = 128  # observations in one forward pass, unless a batch has more


class CompiledLearner(Learner):
    """The agent, with kernels for its networks and its optimizer.

    They read frames where the replay buffer has them, so its observations are indices [B, stack].
    The torch networks and optimizer only carry the state in and out, and are otherwise stale.
    """

    def __init__(self, network: QNetwork, replay: Replay, config: TrainConfig) -> None:
        super().__init__(network, replay, config)
        frames = replay.frames
        self._frames = (
            frames.tensor.numpy() if isinstance(frames, DenseFrames) else cast(Frames, frames)
        )
        layout, batch_size = Layout(network, replay.layout.frame_shape), config.agent.batch_size
        workspace = Workspace(layout, max(_CAPACITY, batch_size), batch_size, int(config.threads))
        self._compiled = {
            each: CompiledNetwork(each, workspace) for each in (self.online, self.target)
        }
        self._layout = layout
        self._share_output_layers()
        self._compiled_optimizer = CompiledOptimizer(
            self._compiled[self.online], workspace, config.optimizer
        )

    def act(self, indices: Tensor) -> Tensor:
        return self.greedy_actions(self._replay.stack_indices(indices))

    def learn_from(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self.learn(weights, *self._replay.indexed_transitions(indices))

    def sync_target(self) -> None:
        self._compiled[self.target].weights[:] = self._compiled[self.online].weights

    def blend_target(self, tau: float) -> None:
        target, online = (
            torch.from_numpy(self._compiled[each].weights) for each in (self.target, self.online)
        )
        target.lerp_(online, tau)

    def lend(self) -> Agent:
        for compiled in self._compiled.values():
            compiled.write_network()
        self._compiled_optimizer.write(self.optimizer)
        return self

    def take_back(self) -> None:
        for compiled in self._compiled.values():
            compiled.read_network()
        self._compiled_optimizer.read(self.optimizer)
        # A callback may have replaced a tensor, or cleared or added to a gradient.
        self._share_output_layers()
        self._compiled_optimizer.share_gradients()

    def policy_weights(self) -> dict[str, Tensor]:
        self._compiled[self.online].write_network()
        return super().policy_weights()

    def state_dict(self) -> dict[str, Any]:
        self.lend()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.take_back()

    def _share_output_layers(self) -> None:
        """torch computes with them, and the kernels step and sync them."""
        for network, compiled in self._compiled.items():
            for name in self._layout.output_names:
                network.get_parameter(name).data = self._layout.view(compiled.weights, name)

    def _predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        return self._compiled[network].predict(self._frames, observations.numpy())

    def _descend(self, losses: Tensor, weights: Tensor) -> None:
        losses.backward(weights)  # as far as the hidden layer
        self._compiled_optimizer.step(self.optimizer.lr)
