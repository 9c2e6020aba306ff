"""Layers that make torch's updates cheaper on a CPU, applied from outside."""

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
        if isinstance(pad, nn.ZeroPad2d) and isinstance(conv, PixelConv) and not conv.standardizes:
            pad.__class__ = NarrowingPad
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


class ChannelsLastFlatten(nn.Flatten):
    """Passes its gradient back channels-last. ReLU's is slow where two layouts meet."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and inputs.ndim == 4:
            inputs.register_hook(lambda grad: grad.contiguous(memory_format=torch.channels_last))
        return super().forward(inputs)


class LargeLinear(nn.Linear):
    """In bfloat16, torch repacks a product's right-hand matrix, so the small batch goes there."""

    def forward(self, inputs: Tensor) -> Tensor:
        is_small_batch = inputs.ndim == 2 and len(inputs) < self.out_features
        if not (is_small_batch and torch.is_autocast_enabled("cpu")) or self.bias is None:
            return F.linear(inputs, self.weight, self.bias)
        return torch.addmm(self.bias[:, None], self.weight, inputs.T).T.contiguous()
