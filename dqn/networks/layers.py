"""Layers that stand in for a linear layer or a convolution."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class NoisyLinear(nn.Linear):
    """Weights with learned, factorised noise (Fortunato et al. 2018); none in evaluation mode."""

    draws = 1  # in each call. The batch is split evenly among them.

    def __init__(self, in_features: int, out_features: int, scale: float) -> None:
        super().__init__(in_features, out_features)
        sigma = scale / math.sqrt(in_features)
        self.weight_sigma = nn.Parameter(torch.full(self.weight.shape, sigma))
        self.bias_sigma = nn.Parameter(torch.full((out_features,), sigma))

    def draw_normal(self) -> Tensor:
        """[draws, in_features + out_features], since the noise is factorised."""
        sizes = (self.draws, self.in_features + self.out_features)
        return torch.randn(sizes, device=self.weight.device)

    def forward(self, inputs: Tensor) -> Tensor:
        """[B, ..., in_features] to [B, ..., out_features]."""
        outputs = super().forward(inputs)
        if not self.training:
            return outputs
        noise = signed_root(self.draw_normal())[:, None].to(outputs.dtype)
        in_noise, out_noise = noise.split([self.in_features, self.out_features], dim=2)
        by_draw = inputs.reshape(self.draws, -1, self.in_features)
        # Scaling the inputs and the outputs is cheaper than forming a matrix of noisy weights.
        spread = F.linear(by_draw * in_noise, self.weight_sigma, self.bias_sigma)
        return outputs.view_as(spread).addcmul(spread, out_noise).view_as(outputs)


def signed_root(normal: Tensor) -> Tensor:
    """The paper's f(x) = sign(x) * sqrt(|x|)."""
    return normal.abs().sqrt().copysign(normal)


@contextmanager
def separate_noise(network: nn.Module, observations: int) -> Iterator[None]:
    """Within this, each observation has its own draw, or all environments would explore alike."""
    layers = [layer for layer in network.modules() if isinstance(layer, NoisyLinear)]
    for layer in layers:
        layer.draws = observations
    try:
        yield
    finally:
        for layer in layers:
            layer.draws = 1


class SpectralConv(nn.Conv2d):
    """Its weights are divided by their largest singular value (Miyato et al. 2018).

    The power iteration moves on only in updates, so acting changes nothing and a target network
    stays frozen. In torch's own `spectral_norm`, any call in training mode moves it.
    """

    direction: Tensor  # [out_channels], which tends to the first left singular vector

    def __init__(self, channels: int, out_channels: int, kernel: int, padding: int) -> None:
        super().__init__(channels, out_channels, kernel, padding=padding)
        self.register_buffer("direction", torch.full((out_channels,), out_channels**-0.5))

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, enabled=False):
            matrix = self.weight.flatten(1)
            right = F.normalize(self.direction @ matrix.detach(), dim=0)
            stretched = matrix @ right
            norm = stretched.norm()
            if self.training and torch.is_grad_enabled():
                self.direction.copy_((stretched / norm).detach())
        return F.conv2d(inputs, self.weight / norm, self.bias, padding=self.padding)


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels at each position of [B, C, H, W]."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = super().forward(inputs.movedim(1, 3))
        return outputs.movedim(3, 1)
