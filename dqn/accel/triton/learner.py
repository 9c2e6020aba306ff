"""The Triton `Learner`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dqn.accel.torch_learner import TorchLearner
from dqn.accel.triton import layers
from dqn.accel.triton.optimizer import make_optimizer
from dqn.algorithm.optimizers import Optimizer
from dqn.config.settings import OptimizerConfig, TrainConfig
from dqn.networks.heads import Prediction
from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork

_is_on_kernels = ContextVar("is_on_kernels", default=False)


class TritonLearner(TorchLearner):
    """The torch learner, with kernels for its convolutions, hidden layers and optimizer.

    They work on torch's own tensors, and every layer is still called, so a callback may hook or
    change the networks. Its own passes through them are plain torch.
    """

    DTYPE = torch.bfloat16

    def _make_optimizer(self, weights: list[Tensor], config: OptimizerConfig) -> Optimizer:
        return make_optimizer(weights, config)

    def _prepare(self, network: QNetwork, config: TrainConfig) -> None:
        """Each convolution's weights take the layout of its inputs."""
        for layer in network:
            if type(layer) is nn.Conv2d:
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
            elif isinstance(layer, PixelConv) and not layer.standardizes:
                layer.__class__ = _ConvOfBytes

    def _predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        token = _is_on_kernels.set(True)
        try:
            with torch.autocast(self.device.type, self.DTYPE, cache_enabled=False), _OnKernels():
                return network.predict(observations)
        finally:
            _is_on_kernels.reset(token)


class _ConvOfBytes(PixelConv):
    def normalize(self, pixels: Tensor) -> Tensor:
        """The kernels scale bytes themselves."""
        return pixels if _is_on_kernels.get() else super().normalize(pixels)


class _OnKernels(TorchFunctionMode):
    """Takes the convolutions and linear maps that autocast would round, so not the output layer."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function in (F.conv2d, F.linear) and not kwargs:
            kind = args[0].device.type
            dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
            match args:
                case (inputs, weight, Tensor() as bias) if dtype and weight.ndim == 2:
                    return layers.linear(inputs, weight, bias, dtype)
                case (inputs, weight, Tensor() as bias, (stride, _) as strides, (0, 0), (1, 1), 1):
                    if dtype and layers.can_convolve(weight, strides):
                        return layers.convolve(inputs, weight, bias, stride, dtype)
        if function is F.conv2d and args and args[0].dtype == torch.uint8:  # of `_ConvOfBytes`
            args = (args[0] / 255, *args[1:])
        return function(*args, **(kwargs or {}))
