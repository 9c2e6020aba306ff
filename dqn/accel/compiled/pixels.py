"""From frames to the first map, whose cells are blocks of 4x4 pixels.

Its channels hold each frame minus the next, and the newest minus the background, so an object that
stands still counts once. Running sums of the weights over the stack make that the same function.
"""

from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from dqn.accel.compiled.pointers import Bytes, Floats, Longs, instruction, kernel
from dqn.accel.compiled.records import SOURCE, frame_of
from dqn.accel.compiled.structs import BLOCK_SIDE, LANES, Convolution, Map, Pixels
from dqn.accel.compiled.vectors import (
    Vector,
    absolute,
    as_bits,
    emitting,
    join,
    load,
    lowest_bit,
    positive_bits,
    store,
    zeros,
)

SPAN_BYTES = 32  # that are copied or compared at once
_SPAN_BLOCKS = SPAN_BYTES // BLOCK_SIDE
SHIFT = 3  # numbers that augment an observation, as `RandomShift.draw` gives them
_VOTERS = 15
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_SPAN = ir.VectorType(_I32, _SPAN_BLOCKS)


def _load_rows(builder: Any, address: Any, step: Any, kind: Any) -> list[Any]:
    rows = (builder.gep(address, [builder.mul(step, _I64(row))]) for row in range(BLOCK_SIDE))
    return [builder.load(builder.bitcast(row, kind.as_pointer()), align=1) for row in rows]


@instruction
def _copy_span(_: Any, source: Any, target: Any) -> Any:
    def emit(builder: Any, *addresses: Any) -> None:
        start, end = (builder.bitcast(each, _SPAN.as_pointer()) for each in addresses)
        builder.store(builder.load(start, align=1), end, align=1)

    return emitting(types.void, (source, target), emit)


@instruction
def _unlike_blocks(_: Any, one: Any, other: Any, row_step: Any) -> Any:
    """A bit for each block of a span in which two canvases differ."""

    def emit(builder: Any, first: Any, second: Any, step: Any) -> Any:
        rows = (_load_rows(builder, each, step, _SPAN) for each in (first, second))
        changes = reduce(builder.or_, map(builder.xor, *rows))
        return as_bits(builder, builder.icmp_unsigned("!=", changes, _SPAN(None)))

    return emitting(types.int64, (one, other, row_step), emit)


@instruction
def _block(_: Any, canvas: Any, row_step: Any) -> Any:
    """Its 16 pixels, as a vector."""

    def emit(builder: Any, address: Any, step: Any) -> Any:
        words = ir.Constant(ir.VectorType(_I32, BLOCK_SIDE), None)
        for row, word in enumerate(_load_rows(builder, address, step, _I32)):
            words = builder.insert_element(words, word, _I32(row))
        pixels = builder.bitcast(words, ir.VectorType(ir.IntType(8), LANES))
        return join(builder, [builder.uitofp(pixels, ir.VectorType(ir.FloatType(), LANES))])

    return emitting(Vector(LANES), (canvas, row_step), emit)


@kernel
def draw(pixels: Pixels, frame: Bytes, canvas: Bytes) -> None:
    places, length = pixels.places, pixels.run_bytes
    if length < SPAN_BYTES:
        for at in range(pixels.frame_bytes):
            canvas[places[at]] = frame[at]
        return
    for start in range(0, pixels.frame_bytes, length):
        source, target, x = frame[start:], canvas[places[start] :], 0
        while x < length - SPAN_BYTES:
            _copy_span(source[x:], target[x:])
            x += SPAN_BYTES
        _copy_span(source[length - SPAN_BYTES :], target[length - SPAN_BYTES :])


