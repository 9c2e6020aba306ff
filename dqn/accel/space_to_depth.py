"""A faster first convolution and memory layout for a Q-network, applied from outside."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork

# For each type of pixel, a type as wide as four of them. No gradient passes through such a view.
_FOUR_PIXELS = {
    torch.uint8: torch.int32,
    torch.bfloat16: torch.int64,
    torch.float32: torch.complex128,
}
_NATURE = ((8, 8), (4, 4), (0, 0), (1, 1), 1)


def accelerate(network: QNetwork) -> None:
    """Changes how the network computes, in place, and its results only by rounding.

    Its modules, parameters, hooks and state dict stay. A user's own network is left as it is.
    """
    if hasattr(network, "custom"):
        return
    for layer in network:
        if isinstance(layer, PixelConv):
            # As in torch's own `parametrize`: the same object, with another `forward`.
            layer.__class__ = SpaceToDepthConv if _geometry(layer) == _NATURE else ByteConv


def _geometry(layer: PixelConv) -> tuple[Any, ...]:
    return (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups)


class ByteConv(PixelConv):
    """Scales the few weights and not the many pixels, which as bytes are exact even in bfloat16."""

    def forward(self, pixels: Tensor) -> Tensor:
        if pixels.requires_grad or not {pixels.dtype, self._working_dtype()} <= _FOUR_PIXELS.keys():
            return super().forward(pixels)
        if pixels.is_floating_point() and pixels.is_mps:  # which has no complex128
            return super().forward(pixels)
        if pixels.is_floating_point():  # an augmented batch
            inputs = self.normalize(pixels) if self.standardizes else pixels
            return self._convolve(self._arrange(inputs.to(self._working_dtype())), self.weight)
        inputs = self._arrange(pixels).to(self._working_dtype())
        if not self.standardizes:
            return self._convolve(inputs, self.weight * (1 / 255))
        background = self.background.repeat(1, self.in_channels // len(self.background), 1, 1)
        inputs.sub_(self._arrange(background).to(inputs.dtype))
        return self._convolve(inputs, self.weight * self.scale)

    def _arrange(self, pixels: Tensor) -> Tensor:
        """[B, C, H, W], as `_convolve` takes it."""
        return pixels

    def _convolve(self, inputs: Tensor, weight: Tensor) -> Tensor:
        # With few channels, a convolution is fastest channels-first.
        outputs = F.conv2d(inputs, weight, self.bias, self.stride, self.padding, self.dilation)
        return outputs.contiguous(memory_format=torch.channels_last)  # as is fastest from here on

    def _working_dtype(self) -> torch.dtype:
        kind = self.weight.device.type
        if torch.is_autocast_enabled(kind):
            return torch.get_autocast_dtype(kind)
        return self.weight.dtype


class SpaceToDepthConv(ByteConv):
    """The 8x8, stride-4 convolution, as a 2x2, stride-1 convolution over blocks of 4x4 pixels.

    Fast kernels want many input channels. A stack has four, and cut into blocks it has 64.
    """

    def forward(self, pixels: Tensor) -> Tensor:
        is_unchanged = _geometry(self) == _NATURE  # a user may have changed its stride, say
        return super().forward(pixels) if is_unchanged else PixelConv.forward(self, pixels)

    def _arrange(self, pixels: Tensor) -> Tensor:
        """[B, C, H, W] to [B, H // 4, W // 4, C * 16]."""
        batch, channels, height, width = pixels.shape
        rows, columns = height // 4, width // 4
        # A stride of 4 never reaches the pixels past the last whole block.
        pixels = pixels[:, :, : rows * 4, : columns * 4].contiguous()
        # Seen as one number, the four pixels of a block's row move in a single copy.
        words = pixels.view(_FOUR_PIXELS[pixels.dtype]).view(batch, channels, rows, 4, columns)
        # Two plain transpositions take under half the time of the one permutation they add up to.
        by_row = words.transpose(1, 2).reshape(batch, rows, channels * 4, columns)
        return by_row.transpose(2, 3).contiguous().view(pixels.dtype)

    def _convolve(self, inputs: Tensor, weight: Tensor) -> Tensor:
        by_block = weight.reshape(-1, self.in_channels, 2, 4, 2, 4)
        weight = by_block.permute(0, 2, 4, 1, 3, 5).flatten(3)  # [out_channels, 2, 2, C * 16]
        # Both are laid out channels-last, so these permutations copy nothing.
        return F.conv2d(inputs.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), self.bias)
