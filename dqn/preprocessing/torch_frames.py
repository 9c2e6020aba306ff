"""The `torch` preset's frame stages, for a batch of screens on any device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def torch_pictures(
    screens: Tensor,
    size: tuple[int, int] = (84, 84),
    *,
    grey: bool = True,
    dtype: torch.dtype = torch.uint8,
) -> Tensor:
    """Pooled screens uint8 [N, H, W, 3] to frames [N, *size], or [N, *size, 3] if not grey.

    They stay on the screens' device, as the nearest bytes or as floats in [0, 1].
    """
    if screens.dtype != torch.uint8 or screens.ndim != 4 or screens.shape[3] != 3:
        raise ValueError(
            f"expected torch.uint8 screens [N, H, W, 3], got {screens.dtype} {list(screens.shape)}"
        )
    if dtype != torch.uint8 and not dtype.is_floating_point:
        raise ValueError(f"expected dtype torch.uint8 or a floating-point one, got {dtype}")
    frames = resize(_luma(screens) if grey else screens.float(), size)
    return (frames.round_() if dtype == torch.uint8 else frames.div_(255).clamp_(0, 1)).to(dtype)


def resize(frames: Tensor, size: tuple[int, int]) -> Tensor:
    """float32 [N, H, W] or [N, H, W, 3] to that size: bilinear, with no antialiasing."""
    if frames.ndim == 4:
        return torch.stack([resize(channel, size) for channel in frames.unbind(3)], dim=3)
    return F.interpolate(frames[:, None].contiguous(), tuple(size), mode="bilinear")[:, 0]


def _luma(screens: Tensor) -> Tensor:
    """uint8 [N, H, W, 3] to float32 [N, H, W]."""
    red, green, blue = (channel.float() for channel in screens.unbind(3))
    return red.mul_(0.299).add_(green.mul_(0.587)).add_(blue.mul_(0.114))
