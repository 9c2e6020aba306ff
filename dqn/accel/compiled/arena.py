"""Memory for the kernels."""

import math

import numpy as np
from numpy.typing import DTypeLike

from dqn.system.arrays import Array

_LINE_BYTES = 64
_CHUNK_BYTES = 64 * 2**20  # a page costs nothing until it is written to


class Arena:
    """Cuts arrays from large chunks, for which NumPy asks the system for huge pages."""

    def __init__(self) -> None:
        self._free: Array = np.zeros(0, np.uint8)

    def allocate(self, *shape: int, dtype: DTypeLike = np.float32) -> Array:
        """Zeros that start on a cache line, since a vector that straddles two is slower."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size + _LINE_BYTES > len(self._free):
            self._free = np.zeros(max(size + _LINE_BYTES, _CHUNK_BYTES), np.uint8)
        start = -self._free.ctypes.data % _LINE_BYTES
        array, self._free = self._free[start : start + size], self._free[start + size :]
        return array.view(dtype).reshape(shape)
