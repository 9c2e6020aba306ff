"""From whatever an environment's `render` returns to a screen that can be encoded."""

import numpy as np
from PIL import Image

from dqn.environments.checks import as_numbers
from dqn.errors import UserError
from dqn.system.arrays import Array

_CHANNELS = (1, 3, 4)  # grey, RGB and RGBA


def as_screen(rendering: object, size: tuple[int, ...] | None = None) -> Array:
    """uint8 [H, W, 3]. A video has one `size`, its height and width, to which this is fitted."""
    if (pixels := as_numbers(rendering)) is None:
        raise _refusal(f"{rendering!r:.60}")
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.ndim == 3 and shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in _CHANNELS or not pixels.size:
        raise _refusal(f"an array of shape {shape}")
    if not 0 <= pixels.min() <= pixels.max() <= 255:  # as a NaN is not
        raise _refusal(f"values from {pixels.min()} to {pixels.max()}")
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:  # as MinAtar's are
        pixels = 255 * pixels
    screen = np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)).astype(np.uint8, order="C")
    if size is None or screen.shape[:2] == size:
        return screen
    return np.asarray(Image.fromarray(screen).resize((size[1], size[0])))


def _refusal(found: str) -> UserError:
    return UserError(
        f"its render returned {found}. That must be a grey, RGB or RGBA image, with values from "
        "0 to 255 or from 0 to 1."
    )
