"""A queue of memory that a thread will soon need, fetched a little at a time while it computes.

The hidden layer is far larger than a core's caches, and skipping rows defeats the CPU's own
prefetcher. Nothing here changes a result.
"""

from dqn.accel.compiled.pointers import Bytes, Floats, Longs, address_of, kernel
from dqn.accel.compiled.vectors import prefetch

_HEAD, _TAIL, _FIRST = range(3)  # in a queue; the addresses come last
QUEUE_LENGTH = 8192
_LINE_BYTES = 64


@kernel
def clear(queue: Longs) -> None:
    queue[_HEAD] = queue[_TAIL] = _FIRST


@kernel
def add(queue: Longs, array: Floats | Bytes, length: int) -> None:
    address, stop, tail = address_of(array), address_of(array[length:]), queue[_TAIL]
    while address < stop and tail < QUEUE_LENGTH:
        queue[tail] = address
        address, tail = address + 2 * _LINE_BYTES, tail + 1
    queue[_TAIL] = tail


@kernel
def advance(queue: Longs) -> None:
    """Fetches two cache lines. Many at once would stall the core, so innermost loops call this."""
    head = queue[_HEAD]
    if head < queue[_TAIL]:
        address = queue[head]
        queue[_HEAD] = head + 1
        prefetch(address)
        prefetch(address + _LINE_BYTES)
