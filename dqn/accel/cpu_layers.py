"""Layers that make torch's updates cheaper on a CPU, applied from outside."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork

_LARGE_WEIGHTS = 1_000_000  # a smaller matrix stays in the cache, and gains nothing


def adapt_to_cpu(network: QNetwork) -> None:
    """As `space_to_depth.accelerate`, and for a network that has been through it."""
    if hasattr(network, "custom"):
        return
    for pad, conv in pairwise(network):
        if not isinstance(pad, nn.ZeroPad2d):
            continue
        if isinstance(conv, PixelConv) and not conv.standardizes:
            pad.__class__ = NarrowingPad
        elif type(conv) is nn.Conv2d and len(set(pad.padding)) == 1:
            conv.padding = (pad.padding[0], pad.padding[0])  # which needs no padded copy
            pad.__class__ = SkippedPad
    for layer in network.modules():
        if type(layer) is nn.Flatten:
            layer.__class__ = ChannelsLastFlatten
        elif type(layer) is nn.Linear and layer.weight.numel() >= _LARGE_WEIGHTS:
            layer.__class__ = LargeLinear


class NarrowingPad(nn.ZeroPad2d):
    """Rounds pixels to autocast's type now, and not after the copies that follow."""

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.is_floating_point() and torch.is_autocast_enabled("cpu"):
            pixels = pixels.to(torch.get_autocast_dtype("cpu"))
        return super().forward(pixels)


class SkippedPad(nn.ZeroPad2d):
    """The convolution after it does the padding."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs


class ChannelsLastFlatten(nn.Flatten):
    """Passes its gradient back channels-last. ReLU's is slow where two layouts meet."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and inputs.ndim == 4:
            inputs.register_hook(lambda grad: grad.contiguous(memory_format=torch.channels_last))
        return super().forward(inputs)


class LargeLinear(nn.Linear):
    """In bfloat16, torch repacks a product's right-hand matrix, so the small batch goes there."""

    rounded: Tensor | None = None  # the weights in bfloat16, within `rounded_once`

    def forward(self, inputs: Tensor) -> Tensor:
        is_small_batch = inputs.ndim == 2 and len(inputs) < self.out_features
        if not (is_small_batch and torch.is_autocast_enabled("cpu")):
            return F.linear(inputs, self.weight, self.bias)
        weight = self.weight if self.rounded is None else self.rounded
        return torch.addmm(self.bias[:, None], weight, inputs.T).T.contiguous()


@contextmanager
def rounded_once(network: QNetwork) -> Iterator[None]:
    """Passes within this share a bfloat16 copy of the large weights, and miss any change."""
    layers = [layer for layer in network.modules() if isinstance(layer, LargeLinear)]
    for layer in layers:
        layer.rounded = layer.weight.bfloat16()
    try:
        yield
    finally:
        for layer in layers:
            layer.rounded = None
