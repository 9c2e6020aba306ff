"""How an agent computes. This is plain torch; `accel/` has faster ways to the same results."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from dqn.algorithm.extensions import losses
from dqn.algorithm.extensions.objectives import QuantileLoss
from dqn.algorithm.optimizers import Optimizer
from dqn.config.settings import TrainConfig
from dqn.networks.edits import matching_weights
from dqn.networks.heads import Prediction
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions
from dqn.system.cuda_graphs import eager

Result = TypeVar("Result")


class Backend:
    keeps_gradients = True  # in each weight's `grad`
    is_watched = False  # a callback sees the updates, so a pass has to give its features too
    quantile_loss: QuantileLoss = staticmethod(losses.quantile_loss)

    def __init__(
        self, online: QNetwork, target: QNetwork, replay: Replay, config: TrainConfig
    ) -> None:
        self._online, self._target, self._replay, self._config = online, target, replay, config
        self._device = torch.device(config.device)
        for network in {online, target}:
            self.prepare(network)

    def prepare(self, network: QNetwork) -> None:
        """Gives some of its layers a faster `forward`, in a subclass."""

    def predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        with self._autocast():
            return network.predict(observations)

    def make_optimizer(self, weights: list[Tensor]) -> Optimizer:
        return Optimizer(weights, self._config.optimizer)

    @torch.no_grad()
    def move_target(self, tau: float) -> None:
        """theta_target = (1 - tau) * theta_target + tau * theta_online. Buffers are copied."""
        blended = {}
        for old, new in matching_weights(self._target, self._online):
            if tau < 1 and isinstance(old, torch.nn.Parameter):
                blended[old] = new
            else:
                old.copy_(new)
        if blended:
            torch._foreach_lerp_(list(blended), list(blended.values()), tau)

    # Reading the replay buffer. The CPU kernels take the frames' indices in place of observations.

    def observations(self, indices: Tensor) -> Tensor:
        return self._replay.observations(indices)

    def transitions(self, indices: Tensor) -> Transitions:
        return self._replay.transitions(indices)

    def sequences(self, indices: Tensor, steps: int) -> Sequences:
        return self._replay.sequences(indices, steps)

    def as_frames(self, observations: Tensor) -> Tensor:
        """From what `observations` and `transitions` give, to [B, stack, *frame_shape]."""
        return observations

    def shift(self, callback: object, batch: Transitions) -> Transitions | None:
        """The batch as a `RandomShift` would transform it, if this backend does that itself."""
        return None

    # What a backend with CUDA graphs, or with weights of its own, has to do.

    def run(self, function: Callable[..., Result], *arguments: Any, learns: bool = False) -> Result:
        """Calls it with its tensors on the networks' device."""
        return eager(function, self._device)(*arguments)

    def lay_out_for_speed(self) -> None:
        """No callback will see the weights, so they need not be contiguous. No result changes."""

    def renew_graphs(self, may_capture: bool) -> None:
        """The networks' layers or hooks have changed."""

    def publish(self) -> None:
        """Brings the torch networks up to date."""

    def adopt(self) -> None:
        """Takes the weights and the optimizer's state that were just loaded."""

    def is_bypassed(self) -> bool:
        """Whether the networks have hooks or layers that its kernels would leave out."""
        return False

    def _autocast(self) -> torch.autocast:
        # Autocast's cache of converted weights must not outlive a graph capture.
        is_on = self._config.precision == "bfloat16"
        return torch.autocast(self._device.type, torch.bfloat16, is_on, cache_enabled=False)
