"""The two ways in which an agent uses the kernels."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled.cache import compile_for_training
from dqn.accel.compiled.layout import Layout
from dqn.accel.compiled.linear import LinearOnKernels
from dqn.accel.compiled.network import CompiledNetwork
from dqn.accel.compiled.optimizer import FusedOptimizer, TensorOptimizer
from dqn.accel.compiled.pixels import SHIFT
from dqn.accel.compiled.quantiles import QuantileLoss, fits_iqn_kernels, predict_iqn
from dqn.accel.compiled.trunk import CompiledTrunk
from dqn.accel.compiled.workspace import Frames, Workspace
from dqn.accel.space_to_depth import accelerate
from dqn.algorithm.backend import Backend
from dqn.algorithm.optimizers import Optimizer
from dqn.augmentation import RandomShift
from dqn.config.settings import TrainConfig
from dqn.errors import UserError
from dqn.networks.edits import all_hooks
from dqn.networks.heads import Prediction
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions
from dqn.replay.frames import DenseFrames

_CAPACITY = 128  # observations in one forward pass, unless a batch has more


class _ReadsFramesInPlace(Backend):
    """The kernels read frames where replay has them, so observations are indices [B, stack]."""

    quantile_loss = staticmethod(QuantileLoss.apply)

    def observations(self, indices: Tensor) -> Tensor:
        return self._replay.stack_indices(indices)

    def transitions(self, indices: Tensor) -> Transitions:
        return self._replay.indexed_transitions(indices)

    def sequences(self, indices: Tensor, steps: int) -> Sequences:
        return self._replay.indexed_sequences(indices, steps)

    def as_frames(self, observations: Tensor) -> Tensor:
        is_indices = observations.ndim <= 3  # an image would have more dimensions
        return self._replay.look_up(observations) if is_indices else observations

    @property
    def _frames(self) -> Frames:
        frames = self._replay.frames
        return frames.tensor.numpy() if isinstance(frames, DenseFrames) else cast(Frames, frames)

    def _make_workspace(self, trunk_only: bool) -> Workspace:
        compile_for_training()
        layout = Layout(self._online, self._replay.layout.frame_shape, trunk_only)
        batch_size = self._config.agent.batch_size
        return Workspace(layout, max(_CAPACITY, batch_size), batch_size, int(self._config.threads))


class LayerBackend(_ReadsFramesInPlace):
    """torch owns the weights, and the trunk is one of its functions. All of torch's idioms work."""

    def __init__(
        self, online: QNetwork, target: QNetwork, replay: Replay, config: TrainConfig
    ) -> None:
        super().__init__(online, target, replay, config)
        self._workspace = self._make_workspace(trunk_only=True)
        self._trunk = CompiledTrunk(online, self._workspace)
        self._linear = LinearOnKernels(self._workspace.team)

    def prepare(self, network: QNetwork) -> None:
        accelerate(network)

    def predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        layout = self._replay.layout
        is_stored = observations.ndim == 2
        is_bytes = observations.dtype == torch.uint8
        is_alike = is_bytes and observations.shape[1:] == (layout.stack, *layout.frame_shape)
        is_on_kernels = (is_stored or is_alike) and self._trunk.can_compute(network)
        is_iqn, is_float32 = self._config.network.head == "iqn", self._config.precision == "float32"
        is_iqn_on_kernels = is_on_kernels and is_float32 and fits_iqn_kernels(network.head)
        self._give_torch_threads(not is_on_kernels or (is_iqn and not is_iqn_on_kernels))
        if not is_on_kernels:
            return super().predict(network, self.as_frames(observations))
        if is_stored:
            features = self._trunk(network, self._frames, observations.numpy())
        else:  # as `transform_batch` returned them
            frames = observations.contiguous().numpy().reshape(-1, *layout.frame_shape)
            indices = np.arange(len(frames)).reshape(observations.shape[:2])
            features = self._trunk(network, frames, indices)
        if is_iqn_on_kernels:
            return predict_iqn(network.head, features, self._workspace.team, self.is_watched)
        with self._autocast(), self._linear:
            if torch.is_autocast_enabled("cpu"):  # as torch's trunk gives them, for IQN's product
                features = features.to(torch.get_autocast_dtype("cpu"))
            return network.from_features(features)

    def publish(self) -> None:
        self._give_torch_threads(True)  # for a callback's own passes

    def make_optimizer(self, weights: list[Tensor]) -> Optimizer:
        return TensorOptimizer(weights, self._config.optimizer, self._workspace.team)

    def is_bypassed(self) -> bool:
        return not all(map(self._trunk.can_compute, (self._online, self._target)))

    def _give_torch_threads(self, has_work: bool) -> None:
        """Between their tasks torch's threads spin, on the cores that the kernels need."""
        if torch.get_num_threads() != (threads := int(self._config.threads) if has_work else 1):
            torch.set_num_threads(threads)


