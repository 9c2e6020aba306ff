"""The Triton `Backend`."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from dqn.accel.torch_backend import TorchBackend
from dqn.accel.triton import layers
from dqn.accel.triton.optimizer import TritonOptimizer
from dqn.algorithm.optimizers import Optimizer
from dqn.networks.heads import Prediction
from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork

_is_on_kernels = ContextVar("is_on_kernels", default=False)


class TritonBackend(TorchBackend):
    """As torch, with kernels for the convolutions, the hidden layers and the optimizer.

    They work on torch's own tensors, and every layer is still called, so a callback may hook or
    change the networks. Its own passes through them are plain torch.
    """

    DTYPE = torch.bfloat16

    def _new_optimizer(self, weights: list[Tensor]) -> Optimizer:
        return TritonOptimizer(weights, self._config.optimizer)

    def prepare(self, network: QNetwork) -> None:
        for layer in network:
            if isinstance(layer, PixelConv) and not layer.standardizes:
                layer.__class__ = _ConvOfBytes

    def lay_out_for_speed(self) -> None:
        """The kernels then need no copy of a convolution's weights in the order of its inputs."""
        if self._config.optimizer.max_gradient_norm is not None:
            return  # the norm would be summed in another order than with a callback that watches
        for layer in (*self._online, *self._target):
            if type(layer) is nn.Conv2d:
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)

    def predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        token = _is_on_kernels.set(True)
        try:
            with torch.autocast(self._device.type, self.DTYPE, cache_enabled=False), _OnKernels():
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
