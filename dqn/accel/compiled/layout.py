"""A Nature network's sizes as the kernels see them, and where each of its weights lies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from dqn.accel.compiled.pointers import Floats
from dqn.accel.compiled.products import HALVES
from dqn.accel.compiled.structs import BLOCK_SIDE, LANES
from dqn.environments.spec import has_channels_last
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
        self.is_channels_last = has_channels_last(frame_shape)
        sides = (*frame_shape[2:], *frame_shape[:2]) if self.is_channels_last else (1, *frame_shape)
        self.colours, self.height, self.width = sides[-3:]
        self.stack = _weight(network, 1).shape[1] // self.colours
        self.padding = _padding(network, 1)  # left, right, top, bottom
        self.convs = self._size_convolutions(network)

        self.is_normalized = hasattr(network, "norm1")
        hidden = [] if trunk_only else [stream.hidden for stream in streams_of(network)]
        self.streams = len(hidden)
        self.is_noisy = any(isinstance(each, NoisyLinear) and each.training for each in hidden)
        self.units = round_up(hidden[0].out_features if hidden else 1, 2 * LANES)
        self.wide_half = max(half for half in HALVES if self.units % (2 * half) == 0)
        self.wide_tiles = self.streams * self.units // (2 * self.wide_half)

        self.size = 0  # of the flat weights
        self.starts: dict[str, int] = {}
        self._places: dict[str, Array] = {}  # by name, the index of each number in the flat weights
        self.wide_streams: dict[str, int] = {}  # by the name of each of the hidden layer's matrices
        self._place_weights(network, hidden)

    @property
    def features(self) -> Shape:
        return self.convs[-1].result

    @property
    def names(self) -> list[str]:
        """Of the network's parameters that the flat weights hold."""
        return list(self._places)

    def pack(self, tensors: Mapping[str, Tensor], flat: Floats) -> None:
        """Takes one tensor for each of `names`."""
        for name, places in self._places.items():
            flat[places] = tensors[name].detach().numpy()

    def take(self, flat: Floats, name: str) -> Tensor:
        return torch.from_numpy(flat.take(self._places[name]))

    def view(self, flat: Floats, name: str) -> Tensor:
        """One of `output_names`, in the memory of `flat`."""
        places, start = self._places[name], self.starts[name]
        return torch.from_numpy(flat[start : start + places.size].reshape(places.shape))

    def _size_convolutions(self, network: QNetwork) -> list[ConvSizes]:
        left, right, top, bottom = self.padding
        height, width = top + self.height + bottom, left + self.width + right
        source = (height // BLOCK_SIDE, width // BLOCK_SIDE, self.stack * self.colours * LANES)
        convs = []
        for number, (stride, taps) in enumerate([(1, 2), (2, 2), (1, 3)], start=1):
            left, right, top, bottom = _padding(network, number) if number > 1 else (0, 0, 0, 0)
            height = (top + source[0] + bottom) // stride - taps + 1
            width = (left + source[1] + right) // stride - taps + 1
            # A window must be an even number of halves, none of which spans two of its lines.
            filters = round_up(_weight(network, number).shape[0], LANES * (1 + taps % 2))
            halves = [half for half in HALVES if taps * filters % half == 0]
            half = max(half for half in halves if taps**2 * filters % (2 * half) == 0)
            result, real = (height, width, filters), _weight(network, number).shape[0]
            convs.append(ConvSizes(source, result, real, stride, taps, top, left, half))
            source = convs[-1].result
        return convs

    def _place_weights(self, network: QNetwork, hidden: list[nn.Linear]) -> None:
        names: dict[Tensor, str] = {weight: name for name, weight in network.named_parameters()}

        def place(weights: Sequence[Tensor], arrange: Callable[[Array], Array]) -> None:
            """`arrange` takes them stacked, and may only move numbers and add zeros."""
            shape = (len(weights), *weights[0].shape)
            numbers = np.arange(1, 1 + np.prod(shape), dtype=np.int32).reshape(shape)
            arranged = arrange(numbers).ravel()
            places = np.empty(1 + numbers.size, np.intp)
            places[arranged] = np.arange(self.size, self.size + len(arranged))
            for weight, each in zip(weights, places[1:].reshape(shape), strict=True):
                name = names.pop(weight)
                self._places[name], self.starts[name] = each, self.size
            self.size += round_up(len(arranged), 2 * LANES)

        kinds = ["weight", "weight_sigma"][: 1 + self.is_noisy]
        wide: list[list[Tensor]] = [[getattr(layer, kind) for layer in hidden] for kind in kinds]
        for number, sizes in enumerate(self.convs, start=1):
            arrange = partial(_arrange_kernel, sizes=sizes, is_first=number == 1)
            place([_weight(network, number)], arrange)
            per_channel = [f"conv{number}.bias", f"norm{number}.weight", f"norm{number}.bias"]
            vectors = list(map(network.get_parameter, per_channel[: 1 + 2 * self.is_normalized]))
            place(vectors, partial(_pad, shape=(len(vectors), sizes.result[2])))
        self.hidden_bias_start = self.small_count = self.size
        if not hidden:
            return
        for kind in ["bias", "bias_sigma"][: 1 + self.is_noisy]:
            biases = [getattr(layer, kind) for layer in hidden]
            place(biases, partial(_pad, shape=(self.streams, self.units)))
        # torch works with these, in place: they keep their own order.
        self.output_names = [
            name for each, name in names.items() if each not in {w for ws in wide for w in ws}
        ]
        for name in self.output_names:
            place([network.get_parameter(name)], lambda numbers: numbers)
        self.small_count = self.size
        for weights in wide:
            self.wide_streams |= {names[each]: stream for stream, each in enumerate(weights)}
            place(weights, self._arrange_wide)

    def _arrange_wide(self, weights: Array) -> Array:
        """[streams, units, channels * cells] to [cells, tiles, channels, 2 * half]."""
        height, width, channels = self.features
        weights = weights.reshape(self.streams, -1, self.convs[-1].filters, height * width)
        weights = _pad(weights, (self.streams, self.units, channels, height * width))
        return weights.reshape(self.wide_tiles, -1, channels, height * width).transpose(3, 0, 2, 1)


def _arrange_kernel(weights: Array, sizes: ConvSizes, is_first: bool) -> Array:
    """[1, filters, channels, side, side] to [phases, tiles, channels, 2 * half]."""
    weights, stride, taps = weights[0], sizes.stride, sizes.taps
    filters, channels = sizes.result[2], sizes.source[2]
    if is_first:  # the pixels of a block become channels
        by_block = weights.reshape(len(weights), -1, taps, BLOCK_SIDE, taps, BLOCK_SIDE)
        weights = by_block.transpose(0, 1, 3, 5, 2, 4).reshape(len(weights), -1, taps, taps)
    weights = _pad(weights, (filters, channels, *weights.shape[2:]))
    # The further along a window an output is, the earlier the part of the kernel that it takes.
    by_tap = weights.reshape(filters, channels, taps, stride, taps, stride)[:, :, ::-1, :, ::-1]
    windows = by_tap.transpose(3, 5, 1, 2, 4, 0)
    return windows.reshape(stride**2, channels, sizes.tiles, -1).swapaxes(1, 2)


def _pad(array: Array, shape: tuple[int, ...]) -> Array:
    return np.pad(array, [(0, new - old) for old, new in zip(array.shape, shape, strict=True)])


def _weight(network: QNetwork, number: int) -> Tensor:
    return network.get_parameter(f"conv{number}.weight")


def _padding(network: QNetwork, number: int) -> tuple[int, int, int, int]:
    layer = getattr(network, f"pad{number}", nn.ZeroPad2d(0))
    return cast(tuple[int, int, int, int], layer.padding)
