"""The buffers of a forward and a backward pass, and the threads that make them."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from dqn.accel.compiled import output, passes
from dqn.accel.compiled.arena import Arena
from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.layout import ConvSizes, Layout, Shape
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
    Head,
    Map,
    Matrix,
    Norm,
    Output,
    Pixels,
    Scratch,
    ThreadState,
)
from dqn.accel.compiled.team import Team
from dqn.networks.input_layers import PixelConv
from dqn.networks.q_network import QNetwork
from dqn.system.arrays import Array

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
        self.pixels, self.head = self._pixels(), self._head(threads)
        convs = (self._convs[0], self._convs[1], self._convs[-1], len(self._convs))
        head = (self.head, self._output(0), self._output(layout.streams // 2))
        self._states = [
            ThreadState(self.pixels, *convs, *head, threads, self._scratch(slot))
            for slot in range(1, 1 + threads)
        ]
        self._state_words = [to_words(state) for state in self._states]
        self.team = Team(self._state_words)

    def read_pixel_scale(self, network: QNetwork) -> None:
        first = cast(PixelConv, network.conv1)
        self.pixels.scale[0] = first.scale if first.standardizes else 1 / 255
        if first.standardizes:
            self.pixels.centre.ravel()[self.layout.padded_places] = first.background.numpy()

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
        shifts: Array | None = None,
    ) -> None:
        """One of `parts`. In training its last bits depend on the background that it shares."""
        flat = weights[:0] if features is None else features.numpy().ravel()
        draws = weights[:0] if shifts is None else shifts.astype(np.float32).ravel()
        arguments = (weights, _sources(frames, indices).ravel(), flat, draws, len(indices))
        shares_background = self.batch_size > 0 and shifts is None  # each has its own brightness
        self.team.run(passes.forward, *arguments, shares_background, learns, separate_noise)

    def unpack(self, flat: Floats, tensors: Mapping[str, Tensor]) -> None:
        """The inverse of `Layout.pack`, into contiguous tensors."""
        layout, state = self.layout, self._state_words[0]
        for name in tensors:
            tensor = tensors[name].detach()
            if (stream := layout.hidden_streams.get(name)) is None:
                tensor.copy_(layout.take(flat, name))
            else:
                rows, weight = flat[layout.starts[name] :], tensor.view(-1).numpy()
                compiled(passes.unpack_hidden)(state, rows, stream, weight, len(tensor))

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
        cells, filters = slots * height * width, made_by.filters if made_by else channels
        return Map(
            height,
            width,
            channels,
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
            norm=self._norm(cells if made_by else 0, channels, filters),
            norm_gradients=self.allocate(height, 2, channels),
        )

    def _norm(self, cells: int, channels: int, filters: int) -> Norm:
        cells *= self.layout.is_normalized
        arrays = (self.allocate(cells, channels), self.allocate(cells))
        return Norm(cells > 0, channels, filters, *arrays)

    def _convolution(self, number: int, sizes: ConvSizes, source: Map) -> Convolution:
        result, starts = self._map(sizes.result, sizes), self.layout.starts
        halves = np.arange(2 * sizes.tiles).reshape(-1, 2) * sizes.half
        lines, offsets = np.divmod(halves, sizes.taps * result.channels)
        offsets += lines * result.padded_width * result.channels
        output_lines = ((1 << result.height) - 1) << result.margin
        reach = np.bitwise_or.reduce(output_lines >> lines, axis=1)
        matrix = Matrix(starts[f"conv{number}.weight"], sizes.tiles, sizes.half, offsets, reach)
        every_stride = sum(1 << bit for bit in range(0, WORD_BITS - 1, sizes.stride))
        strides = (sizes.stride, -(-(2**16) // sizes.stride), every_stride)
        geometry = (*strides, sizes.taps, sizes.top, sizes.left)
        return Convolution(source, result, matrix, starts[f"conv{number}.bias"], *geometry)

    def _pixels(self) -> Pixels:
        layout, first = self.layout, self._convs[0]
        canvas, frame_bytes = layout.canvas, len(layout.places)
        matrix = (first.matrix.tiles, first.source.channels, 2 * first.matrix.half)
        return Pixels(
            layout.stack,
            canvas[0],
            frame_bytes,
            layout.frame_shape[-1],
            layout.places,
            layout.run_bytes,
            canvas_height=canvas[1],
            canvas_width=canvas[2],
            centre=self.allocate(*canvas, dtype=np.uint8),
            scale=self.allocate(1),
            background=self.allocate(*canvas, dtype=np.uint8),
            votes=self.allocate(2, frame_bytes, dtype=np.uint8),
            weights=self.allocate(*matrix),
            gradients=self.allocate(*matrix),
        )

    def _head(self, threads: int) -> Head:
        layout, rows = self.layout, self.capacity + threads
        height, width, channels = layout.features
        halves = np.arange(2 * layout.hidden_tiles).reshape(-1, 2) * layout.hidden_half
        streams, units = np.divmod(halves, layout.units)
        # An odd number of tiles, or one tile of every row would fall in the same few cache sets.
        row_step = (layout.units // (2 * layout.hidden_half) | 1) * 2 * layout.hidden_half
        offsets, reach = streams * rows * row_step + units, np.full(len(halves), -1)
        counts = [head.output.out_features for head in layout.heads]
        stream_noise = height * width * layout.convs[-1].filters + 2 * layout.real_units
        # Vectors of the padded units reach past the last of the noise.
        noise_step = layout.streams * stream_noise + sum(counts) + 2 * LANES
        return Head(
            self._convs[-1].result,
            height * width,
            Matrix(layout.small_count, layout.hidden_tiles, layout.hidden_half, offsets, reach),
            layout.hidden_bias_start,
            layout.units,
            layout.streams,
            layout.is_noisy,
            row_step=row_step,
            stream_step=rows * row_step,
            rows=height * width * layout.hidden_tiles * channels,
            noise=self.allocate(self.capacity if layout.is_noisy else 1, noise_step),
            noise_step=noise_step,
            stream_noise_step=stream_noise + sum(counts[:1]),
            capacity=self.capacity,
            outputs=self.allocate(layout.streams, rows, row_step),
            gradients=self.allocate(layout.streams, rows, row_step),
            columns=sum(counts),
            results=self.allocate(self.capacity, sum(counts)),
            errors=self.allocate(self.batch_size, sum(counts)),
        )

    def _output(self, stream: int) -> Output:
        layout = self.layout
        norm = self._norm(self.capacity, layout.units, layout.real_units)
        if not layout.heads:
            return Output(0, 0, 0, 0, 0, False, 0, 0, norm)
        layer, features = layout.heads[stream].output, layout.heads[stream].hidden.in_features
        return Output(
            stream,
            count=layer.out_features,
            first_column=stream * layout.heads[0].output.out_features,
            trains_bias=isinstance(layer.bias, nn.Parameter),
            noise_start=stream * self.head.stream_noise_step + features + layout.real_units,
            norm=norm,
            **layout.head_starts[stream],
        )

    def _scratch(self, slot: int) -> Scratch:
        layout, blocks = self.layout, self._convs[0].source
        results = [conv.result for conv in self._convs]
        tile_length, channels = 2 * layout.hidden_half, layout.features[2]
        longs: dict[str, Any] = {"dtype": np.int64}
        return Scratch(
            slot,
            frame=self.allocate(-(-math.prod(layout.frame_shape) // WORD_BYTES), **longs),
            shifted=self.allocate(len(layout.places), dtype=np.uint8),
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
            noisy_weights=self.allocate(max(channels, layout.hidden_tiles * LANES), tile_length),
            hidden_gradients=self.allocate(layout.hidden_tiles, LANES, tile_length),
            sigma_gradients=self.allocate(tile_length),
            noisy_units=self.allocate(output.ROWS, layout.units),
        )


def _sources(frames: Frames, indices: Longs) -> Longs:
    """[B, stack, 2], as `records` describes."""
    if isinstance(frames, SparseFrames):
        return frames.sources(indices)
    return np.stack([frames.ctypes.data + indices * frames[0].size, 0 * indices], axis=2)
