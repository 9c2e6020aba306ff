"""From a screen to a frame, as pure functions.

A screen is bytes, [H, W, 3] in colour or [H, W] in grey. Every stage takes and returns values from
0 to 255, as bytes or as float32, and only `finish` rounds or scales them.
"""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from dqn.config.settings import PreprocessConfig
from dqn.system.arrays import Array

Size = tuple[int, int]  # height, width


def process(screen: Array, config: PreprocessConfig, first_screen: Array) -> Array:
    """A preset's stages in order, on a screen that is already pooled."""
    if config.resize == "stride":  # it commutes with the stages before it, and spares them work
        screen, first_screen = (subsample(each, config.stride) for each in (screen, first_screen))
    # The absolute difference, since bytes that are simply subtracted wrap around.
    frame = cv2.absdiff(screen, first_screen) if config.subtract_background else screen
    if config.dtype == "float32":
        frame = frame.astype(np.float32)
    resize = RESIZES.get(config.resize)
    if resize and config.resize_first:
        frame = resize(frame, config.size)
    if frame.ndim == 3 and config.color != "rgb":
        frame = GREYS[config.color](frame)
    if resize and not config.resize_first:
        frame = resize(frame, config.size)
    return finish(frame, config.dtype)


def frame_shape(screen_shape: tuple[int, ...], config: PreprocessConfig) -> tuple[int, ...]:
    """The shape of what `process` returns."""
    height, width, *channels = screen_shape
    if config.resize == "stride":
        height, width = -(-height // config.stride[0]), -(-width // config.stride[1])
    elif config.resize != "none":
        height, width = config.size
    return (height, width, *channels) if config.color == "rgb" else (height, width)


def subsample(frame: Array, stride: Size) -> Array:
    return frame[:: stride[0]].take(np.arange(0, frame.shape[1], stride[1]), axis=1)


def ale_grey(rgb: Array) -> Array:
    """The emulator's grey palette, for screens that come without an emulator."""
    red, green, blue = rgb.astype(np.float64).transpose(2, 0, 1)
    grey: Array = np.floor(0.2989 * red + 0.587 * green + 0.114 * blue + 0.5).astype(rgb.dtype)
    return grey


def opencv_grey(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def pillow_grey(rgb: Array) -> Array:
    if rgb.dtype != np.uint8:
        return luma(rgb)  # what Pillow's Y band is before it is cut to a byte
    return np.asarray(Image.fromarray(rgb).convert("YCbCr").getchannel("Y"))


def luma(rgb: Array) -> Array:
    red, green, blue = (rgb[..., channel].astype(np.float32) for channel in range(3))
    grey: Array = 0.299 * red + 0.587 * green + 0.114 * blue
    return grey


def mean_grey(rgb: Array) -> Array:
    mean: Array = (rgb[..., 0].astype(np.float32) + rgb[..., 1] + rgb[..., 2]) / 3
    return mean


def opencv_resize(frame: Array, size: Size) -> Array:
    return cv2.resize(frame, size[::-1], interpolation=cv2.INTER_AREA)  # it takes width first


def pillow_resize(frame: Array, size: Size) -> Array:
    if frame.ndim == 3 and frame.dtype != np.uint8:  # Pillow's floats have one band
        return np.dstack([pillow_resize(frame[..., band], size) for band in range(3)])
    return np.asarray(Image.fromarray(frame).resize(size[::-1], Image.Resampling.BILINEAR))


def torch_resize(frame: Array, size: Size) -> Array:
    import torch  # it takes seconds, and no other stage needs it

    from dqn.preprocessing.torch_frames import resize

    return resize(torch.from_numpy(frame.astype(np.float32))[None], size)[0].numpy()


def finish(frame: Array, dtype: str) -> Array:
    """A new array of the nearest bytes, or of float32 in [0, 1]."""
    if dtype == "float32":
        # The weights of a resize can add up to a hair over one.
        return (frame.astype(np.float32, copy=False) / 255).clip(0, 1)
    return (frame if frame.dtype == np.uint8 else np.rint(frame)).astype(np.uint8)


GREYS: dict[str, Callable[[Array], Array]] = {
    "ale": ale_grey,
    "opencv": opencv_grey,
    "pillow": pillow_grey,
    "luma": luma,
    "mean": mean_grey,
}
RESIZES: dict[str, Callable[[Array, Size], Array]] = {
    "opencv": opencv_resize,
    "pillow": pillow_resize,
    "torch": torch_resize,
}
