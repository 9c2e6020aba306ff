"""Stacks and preprocessing for inputs that do not come from an environment."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from dqn.preprocessing import frames, presets
from dqn.system.arrays import Array


class SlidingWindow:
    """The last `length` inputs, oldest first.

    Before the first come zeros, or copies of it with `padding="repeat"`.
    """

    def __init__(
        self,
        length: int,
        shape: tuple[int, ...],
        dtype: DTypeLike = np.float32,
        padding: str = "zero",
    ) -> None:
        if length < 1:
            raise ValueError(f"expected a length of 1 or more, got {length}")
        if padding not in ("zero", "repeat"):
            raise ValueError(f"expected padding 'zero' or 'repeat', got {padding!r}")
        self.output_shape = (length, *shape)
        self._window = np.zeros(self.output_shape, dtype)
        self._repeats = padding == "repeat"
        self._is_empty = True

    def reset(self) -> None:
        self._window[:] = 0
        self._is_empty = True

    def __call__(self, item: ArrayLike) -> Array:
        """Takes one input, and returns a new array of `output_shape`."""
        item = _checked(item, self.output_shape[1:], self._window.dtype)
        self._window[:-1] = item if self._is_empty and self._repeats else self._window[1:]
        self._window[-1] = item
        self._is_empty = False
        return self._window.copy()


class FrameStream:
    """Turns RGB screens, given one by one, into a preset's observations.

    Each is pooled with the one before, which is black at first. The caller skips frames.
    """

    def __init__(
        self,
        preprocess: str = "standard",
        *,
        screen_shape: tuple[int, int, int] = (210, 160, 3),
        **options: Any,
    ) -> None:
        if len(screen_shape) != 3 or screen_shape[2] != 3:
            raise ValueError(f"expected a screen_shape (height, width, 3), got {screen_shape}")
        self._config = config = presets.load(preprocess, **options)
        self._screen_shape = tuple(screen_shape)
        shape = frames.frame_shape(screen_shape, config)
        self._window = SlidingWindow(config.stack, shape, config.dtype, config.padding)
        stack_shape = self._window.output_shape
        self.output_shape = (math.prod(stack_shape),) if config.flatten else stack_shape
        self._first_and_previous: tuple[Array, Array] | None = None

    def reset(self) -> None:
        self._window.reset()
        self._first_and_previous = None

    def __call__(self, screen: ArrayLike) -> Array:
        """Takes one screen of bytes, and returns a new array of `output_shape`."""
        screen = _checked(screen, self._screen_shape, np.dtype(np.uint8))
        # The emulator's grey comes before pooling. The copy is in case the caller reuses its array.
        screen = frames.ale_grey(screen) if self._config.color == "ale" else screen.copy()
        first, previous = self._first_and_previous or (screen, np.zeros_like(screen))
        self._first_and_previous = first, screen
        pooled = np.maximum(screen, previous) if self._config.pool == "max" else screen
        stack = self._window(frames.process(pooled, self._config, first))
        return stack.reshape(self.output_shape)


def _checked(item: ArrayLike, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    array = np.asarray(item)
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(
            f"expected {dtype} of shape {shape}, got {array.dtype} of shape {array.shape}"
        )
    return array
