"""What the kernels work on. `workspace` makes these, and a kernel sees each array flattened.

Channels and filters are padded to a multiple of `LANES`, with weights of zero that stay zero.
"""

from dataclasses import dataclass

from dqn.accel.compiled.pointers import Bytes, Floats, Longs, Shorts

LANES = 16  # floats in the shortest vector; a *group* is that many channels
QUAD = 4  # partial sums that a dot product is kept as
WORD_BITS = 64
BLOCK_ROWS = 64  # rows whose gradients are worked out together, a bit for each
BLOCK_SIDE = 4  # pixels; over such blocks, the first convolution is 2x2 with a stride of 1
BACKGROUND = 0  # its slot in a map; the observations' come after


@dataclass(frozen=True)
class Norm:
    """LayerNorm over each cell's channels, before the ReLU."""

    is_used: bool
    channels: int
    filters: int  # the channels that are not padding
    normalized: Floats  # [cells, channels], the sums at a mean of 0 and a variance of 1
    inverse_deviations: Floats  # [cells]


@dataclass(frozen=True)
class Map:
    """A layer's activations: the background's, and each observation's differences from those."""

    height: int  # in cells
    width: int
    channels: int
    words: int  # in a mask of channels
    is_whole: bool  # the last map has whole activations in place of differences
    touched: Longs  # [slots, height], a bit for each cell that may differ; no other is stored
    values: Floats  # [slots, cells, channels]
    listed: Longs  # [slots, cells, words], the channels that count: on here or in the background
    on: Longs  # [slots, cells, words]
    background_sums: Floats  # [cells, channels], before the ReLU
    # Sums and gradients have a margin, so that each input cell has a whole window of outputs.
    margin: int  # cells above and to the left
    padded_height: int
    padded_width: int
    gradients: Floats  # [slots, padded cells, channels]
    norm: Norm  # over the cells of every slot
    norm_gradients: Floats  # [height, 2, channels]: each line's part of the gain's and the shift's


@dataclass(frozen=True)
class Matrix:
    """Weights [phases, tiles, channels, 2 * half]: what an input cell adds to its window.

    A *tile* is as much of a window as fits the registers, in two halves that are each contiguous.
    """

    start: int  # in the flat weights
    tiles: int
    half: int
    offsets: Longs  # [tiles, 2], of the halves in a window
    reach: Longs  # [tiles], a bit for each row of windows in which the tile is not all margin


@dataclass(frozen=True)
class Convolution:
    source: Map
    result: Map
    matrix: Matrix  # a phase for each place that a cell can have within the stride
    bias_start: int  # of [channels], which any norm's gain and shift follow
    stride: int
    inverse_stride: int  # 2**16 / stride, rounded up, since dividing is slow
    every_stride: int  # a mask with every stride-th bit set
    taps: int  # output cells along a window's side
    top: int  # cells of padding
    left: int


@dataclass(frozen=True)
class Pixels:
    """Frames are drawn on *canvases* [planes, canvas_height, canvas_width], which pad them."""

    stack: int
    planes: int  # one for each colour, or two where the first layer's cells are 5x5 pixels
    frame_bytes: int
    frame_width: int  # of a grey frame
    places: Longs  # [frame_bytes], where each goes on a canvas
    run_bytes: int  # so many of those in a row are always consecutive
    canvas_height: int
    canvas_width: int
    # The network's input is (pixels - centre) * scale.
    centre: Bytes  # a canvas
    scale: Floats  # [1]
    background: Bytes  # a canvas
    votes: Bytes  # [2, frame bytes]
    # The first convolution's matrix, and its gradient, for differences between frames.
    weights: Floats
    gradients: Floats


@dataclass(frozen=True)
class Head:
    """The hidden layer, with one stream or a dueling head's two, and the network's outputs."""

    features: Map  # the last
    cells: int  # of that
    matrix: Matrix  # a phase for each cell
    bias_start: int  # of [streams, units], which the noise scales follow
    units: int  # in a stream
    streams: int  # 0 where the layer is left to torch
    is_noisy: bool
    row_step: int  # in `outputs`
    stream_step: int
    rows: int  # in the matrix; the noise scales come after it, in the same layout
    # For each stream in turn: that of the features, of the units twice, and of the outputs.
    noise: Floats  # [draws, noise_step]; an update has one draw
    noise_step: int
    stream_noise_step: int
    capacity: int  # observations
    outputs: Floats  # [streams, capacity + threads, row_step]
    gradients: Floats  # as `outputs`
    columns: int  # the outputs of the network
    results: Floats  # [capacity, columns]
    errors: Floats  # their gradients


@dataclass(frozen=True)
class Output:
    """One stream's norm and output layer. The starts are in the flat weights, but the noise's."""

    stream: int
    count: int  # of its outputs
    first_column: int  # among the network's
    weight_start: int  # of [count, units], which the noise scales follow
    bias_start: int  # of [count], likewise
    trains_bias: bool
    gain_start: int  # of the norm's [units], which its shifts follow
    noise_start: int  # of the output layer's inputs, in a draw
    norm: Norm


@dataclass(frozen=True)
class Scratch:
    """One thread's own. What is marked as zero is left so by each task."""

    slot: int  # for observations that no backward pass will need
    frame: Longs  # one that was stored sparse, rebuilt
    shifted: Bytes  # a frame
    canvases: Bytes  # [stack] of them
    sums: Floats  # [padded cells, filters] of any convolution; zero
    reached: Longs  # [padded height], a bit for each cell of `sums`; zero
    rows: Longs  # [rows, 4], as `products` describes
    upcoming: Longs  # the queue of `prefetching`
    live: Longs  # [cells, words] of the last map, the channels that are on in any observation
    block_windows: Longs  # [BLOCK_ROWS]
    block_owns: Longs
    block_lines: Longs
    block_masks: Shorts  # [BLOCK_ROWS]
    block_inputs: Floats  # [BLOCK_ROWS, LANES]
    columns: Longs  # [LANES], a bit for each row of the block
    dots: Floats  # [BLOCK_ROWS, LANES, QUAD]; zero
    noisy_weights: Floats  # a tile of the hidden matrix, or a group's rows of every tile
    hidden_gradients: Floats  # [tiles, LANES, 2 * half]; zero
    sigma_gradients: Floats  # [2 * half]; zero
    noisy_units: Floats  # [4, units], times their noise


@dataclass(frozen=True)
class ThreadState:
    """All that one thread needs: the shared layers, and its own scratch memory."""

    pixels: Pixels
    first: Convolution
    second: Convolution
    third: Convolution  # the second again, where there are only two
    layers: int
    head: Head
    advantage: Output  # or the only one
    value: Output
    threads: int
    scratch: Scratch


@dataclass(frozen=True)
class Optimizer:
    """The flat weights hold the *small* ones first, and then the hidden layer's *rows*."""

    is_adam: bool
    clips: bool
    settings: Floats  # indexed as `steps` says
    small_count: int
    rows: int  # one for each feature and tile, and as many again of noise scales
    row_length: int
    means: Floats  # the first moments of all the weights
    squares: Floats  # the second
    squared_norms: Floats  # [1 + cells]: of the small gradients, and of each cell's hidden weights
    # A feature that is off throughout a batch has no gradient, and its moments only decay.
    owed_decays: Longs  # [rows], steps for which that was put off
    at_rest: Longs  # [rows], whether Adam's momentum is known to be zero
