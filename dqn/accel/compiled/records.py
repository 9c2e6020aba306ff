"""A frame as a *record* of what differs from a background.

A record has a bit for each word of the frame, of 8 bytes, and then the words whose bit is set. A
frame's *source* is two addresses: its record and its background; or the frame itself, and 0.
"""

import numpy as np

from dqn.accel.compiled.pointers import (
    Bytes,
    Longs,
    address_of,
    bytes_at,
    kernel,
    longs_at,
    pointer,
)
from dqn.accel.compiled.structs import WORD_BITS
from dqn.accel.compiled.vectors import lowest_bit

SOURCE = 2  # addresses
WORD_BYTES = 8
_MAX_LEAD = 32  # frames, in which a pixel of the background follows a lasting change


def encode(
    frames_array: Longs, backgrounds_array: Longs, words: int, records_array: Longs, ends: Longs
) -> None:
    """Frames [N, words] to records, one after another. One that would gain nothing stays whole."""
    record, end, masks = pointer(records_array), 0, -(-words // WORD_BITS)
    for index in range(len(ends)):
        frame = pointer(frames_array)[index * words :]
        background, length = pointer(backgrounds_array)[index * words :], masks
        for mask in range(masks):
            bits = 0
            for bit in range(min(WORD_BITS, words - mask * WORD_BITS)):
                at = mask * WORD_BITS + bit
                bits |= (frame[at] != background[at]) << bit
            record[mask] = bits
            while bits:
                record[length] = frame[mask * WORD_BITS + lowest_bit(bits)]
                bits, length = bits & (bits - 1), length + 1
        if length >= words:
            _copy(frame, record, words)
            length = words
        record, end = record[length:], end + length
        ends[index] = end


def decode(sources_array: Longs, words: int, frames_array: Longs) -> None:
    """Sources [N, 2] to frames [N, words]."""
    for index in range(len(sources_array) // SOURCE):
        source, frame = pointer(sources_array)[index * SOURCE :], pointer(frames_array)
        _rebuild(source, words, frame[index * words :])


def vote(frames: Bytes, leaders: Bytes, leads: Bytes) -> None:
    """Makes each byte of `leaders` what the frames have mostly shown lately (Boyer and Moore)."""
    for at in range(len(frames)):
        pixel, lead = frames[at], leads[at]
        leader = leaders[at] if lead else pixel
        leaders[at] = leader
        leads[at] = np.uint8(min(lead + 1, _MAX_LEAD)) if leader == pixel else np.uint8(lead - 1)


@kernel
def frame_of(source: Longs, size: int, spare: Longs) -> Bytes:
    """A frame of `size` bytes where it lies, or else rebuilt in `spare`."""
    if source[1]:
        _rebuild(source, -(-size // WORD_BYTES), spare)
    return bytes_at(address_of(spare) if source[1] else source[0])  # type: ignore[no-any-return]


@kernel
def _rebuild(source: Longs, words: int, frame: Longs) -> None:
    record, masks = longs_at(source[0]), -(-words // WORD_BITS) if source[1] else 0
    _copy(longs_at(source[1]) if masks else record, frame, words)
    changes = record[masks:]
    for mask in range(masks):
        bits = record[mask]
        while bits:
            frame[mask * WORD_BITS + lowest_bit(bits)] = changes[0]
            bits, changes = bits & (bits - 1), changes[1:]


@kernel
def _copy(source: Longs, target: Longs, words: int) -> None:
    for at in range(words):
        target[at] = source[at]
