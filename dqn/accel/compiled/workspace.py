"""The buffers of a forward and a backward pass, and the threads that make them."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from torch import Tensor

from dqn.accel.compiled.arena import Arena
from dqn.accel.compiled.cache import kernels
from dqn.accel.compiled.layout import ConvSizes, Layout, Shape, round_up
from dqn.accel.compiled.pixels import SPAN_BYTES
from dqn.accel.compiled.pointers import Bytes, Floats, Longs, to_words
from dqn.accel.compiled.prefetching import QUEUE_LENGTH
from dqn.accel.compiled.products import ROW
from dqn.accel.compiled.records import WORD_BYTES
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.accel.compiled.structs import (
    BLOCK_ROWS,
    LANES,
    QUAD,
    WORD_BITS,
    Convolution,
    Map,
    Matrix,
    Pixels,
    Scratch,
    Seat,
    Wide,
)
from dqn.accel.compiled.team import Team
from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork

Frames = Bytes | SparseFrames


class Workspace:
    """For up to `capacity` observations in a forward pass, and `batch_size` in a backward one."""

    def __init__(self, layout: Layout, capacity: int, batch_size: int, threads: int) -> None:
        self.layout, self.capacity, self.batch_size = layout, capacity, batch_size
        self.allocate = Arena().allocate
        # Without a backward pass, a thread uses one slot for all its observations.
        self._slots = 1 + max(batch_size, threads)
        self._convs: list[Convolution] = []
        source = self._map(layout.convs[0].source)
        for number, sizes in enumerate(layout.convs, start=1):
            self._convs.append(self._convolution(number, sizes, source))
            source = self._convs[-1].result
        self.pixels, self.wide = self._pixels(), self._wide(threads)
        first, second, third = self._convs
        self._seats = [
            Seat(self.pixels, first, second, third, self.wide, threads, self._scratch(slot))
            for slot in range(1, 1 + threads)
        ]
        self._seat_words = [to_words(seat) for seat in self._seats]
        self.team = Team(self._seat_words)

    def read_pixel_scale(self, network: QNetwork) -> None:
        first = cast(PixelConv, network.conv1)
        self.pixels.scale[0] = first.scale if first.standardizes else 1 / 255
        if first.standardizes:
            self.pixels.centre[..., : first.background.shape[2]] = first.background.numpy()

    def parts(self, frames: Frames, indices: Longs, learns: bool) -> list[slice]:
        """The rows of `frames[indices]` for each forward pass, from int64 [B, stack]."""
        self._check(frames, indices, learns)
        starts = range(0, len(indices), self.capacity)
        return [slice(start, min(start + self.capacity, len(indices))) for start in starts]

    def forward(
        self,
        weights: Floats,
        frames: Frames,
        indices: Longs,
        learns: bool,
        features: Tensor | None = None,
        separate_noise: bool = False,
    ) -> None:
        """One of `parts`. In training its last bits depend on the background that it shares."""
        flat = weights[:0] if features is None else features.numpy().ravel()
        arguments = (weights, _sources(frames, indices).ravel(), flat, len(indices))
        self.team.run(kernels().forward, *arguments, self.batch_size > 0, learns, separate_noise)

    def unpack(self, flat: Floats, tensors: Mapping[str, Tensor]) -> None:
        """The inverse of `Layout.pack`, into contiguous tensors."""
        layout, seat = self.layout, self._seat_words[0]
        for name in layout.names:
            tensor = tensors[name].detach()
            if (stream := layout.wide_streams.get(name)) is None:
                tensor.copy_(layout.take(flat, name))
            else:
                rows, weight = flat[layout.starts[name] :], tensor.view(-1).numpy()
                kernels().unpack_wide(seat, rows, stream, weight, len(tensor))

    def _check(self, frames: Frames, indices: Longs, learns: bool) -> None:
        """The kernels check no bounds."""
        layout = self.layout
        is_bytes = isinstance(frames, SparseFrames) or (
            frames.dtype == np.uint8 and frames.flags.c_contiguous
        )
        if not is_bytes or frames.shape[1:] != layout.frame_shape:
            raise ValueError(
                f"expected contiguous uint8 frames of shape {layout.frame_shape}, "
                f"got some of shape {frames.shape[1:]}"
            )
        if indices.dtype != np.int64 or indices.shape[1:] != (layout.stack,) or not len(indices):
            raise ValueError(
                f"expected int64 indices [B, {layout.stack}], got {indices.dtype} {indices.shape}"
            )
        if indices.view(np.uint64).max() >= frames.shape[0]:  # a negative one is then huge
            raise ValueError(
                f"expected indices of {frames.shape[0]} frames, "
                f"got {indices.min()} to {indices.max()}"
            )
        if learns and len(indices) > self.batch_size:
            raise ValueError(
                f"expected at most {self.batch_size} observations to learn from, got {len(indices)}"
            )

    def _map(self, shape: Shape, made_by: ConvSizes | None = None) -> Map:
        height, width, channels = shape
        is_whole = made_by is self.layout.convs[-1]
        slots, words = 1 + self.capacity if is_whole else self._slots, -(-channels // WORD_BITS)
        padded = made_by.padded_result if made_by else (0, 0)  # pixels need no gradient
        is_normalized = made_by is not None and self.layout.is_normalized
        norm_slots = slots * is_normalized
        return Map(
            height,
            width,
            channels,
            made_by.filters if made_by else channels,
            words,
            is_whole,
            touched=self.allocate(slots, height, dtype=np.int64),
            values=self.allocate(slots, *shape),
            listed=self.allocate(slots, height, width, words, dtype=np.int64),
            on=self.allocate(slots, height, width, words, dtype=np.int64),
            background_sums=self.allocate(*shape),
            margin=made_by.taps - 1 if made_by else 0,
            padded_height=padded[0],
            padded_width=padded[1],
            gradients=self.allocate(1 + self.batch_size, *padded, channels),
            is_normalized=is_normalized,
            normalized=self.allocate(norm_slots, *shape),
            inverse_deviations=self.allocate(norm_slots, height, width),
            norm_gradients=self.allocate(height, 2, channels),
        )

    def _convolution(self, number: int, sizes: ConvSizes, source: Map) -> Convolution:
        result, starts = self._map(sizes.result, sizes), self.layout.starts
        halves = np.arange(2 * sizes.tiles).reshape(-1, 2) * sizes.half
        lines, offsets = np.divmod(halves, sizes.taps * result.channels)
        offsets += lines * result.padded_width * result.channels
        output_lines = ((1 << result.height) - 1) << result.margin
        reach = np.bitwise_or.reduce(output_lines >> lines, axis=1)
        matrix = Matrix(starts[f"conv{number}.weight"], sizes.tiles, sizes.half, offsets, reach)
        geometry = (sizes.stride, sizes.taps, sizes.top, sizes.left)
        return Convolution(source, result, matrix, starts[f"conv{number}.bias"], *geometry)

    def _pixels(self) -> Pixels:
        layout, first = self.layout, self._convs[0]
        colours, height, width = layout.colours, layout.height, layout.width
        left, right, top, bottom = layout.padding
        canvas = (colours, top + height + bottom, round_up(left + width + right, SPAN_BYTES))
        steps = (
            (1, width * colours, colours) if layout.is_channels_last else (height * width, width, 1)
        )
        matrix = (first.matrix.tiles, first.source.channels, 2 * first.matrix.half)
        return Pixels(
            layout.stack,
            colours,
            height,
            width,
            *steps,
            top,
            left,
            canvas_height=canvas[1],
            canvas_width=canvas[2],
            centre=self.allocate(*canvas, dtype=np.uint8),
            scale=self.allocate(1),
            background=self.allocate(*canvas, dtype=np.uint8),
            votes=self.allocate(2, colours * height * width, dtype=np.uint8),
            weights=self.allocate(*matrix),
            gradients=self.allocate(*matrix),
        )

    def _wide(self, threads: int) -> Wide:
        layout, rows = self.layout, self.capacity + threads
        height, width, channels = layout.features
        halves = np.arange(2 * layout.wide_tiles).reshape(-1, 2) * layout.wide_half
        streams, units = np.divmod(halves, layout.units)
        # An odd number of tiles, or one tile of every row would fall in the same few cache sets.
        row_step = (layout.units // (2 * layout.wide_half) | 1) * 2 * layout.wide_half
        offsets, reach = streams * rows * row_step + units, np.full(len(halves), -1)
        draws = self.capacity if layout.is_noisy else 1
        return Wide(
            self._convs[-1].result,
            height * width,
            Matrix(layout.small_count, layout.wide_tiles, layout.wide_half, offsets, reach),
            layout.hidden_bias_start,
            layout.units,
            layout.streams,
            layout.is_noisy,
            row_step=row_step,
            stream_step=rows * row_step,
            rows=height * width * layout.wide_tiles * channels,
            input_noise=self.allocate(draws, layout.streams, height * width, channels),
            output_noise=self.allocate(draws, layout.streams, layout.units),
            capacity=self.capacity,
            outputs=self.allocate(layout.streams, rows, row_step),
            gradients=self.allocate(layout.streams, rows, row_step),
        )

    def _scratch(self, slot: int) -> Scratch:
        layout, blocks = self.layout, self._convs[0].source
        results = [conv.result for conv in self._convs]
        tile_length, channels = 2 * layout.wide_half, layout.features[2]
        longs: dict[str, Any] = {"dtype": np.int64}
        return Scratch(
            slot,
            frame=self.allocate(-(-math.prod(layout.frame_shape) // WORD_BYTES), **longs),
            canvases=self.allocate(layout.stack, *self.pixels.centre.shape, dtype=np.uint8),
            sums=self.allocate(max(result.gradients[0].size for result in results)),
            reached=self.allocate(max(result.padded_height for result in results), **longs),
            rows=self.allocate(
                max(self.capacity, (1 + self.batch_size) * blocks.height * blocks.width),
                ROW,
                **longs,
            ),
            upcoming=self.allocate(QUEUE_LENGTH, **longs),
            live=self.allocate(*results[-1].on.shape[1:], **longs),
            block_windows=self.allocate(BLOCK_ROWS, **longs),
            block_owns=self.allocate(BLOCK_ROWS, **longs),
            block_lines=self.allocate(BLOCK_ROWS, **longs),
            block_masks=self.allocate(BLOCK_ROWS, dtype=np.uint16),
            block_inputs=self.allocate(BLOCK_ROWS, LANES),
            columns=self.allocate(LANES, **longs),
            dots=self.allocate(BLOCK_ROWS, LANES, QUAD),
            noisy_weights=self.allocate(max(channels, layout.wide_tiles * LANES), tile_length),
            wide_gradients=self.allocate(layout.wide_tiles, LANES, tile_length),
            sigma_gradients=self.allocate(tile_length),
        )


def _sources(frames: Frames, indices: Longs) -> Longs:
    """[B, stack, 2], as `records` describes."""
    if isinstance(frames, SparseFrames):
        return frames.sources(indices)
    return np.stack([frames.ctypes.data + indices * frames[0].size, 0 * indices], axis=2)