@kernel
def shift(pixels: Pixels, frame: Bytes, down: int, right: int, shifted: Bytes) -> None:
    """Crops a grey frame whose edges repeat."""
    width = pixels.frame_width
    height, right = pixels.frame_bytes // width, min(max(right, -width), width)
    first, stop = max(0, -right), min(width, width - right)
    for y in range(height):
        source, target = frame[min(max(y + down, 0), height - 1) * width :], shifted[y * width :]
        for x in range(first):
            target[x] = source[0]
        for x in range(first, stop):
            target[x] = source[x + right]
        for x in range(stop, width):
            target[x] = source[width - 1]


@kernel
def vote(pixels: Pixels, sources: Longs, count: int, spare: Longs) -> None:
    """Makes the background of what most of some newest frames show (Boyer and Moore's vote).

    Any background gives the right result, and one taken from the batch is no state to save.
    """
    size = pixels.frame_bytes
    leaders, leads = pixels.votes, pixels.votes[size:]
    for at in range(size):
        leads[at] = 0
    for voter in range(min(count, _VOTERS)):
        frame = frame_of(sources[((voter + 1) * pixels.stack - 1) * SOURCE :], size, spare)
        for at in range(size):
            pixel, leader, lead = frame[at], leaders[at], leads[at]
            leader = leader if lead else pixel
            leaders[at] = leader
            leads[at] = np.uint8(lead + 1) if leader == pixel else np.uint8(lead - 1)
    draw(pixels, leaders, pixels.background)


@kernel
def subtract(
    pixels: Pixels,
    blocks: Map,
    slot: int,
    canvases: Bytes,
    canvas_step: int,
    last: Bytes,
    gain: np.float32,
) -> None:
    """Fills a slot with each canvas minus the next, and the newest minus `last`, times `gain`."""
    row_step = pixels.canvas_width
    plane_step = pixels.canvas_height * row_step
    lines, height, width = blocks.touched[slot * blocks.height :], blocks.height, blocks.width
    for y in range(height):
        lines[y] = 0 if canvas_step else -1  # the background itself has every cell
    for frame in range(pixels.stack):
        this = canvases[frame * canvas_step :]
        following = this[canvas_step:] if frame < pixels.stack - 1 else last
        for plane in range(pixels.planes):
            for x in range(0, width, _SPAN_BLOCKS):
                at = plane * plane_step + x * BLOCK_SIDE
                for y in range(height):
                    lines[y] |= _unlike_blocks(this[at:], following[at:], row_step) << x
                    at += BLOCK_SIDE * row_step

    for y in range(height):
        touched = lines[y] = lines[y] & ((1 << width) - 1)
        while touched:
            x = lowest_bit(touched)
            touched &= touched - 1
            cell = (slot * blocks.height + y) * blocks.width + x
            values, listed = (
                blocks.values[cell * blocks.channels :],
                blocks.listed[cell * blocks.words :],
            )
            for word in range(blocks.words):
                listed[word] = 0
            group = 0
            for frame in range(pixels.stack):
                this = canvases[frame * canvas_step :]
                following = this[canvas_step:] if frame < pixels.stack - 1 else last
                for plane in range(pixels.planes):
                    at = plane * plane_step + (y * row_step + x) * BLOCK_SIDE
                    difference = _block(this[at:], row_step) - _block(following[at:], row_step)
                    store(values[group * LANES :], difference * gain)
                    listed[group >> 2] |= positive_bits(absolute(difference)) << (group & 3) * LANES
                    group += 1


@kernel
def accumulate_over_frames(
    pixels: Pixels, first: Convolution, source: Floats, target: Floats, backwards: bool
) -> None:
    """Scaled running sums of the first matrix. Summing backwards takes their gradient back."""
    frame_step = pixels.planes * LANES * 2 * first.matrix.half
    for tile in range(first.matrix.tiles):
        for start in range(0, frame_step, LANES):
            running = zeros(LANES)
            for index in range(pixels.stack):
                frame = pixels.stack - 1 - index if backwards else index
                at = (tile * pixels.stack + frame) * frame_step + start
                running = running + load(source[at:], LANES) * pixels.scale[0]
                store(target[at:], running)
