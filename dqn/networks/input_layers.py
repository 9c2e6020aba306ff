"""The network's first layer, where bytes become floats."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.networks.cells import Cells


class PixelConv(nn.Conv2d):
    """The 8x8, stride-4 convolution of `pixels / 255`, computed in a cheaper way.

    Fast kernels want many input channels, and a stack has four. Cut into 4x4 blocks it has 64, and
    the same function is a 2x2, stride-1 convolution over the blocks. The scaling is done on the few
    weights, not on the many pixels, and bytes are exact even in bfloat16.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, kernel_size=8, stride=4)

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [B, C, H, W] to float [B, out_channels, H // 4 - 1, W // 4 - 1]."""
        return self._convolve(_to_blocks(pixels), 1 / 255)

    def of_cells(self, blocks: Cells) -> Cells:
        """As `forward`, from `Cells.of_blocks`."""
        return blocks.convolve(self._block_weight(1 / 255), self.bias, stride=1)

    def _convolve(self, blocks: Tensor, scale: Tensor | float) -> Tensor:
        # Both are laid out channels-last, so this permutation copies nothing.
        return F.conv2d(blocks.permute(0, 3, 1, 2), self._block_weight(scale), self.bias)

    def _block_weight(self, scale: Tensor | float) -> Tensor:
        """[out_channels, C * 16, 2, 2]."""
        weight = (self.weight * scale).view(self.out_channels, self.in_channels, 2, 4, 2, 4)
        return weight.permute(0, 2, 4, 1, 3, 5).flatten(3).permute(0, 3, 1, 2)


class Standardizing(nn.Module):
    """A first layer that takes `(pixels - background) * scale`, both measured before training.

    Most of a screen never changes. Beside it a ball is a faint signal, and a filter that answers
    the background with a negative value is dead at every position at once.
    """

    SPREAD = 0.3  # the root mean square of the standardized pixels
    MIN_DEVIATION = 2.0  # grey levels; bounds the scale where random play changes almost nothing

    background: Tensor  # uint8, of one picture as the layer gets it
    scale: Tensor  # float32 []

    def _register(self, background_shape: tuple[int, ...]) -> None:
        self.register_buffer("background", torch.zeros(background_shape, dtype=torch.uint8))
        self.register_buffer("scale", torch.tensor(1 / 255))

    def calibrate(self, pictures: Tensor) -> None:
        """Takes a sample uint8 [N, *background]. Its median, unlike its mean, has no trails."""
        self.background.copy_(pictures.median(dim=0).values)
        deviation = (pictures.float() - self.background).square().mean().sqrt()
        self.scale.copy_(self.SPREAD / deviation.clamp(min=self.MIN_DEVIATION))


class StandardizingPixelConv(PixelConv, Standardizing):
    def __init__(self, stack: int, picture_shape: tuple[int, int, int], out_channels: int) -> None:
        super().__init__(stack * picture_shape[0], out_channels)
        self._stack = stack
        self._register(picture_shape)

    def forward(self, pixels: Tensor) -> Tensor:
        return self._convolve(_to_blocks(pixels).sub_(self._background_blocks()), self.scale)

    def of_cells(self, blocks: Cells) -> Cells:
        centred = blocks.minus(self._background_blocks()[0])
        return centred.convolve(self._block_weight(self.scale), self.bias, stride=1)

    def _background_blocks(self) -> Tensor:
        return _to_blocks(self.background.repeat(1, self._stack, 1, 1))


class ByteConv(nn.Conv2d):
    """Any other convolution of `pixels / 255`. With few channels, it is fastest channels-first."""

    def forward(self, pixels: Tensor) -> Tensor:
        return self._convolve(pixels.to(_working_dtype(pixels)), 1 / 255)

    def _convolve(self, inputs: Tensor, scale: Tensor | float) -> Tensor:
        weight = (self.weight * scale).contiguous()
        return F.conv2d(inputs, weight, self.bias, self.stride, self.padding)


class StandardizingByteConv(ByteConv, Standardizing):
    def __init__(self, stack: int, picture_shape: tuple[int, int, int], *conv: Any) -> None:
        super().__init__(stack * picture_shape[0], *conv)
        self._stack = stack
        self._register(picture_shape)

    def forward(self, pixels: Tensor) -> Tensor:
        background = self.background.repeat(self._stack, 1, 1)
        return self._convolve(pixels.to(_working_dtype(pixels)) - background, self.scale)


class Dense(nn.Linear):
    """A linear layer over a whole stack of vectors, or of bytes divided by 255."""

    def forward(self, stacks: Tensor) -> Tensor:
        """[B, stack, ...] to float [B, out_features]."""
        if stacks.dtype == torch.uint8:
            return super().forward(stacks.flatten(1) / 255)
        # bfloat16 would round away the small differences that a state vector is there to tell.
        with torch.autocast(stacks.device.type, enabled=False):
            return super().forward(stacks.flatten(1))


class StandardizingDense(nn.Linear, Standardizing):
    def __init__(self, stack: int, picture_shape: tuple[int, ...], out_features: int) -> None:
        super().__init__(stack * math.prod(picture_shape), out_features)
        self._register(picture_shape)

    def forward(self, stacks: Tensor) -> Tensor:
        """uint8 [B, stack, ...] to float [B, out_features]."""
        return super().forward(((stacks.float() - self.background) * self.scale).flatten(1))


def _to_blocks(pixels: Tensor) -> Tensor:
    """uint8 [B, C, H, W] to [B, H // 4, W // 4, C * 16], in the type that convolutions run in."""
    batch, channels, height, width = pixels.shape
    rows, columns = height // 4, width // 4
    # A stride of 4 never reaches the pixels past the last whole block.
    pixels = pixels[:, :, : rows * 4, : columns * 4].contiguous()
    # Seen as one int32, the four pixels of a block's row move in a single copy.
    words = pixels.view(torch.int32).view(batch, channels, rows, 4, columns)
    # Two plain transpositions take under half the time of the one permutation they add up to.
    by_row = words.transpose(1, 2).reshape(batch, rows, channels * 4, columns)
    blocks = by_row.transpose(2, 3).contiguous().view(torch.uint8)
    return blocks.to(_working_dtype(pixels))


def _working_dtype(inputs: Tensor) -> torch.dtype:
    kind = inputs.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
