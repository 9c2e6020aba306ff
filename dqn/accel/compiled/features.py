"""Between the last map and torch's features [B, filters * cells], forward and backward."""

from dqn.accel.compiled.convolutions import gradient_start
from dqn.accel.compiled.pointers import Floats, kernel
from dqn.accel.compiled.products import group_bits
from dqn.accel.compiled.structs import BACKGROUND, LANES, Map
from dqn.accel.compiled.vectors import clear, keep, load, store


@kernel
def write(last: Map, index: int, features: Floats) -> None:
    """One observation's row. Where it has no cell of its own, that is the background's."""
    cells = last.height * last.width
    row = features[index * last.norm.filters * cells :]
    for y in range(last.height):
        for x in range(last.width):
            slot = (1 + index) * (last.touched[(1 + index) * last.height + y] >> x & 1)
            cell = y * last.width + x
            values = last.values[(slot * cells + cell) * last.channels :]
            for channel in range(last.norm.filters):
                row[channel * cells + cell] = values[channel]


@kernel
def read_gradients(last: Map, y: int, count: int, gradients: Floats) -> None:
    """One line of the map. The background gets the sum over those that it stands for."""
    cells, channels = last.height * last.width, last.channels
    shared_line = last.gradients[gradient_start(last, BACKGROUND, y, 0) :]
    clear(shared_line, last.width * channels)
    for index in range(count):
        touched = last.touched[(1 + index) * last.height + y]
        for x in range(last.width):
            given = gradients[index * last.norm.filters * cells + y * last.width + x :]
            own = last.gradients[gradient_start(last, (1 + index) * (touched >> x & 1), y, x) :]
            if touched >> x & 1:
                clear(own, channels)
            for channel in range(last.norm.filters):
                own[channel] += given[channel * cells]
    for x in range(last.width):
        on = last.on[(y * last.width + x) * last.words :]
        for group in range(channels // LANES):
            shared = shared_line[x * channels + group * LANES :]
            store(shared, keep(group_bits(on, group), load(shared, LANES)))
