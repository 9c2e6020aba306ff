"""The network's first layer, which scales the observations."""

import torch
from torch import Tensor, nn


class PixelInput(nn.Module):
    """What a first layer does to pixels: bytes, or floats in [0, 1] that stand for `bytes / 255`.

    It takes `bytes / 255`, or if it standardizes, `(bytes - background) * scale`, both measured
    before training. Most of a screen never changes. Beside it a ball is a faint signal, and a
    filter that answers the background with a negative value is dead at every position at once.
    """

    SPREAD = 0.3  # the root mean square of the standardized pixels
    MIN_DEVIATION = 2.0  # grey levels; bounds the scale where random play changes almost nothing

    weight: Tensor
    standardizes = False
    background: Tensor  # uint8, of one frame as the layer gets it
    scale: Tensor  # float32 []

    def add_standardization(self, frame_shape: tuple[int, ...]) -> None:
        self.standardizes = True
        self.register_buffer("background", torch.zeros(frame_shape, dtype=torch.uint8))
        self.register_buffer("scale", torch.tensor(1 / 255))

    def calibrate(self, frames: Tensor) -> None:
        """Takes a sample uint8 [N, *frame_shape]. Its median, unlike its mean, has no trails."""
        self.background.copy_(frames.median(dim=0).values)
        deviation = (frames.float() - self.background).square().mean().sqrt()
        self.scale.copy_(self.SPREAD / deviation.clamp(min=self.MIN_DEVIATION))

    def normalize(self, pixels: Tensor) -> Tensor:
        """Keeps the shape, which is that of B stacks of frames."""
        inputs = pixels.to(self.weight.dtype)
        if not self.standardizes:
            return inputs if pixels.is_floating_point() else inputs / 255
        levels = inputs * 255 if pixels.is_floating_point() else inputs
        frames = levels.reshape(-1, *self.background.shape)
        return ((frames - self.background) * self.scale).reshape(pixels.shape)


class PixelConv(nn.Conv2d, PixelInput):
    """A convolution of pixels [B, stack * C, H, W]."""

    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(self.normalize(pixels))


class PixelLinear(nn.Linear, PixelInput):
    """A linear layer over whole stacks of pixels [B, stack, ...]."""

    def forward(self, pixels: Tensor) -> Tensor:
        return super().forward(self.normalize(pixels).flatten(1))


class VectorLinear(nn.Linear):
    """A linear layer over whole stacks of float observations [B, stack, ...], left unscaled."""

    def forward(self, observations: Tensor) -> Tensor:
        # bfloat16 would round away the small differences that a state vector is there to tell.
        with torch.autocast(observations.device.type, enabled=False):
            return super().forward(observations.flatten(1))