class FusedBackend(_ReadsFramesInPlace):
    """The kernels own the weights, in their own layout, so no code of a user's may change them.

    The torch networks are copies to read from, which `publish` brings up to date.
    """

    keeps_gradients = False

    def __init__(
        self, online: QNetwork, target: QNetwork, replay: Replay, config: TrainConfig
    ) -> None:
        super().__init__(online, target, replay, config)
        self._workspace = self._make_workspace(trunk_only=False)
        self._compiled = {each: CompiledNetwork(each, self._workspace) for each in {online, target}}
        self._lost_gradients = {
            each: torch.empty_like(each).as_subclass(_LostGradient) for each in online.parameters()
        }

    def predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        compiled, indices, shifts = self._compiled[network], observations.numpy(), None
        if observations.is_floating_point():
            indices, shifts = indices[:, :-SHIFT].astype(np.int64), indices[:, -SHIFT:]
        return compiled.predict(self._frames, indices, self.is_watched, shifts)

    def shift(self, callback: object, batch: Transitions) -> Transitions:
        """Observations become float64 [B, stack + 3]: the frames' indices, and the random draws."""
        self._shift = cast(RandomShift, callback)  # any other transform would take another path
        first, following = (
            torch.column_stack([each.double(), *self._shift.draw(len(each), self._device)])
            for each in (batch.observations, batch.next_observations)
        )
        return batch._replace(observations=first, next_observations=following)

    def as_frames(self, observations: Tensor) -> Tensor:
        if not observations.is_floating_point():
            return super().as_frames(observations)
        down, right, brightness = observations[:, -SHIFT:].T
        frames = super().as_frames(observations[:, :-SHIFT].long())
        return self._shift.apply(frames, down.long(), right.long(), brightness.float())

    def make_optimizer(self, weights: list[Tensor]) -> Optimizer:
        self._optimizer = FusedOptimizer(self._compiled[self._online], self._config.optimizer)
        return self._optimizer

    def move_target(self, tau: float) -> None:
        target, online = self._compiled[self._target], self._compiled[self._online]
        if self._config.agent.target_tau == 1 and not self.is_watched:
            target.weights = online.weights  # they differ only inside an update, after the targets
        elif tau == 1:
            target.weights[:] = online.weights
        else:
            torch.from_numpy(target.weights).lerp_(torch.from_numpy(online.weights), tau)
        target.is_written = False

    def publish(self) -> None:
        if not self._compiled[self._online].is_written:
            for weight, stand_in in self._lost_gradients.items():
                weight.grad = stand_in
        for compiled in self._compiled.values():
            compiled.write_network()

    def adopt(self) -> None:
        for compiled in self._compiled.values():
            compiled.read_network()
        self._optimizer.read_state()

    def is_bypassed(self) -> bool:
        return any(map(all_hooks, (self._online, self._target)))


class _LostGradient(Tensor):
    """Stands in `grad`, where zeros or None would be untrue. `zero_grad()` removes it."""

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        raise UserError(
            "A callback with affects_result = False read a weight's grad. The fused CPU kernels "
            "never store the gradient, and going without them would change the weights' last "
            "bits. Remove `affects_result = False`, or use learner=torch."
        )
