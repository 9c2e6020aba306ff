"""The shape of a layer, and the tiles into which its products are cut.

The tiles are fixed, and not tuned as a run starts, because a sum's last bits depend on them. Each
fits the 99 KB of shared memory of the smaller GPUs.
"""

import inspect
import math
from dataclasses import dataclass

from triton import next_power_of_2


@dataclass(frozen=True)
class Shape:
    """A layer with a square filter and no padding. Its stride divides its filter's side."""

    channels: int
    height: int
    width: int
    filters: int
    kernel: int
    stride: int
    channels_last: bool  # the inputs and the weights
    scale: float  # of the inputs

    def __repr__(self) -> str:
        """Triton's disk cache knows a shape by this, so it has all that a kernel can read."""
        numbers = inspect.getmembers(self, lambda value: isinstance(value, int | float))
        return f"Shape({', '.join(f'{name}={value}' for name, value in numbers)})"

    @property
    def image_size(self) -> int:
        return self.channels * self.height * self.width

    @property
    def depth(self) -> int:
        return self.channels * self.kernel**2

    @property
    def out_height(self) -> int:
        return (self.height - self.kernel) // self.stride + 1

    @property
    def out_width(self) -> int:
        return (self.width - self.kernel) // self.stride + 1

    @property
    def out_pixels(self) -> int:
        return self.out_height * self.out_width

    @property
    def cells_across(self) -> int:
        """A cell is stride x stride pixels of the inputs."""
        return math.ceil(self.width / self.stride)

    @property
    def cells(self) -> int:
        return math.ceil(self.height / self.stride) * self.cells_across


@dataclass(frozen=True)
class Tile:
    """A program's part of a product, and the terms of each sum that it adds at a time."""

    rows: int
    columns: int
    terms: int

    def count(self, rows: int, columns: int) -> int:
        return math.ceil(rows / self.rows) * math.ceil(columns / self.columns)


def forward_tile(shape: Shape, images: int) -> Tile:
    if shape.out_pixels == 1:
        return Tile(32, 16, 256) if images <= 64 else Tile(64, 32, 128)
    return Tile(32 if images <= 64 else 128, _side(shape.filters, 64), 64)


def backward_tiles(shape: Shape, images: int) -> tuple[Tile, Tile, int]:
    """The weights' tile, the inputs', and the rows in each share of the weights' sums."""
    if shape.out_pixels == 1:
        return Tile(64, 128, 32), Tile(32, 32, 128), 32 * math.ceil(images / 32)
    filters = _side(shape.filters, 64)
    return Tile(filters, 64, 64), Tile(64, _side(shape.channels, 32), filters), 256


def _side(size: int, most: int) -> int:
    """A power of two, and no less than the 16 that a product needs."""
    return max(16, min(most, next_power_of_2(size)))
