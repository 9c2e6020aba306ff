"""A network's sizes as the kernels see them, and where each of its weights lies."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from dqn.accel.compiled.pixels import SPAN_BYTES
from dqn.accel.compiled.pointers import Floats
from dqn.accel.compiled.products import HALVES
from dqn.accel.compiled.structs import BLOCK_SIDE, LANES
from dqn.environments.observation_spaces import has_channels_last
from dqn.networks.heads import DuelingHead, Head
from dqn.networks.layers import NoisyLinear
from dqn.networks.q_network import QNetwork
from dqn.system.arrays import Array

Shape = tuple[int, int, int]  # height, width, channels


@dataclass(frozen=True)
class ConvSizes:
    source: Shape
    result: Shape
    filters: int  # of the result's channels, those that are not padding
    stride: int
    taps: int
    top: int
    left: int
    half: int

    @property
    def tiles(self) -> int:
        return self.taps**2 * self.result[2] // (2 * self.half)

    @property
    def padded_result(self) -> tuple[int, int]:
        """Its height and width, with room for the window of every source cell."""
        sides = zip(self.source, self.result, (self.top, self.left), strict=False)
        height, width = (
            max((source - 1 + padding) // self.stride + 1, result) + self.taps - 1
            for source, result, padding in sides
        )
        return height, width


def streams_of(network: QNetwork) -> list[Head]:
    """In the order in which the network runs them."""
    head = network.head
    return [head.advantage, head.value] if isinstance(head, DuelingHead) else [cast(Head, head)]


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


class Layout:
    def __init__(
        self, network: QNetwork, frame_shape: tuple[int, ...], trunk_only: bool = False
    ) -> None:
        self.frame_shape = frame_shape
        is_last = has_channels_last(frame_shape)
        numbers = np.arange(math.prod(frame_shape)).reshape(frame_shape)
        # [colours, height, width]: where each pixel is in a frame.
        self._pixels = (
            numbers.transpose(2, 0, 1) if is_last else numbers.reshape(-1, *frame_shape[-2:])
        )
        layers = [each for each in network if isinstance(each, nn.Conv2d)]
        self.stack = layers[0].in_channels // len(self._pixels)
        self._side = layers[0].stride[0]  # pixels along a cell of the first map
        self._size_canvas(_padding(network, 1))
        self.convs = self._size_convolutions(network, layers)

        self.is_normalized = hasattr(network, "norm1")
        self.heads = [] if trunk_only else streams_of(network)
        hidden = [head.hidden for head in self.heads]
        self.streams = len(hidden)
        self.is_noisy = any(isinstance(each, NoisyLinear) and each.training for each in hidden)
        self.real_units = hidden[0].out_features if hidden else 1
        self.units = round_up(self.real_units, 2 * LANES)
        self.hidden_half = max(half for half in HALVES if self.units % (2 * half) == 0)
        self.hidden_tiles = self.streams * self.units // (2 * self.hidden_half)

        self.size = 0  # of the flat weights
        self.starts: dict[str, int] = {}
        self.head_starts: list[dict[str, int]] = []  # for each stream, as `Output` names them
        self._places: dict[str, Array] = {}  # by name, the index of each number in the flat weights
        self.hidden_streams: dict[str, int] = {}  # by the name of each hidden matrix
        self._place_weights(network, hidden)

    @property
    def features(self) -> Shape:
        return self.convs[-1].result

    @property
    def names(self) -> list[str]:
        """Of the network's parameters that the flat weights hold."""
        return list(self._places)

    def pack(self, tensors: Mapping[str, Tensor], flat: Floats) -> None:
        """Takes tensors by their `names`."""
        for name in self._places.keys() & tensors:
            flat[self._places[name]] = tensors[name].detach().numpy()

    def take(self, flat: Floats, name: str) -> Tensor:
        return torch.from_numpy(flat.take(self._places[name]))

    def _size_canvas(self, padding: tuple[int, int, int, int]) -> None:
        """A cell's pixels fill a block of 4x4 in each of as many planes as they need."""
        left, right, top, bottom = padding
        (colours, height, width), side = self._pixels.shape, self._side
        self.padded_frame = (colours, top + height + bottom, left + width + right)
        self._cells = (self.padded_frame[1] // side, self.padded_frame[2] // side)
        planes = -(-(side**2) // LANES)
        # It has room for the pixels past the last whole cell, though nothing reads them.
        sides = (BLOCK_SIDE * (1 + cells) for cells in self._cells)
        self.canvas = (colours * planes, next(sides), round_up(next(sides), SPAN_BYTES))
        colour, y, x = np.indices(self.padded_frame)
        plane, lane = np.divmod(y % side * side + x % side, LANES)
        line, column = y // side * BLOCK_SIDE + lane // BLOCK_SIDE, x // side * BLOCK_SIDE
        where = (colour * planes + plane, line, column + lane % BLOCK_SIDE)
        self.padded_places = np.ravel_multi_index(where, self.canvas)
        self.places = np.empty(self._pixels.size, np.int64)
        self.places[self._pixels] = self.padded_places[:, top : top + height, left : left + width]
        is_in_rows = (np.diff(self.places.reshape(-1, width)) == 1).all()
        self.run_bytes = width if is_in_rows else 1

    def _size_convolutions(self, network: QNetwork, layers: list[nn.Conv2d]) -> list[ConvSizes]:
        source, convs = (*self._cells, self.stack * self.canvas[0] * LANES), []
        for number, layer in enumerate(layers, start=1):
            taps = layer.kernel_size[0] // layer.stride[0]
            stride = layer.stride[0] if number > 1 else 1
            left, right, top, bottom = _padding(network, number) if number > 1 else (0, 0, 0, 0)
            height = (top + source[0] + bottom) // stride - taps + 1
            width = (left + source[1] + right) // stride - taps + 1
            # A window must be an even number of halves, none of which spans two of its lines.
            filters = round_up(layer.out_channels, LANES * (1 + taps % 2))
            halves = [half for half in HALVES if taps * filters % half == 0]
            half = max(half for half in halves if taps**2 * filters % (2 * half) == 0)
            result, real = (height, width, filters), layer.out_channels
            convs.append(ConvSizes(source, result, real, stride, taps, top, left, half))
            source = convs[-1].result
        return convs

    def _place_weights(self, network: QNetwork, hidden: list[nn.Linear]) -> None:
        names = {each: name for name, each in network.state_dict(keep_vars=True).items()}

        def place(weights: Sequence[Tensor], arrange: Callable[[Array], Array]) -> int:
            """`arrange` takes them stacked, and may only move numbers and add zeros.

            Returns their start.
            """
            shape = (len(weights), *weights[0].shape)
            numbers = np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)
            arranged = arrange(numbers).ravel()
            places = np.empty(1 + numbers.size, np.intp)
            places[arranged] = np.arange(self.size, self.size + len(arranged))
            for weight, each in zip(weights, places[1:].reshape(shape), strict=True):
                name = names.pop(weight)
                self._places[name], self.starts[name] = each, self.size
            start, self.size = self.size, self.size + round_up(len(arranged), 2 * LANES)
            return start

        kinds = ["weight", "weight_sigma"][: 1 + self.is_noisy]
        for number, sizes in enumerate(self.convs, start=1):
            arrange = partial(_arrange_kernel, sizes=sizes, is_first=number == 1)
            place([network.get_parameter(f"conv{number}.weight")], arrange)
            per_channel = [f"conv{number}.bias", f"norm{number}.weight", f"norm{number}.bias"]
            vectors = list(map(network.get_parameter, per_channel[: 1 + 2 * self.is_normalized]))
            place(vectors, partial(_pad, shape=(len(vectors), sizes.result[2])))
        self.hidden_bias_start = self.small_count = self.size
        if not hidden:
            return
        bias_kinds = ["bias", "bias_sigma"][: 1 + self.is_noisy]

        def pad_units(numbers: Array) -> Array:
            return _pad(numbers, (*numbers.shape[:-1], self.units))

        for kind in bias_kinds:
            place([getattr(layer, kind) for layer in hidden], pad_units)
        for head in self.heads:
            gains = list(head.norm.parameters())
            starts = {
                "weight_start": place([getattr(head.output, kind) for kind in kinds], pad_units),
                "bias_start": place([getattr(head.output, kind) for kind in bias_kinds], np.ravel),
                "gain_start": place(gains, pad_units) if gains else 0,
            }
            self.head_starts.append(starts)
        self.small_count = self.size
        for weights in ([getattr(layer, kind) for layer in hidden] for kind in kinds):
            self.hidden_streams |= {names[each]: stream for stream, each in enumerate(weights)}
            place(weights, self._arrange_hidden)

    def _arrange_hidden(self, weights: Array) -> Array:
        """[streams, units, channels * cells] to [cells, tiles, channels, 2 * half]."""
        height, width, channels = self.features
        weights = weights.reshape(self.streams, -1, self.convs[-1].filters, height * width)
        weights = _pad(weights, (self.streams, self.units, channels, height * width))
        return weights.reshape(self.hidden_tiles, -1, channels, height * width).transpose(
            3, 0, 2, 1
        )


def _arrange_kernel(weights: Array, sizes: ConvSizes, is_first: bool) -> Array:
    """[1, filters, channels, side, side] to [phases, tiles, channels, 2 * half]."""
    weights, stride, taps = weights[0], sizes.stride, sizes.taps
    filters, channels = sizes.result[2], sizes.source[2]
    if is_first:  # the pixels of a cell become channels
        count, side = len(weights), weights.shape[2] // taps
        by_cell = weights.reshape(count, -1, taps, side, taps, side).transpose(0, 1, 3, 5, 2, 4)
        by_cell = by_cell.reshape(count, -1, side**2, taps, taps)
        by_cell = _pad(by_cell, (*by_cell.shape[:2], round_up(side**2, LANES), taps, taps))
        weights = by_cell.reshape(count, -1, taps, taps)
    weights = _pad(weights, (filters, channels, *weights.shape[2:]))
    # The further along a window an output is, the earlier the part of the kernel that it takes.
    by_tap = weights.reshape(filters, channels, taps, stride, taps, stride)[:, :, ::-1, :, ::-1]
    windows = by_tap.transpose(3, 5, 1, 2, 4, 0)
    return windows.reshape(stride**2, channels, sizes.tiles, -1).swapaxes(1, 2)


def _pad(array: Array, shape: tuple[int, ...]) -> Array:
    return np.pad(array, [(0, new - old) for old, new in zip(array.shape, shape, strict=True)])


def _padding(network: QNetwork, number: int) -> tuple[int, int, int, int]:
    layer = getattr(network, f"pad{number}", nn.ZeroPad2d(0))
    return cast(tuple[int, int, int, int], layer.padding)
