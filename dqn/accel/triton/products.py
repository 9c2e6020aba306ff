"""A convolution and its gradients, as matrix products. A linear layer is one over a single pixel.

The products are those of three matrices, of which the first is never formed:

    patches [rows, depth]     for each output pixel of each image, the inputs under the filter
    weight [filters, depth]
    outputs [rows, filters]   which is channels-last

Weights are float32, and are rounded to the outputs' type as they are read. Sums are float32, and
in a fixed order, so results repeat. Each name in capitals is known when a kernel is compiled.
"""

import triton
import triton.language as tl


@triton.jit
def _patch_starts(row: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    """Where in the inputs the patch of each row begins."""
    image = row // SHAPE.out_pixels
    y, x = row % SHAPE.out_pixels // SHAPE.out_width, row % SHAPE.out_width
    pixel = (y * SHAPE.width + x) * SHAPE.stride
    return image * SHAPE.image_size + pixel * (SHAPE.channels if SHAPE.channels_last else 1)


@triton.jit
def _patch_offsets(k: tl.tensor, SHAPE: tl.constexpr) -> tl.tensor:
    """From a patch's start to its element k, in the order that the weights have in memory."""
    if SHAPE.channels_last:
        line: tl.constexpr = SHAPE.kernel * SHAPE.channels
        return k // line * (SHAPE.width * SHAPE.channels) + k % line
    else:  # noqa: RET505
        channel, y = k // (SHAPE.kernel * SHAPE.kernel), k // SHAPE.kernel % SHAPE.kernel
        return (channel * SHAPE.height + y) * SHAPE.width + k % SHAPE.kernel


@triton.jit
def _zeros(ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    return tl.zeros((ROWS, COLUMNS), tl.float32)


@triton.jit
def _load(
    matrix: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    has_row: tl.tensor,
    has_column: tl.tensor,
) -> tl.tensor:
    """A block, from the offsets of its rows and columns. It is zero where they are absent."""
    offsets = rows[:, None] + columns[None, :]
    return tl.load(matrix + offsets, has_row[:, None] & has_column[None, :], other=0)


@triton.jit
def _store(
    matrix: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    has_row: tl.tensor,
    has_column: tl.tensor,
    block: tl.tensor,
) -> None:
    offsets = rows[:, None] + columns[None, :]
    tl.store(matrix + offsets, block, has_row[:, None] & has_column[None, :])


@triton.jit(do_not_specialize=["rows"])
def forward(
    inputs: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    outputs: tl.tensor,
    rows: tl.tensor,
    SHAPE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """outputs = patches @ weight.T + bias. A program makes a tile of rows and filters."""
    dtype: tl.constexpr = outputs.dtype.element_ty
    row = tl.program_id(0) * TILE.rows + tl.arange(0, TILE.rows)
    n = tl.program_id(1) * TILE.columns + tl.arange(0, TILE.columns)
    has_row, has_filter, starts = row < rows, n < SHAPE.filters, _patch_starts(row, SHAPE)
    total = _zeros(TILE.rows, TILE.columns)
    for first in range(0, SHAPE.depth, TILE.terms):
        k = first + tl.arange(0, TILE.terms)
        patches = _load(inputs, starts, _patch_offsets(k, SHAPE), has_row, k < SHAPE.depth)
        filters = _load(weight, n * SHAPE.depth, k, has_filter, k < SHAPE.depth)
        total = tl.dot(patches.to(dtype), filters.to(dtype).T, total)
    total = total * SHAPE.scale + tl.load(bias + n, has_filter)[None, :]
    _store(outputs, row * SHAPE.filters, n, has_row, has_filter, total)


@triton.jit(do_not_specialize=["images", "weight_programs"])
def backward(
    inputs: tl.tensor,
    weight: tl.tensor,
    errors: tl.tensor,
    partial_sums: tl.tensor,
    input_errors: tl.tensor,
    images: tl.tensor,
    weight_programs: tl.tensor,
    SHAPE: tl.constexpr,
    WEIGHT_TILE: tl.constexpr,
    INPUT_TILE: tl.constexpr,
    SHARE: tl.constexpr,
) -> None:
    """Both gradients in one launch, since neither fills the GPU. `input_errors` may be None."""
    program = tl.program_id(0)
    if program < weight_programs:
        rows = images * SHAPE.out_pixels
        _weight_gradient(program, inputs, errors, partial_sums, rows, SHAPE, WEIGHT_TILE, SHARE)
    elif input_errors is not None:
        later = program - weight_programs
        _input_gradient(later, weight, errors, input_errors, images, SHAPE, INPUT_TILE)


@triton.jit
def _weight_gradient(
    program: tl.tensor,
    inputs: tl.tensor,
    errors: tl.tensor,
    partial_sums: tl.tensor,
    rows: tl.tensor,
    SHAPE: tl.constexpr,
    TILE: tl.constexpr,
    SHARE: tl.constexpr,
) -> None:
    """errors.T @ patches over one share of the rows, and after it the bias's gradient."""
    across: tl.constexpr = (SHAPE.depth + TILE.columns - 1) // TILE.columns
    down: tl.constexpr = (SHAPE.filters + TILE.rows - 1) // TILE.rows
    k = program % across * TILE.columns + tl.arange(0, TILE.columns)
    n = program // across % down * TILE.rows + tl.arange(0, TILE.rows)
    share, offsets = program // (across * down), _patch_offsets(k, SHAPE)
    total = _zeros(TILE.rows, TILE.columns)
    bias_total = _zeros(TILE.terms, TILE.rows)
    for first in range(0, SHARE, TILE.terms):
        row = share * SHARE + first + tl.arange(0, TILE.terms)
        block = _load(errors, row * SHAPE.filters, n, row < rows, n < SHAPE.filters)
        patches = _load(inputs, _patch_starts(row, SHAPE), offsets, row < rows, k < SHAPE.depth)
        total = tl.dot(block.T, patches.to(block.dtype), total)
        bias_total += block
    sums, has_filter = partial_sums + share * (SHAPE.filters * (SHAPE.depth + 1)), n < SHAPE.filters
    _store(sums, n * SHAPE.depth, k, has_filter, k < SHAPE.depth, total * SHAPE.scale)
    if program % across == 0:
        tl.store(sums + SHAPE.filters * SHAPE.depth + n, tl.sum(bias_total, 0), has_filter)


@triton.jit
def _input_gradient(
    program: tl.tensor,
    weight: tl.tensor,
    errors: tl.tensor,
    input_errors: tl.tensor,
    images: tl.tensor,
    SHAPE: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    """For a tile of input pixels and channels, channels-last.

    Cut the image into cells of stride x stride pixels. Those at the same place in their cells lie
    under the same taps of the filter, so a program takes pixels of one place.
    """
    stride: tl.constexpr = SHAPE.stride
    taps: tl.constexpr = SHAPE.kernel // stride  # along each side
    across: tl.constexpr = (SHAPE.channels + TILE.columns - 1) // TILE.columns
    chunks: tl.constexpr = (SHAPE.filters + TILE.terms - 1) // TILE.terms
    channel = program % across * TILE.columns + tl.arange(0, TILE.columns)
    place_y, place_x = program // across % stride, program // (across * stride) % stride
    cell = program // (across * stride * stride) * TILE.rows + tl.arange(0, TILE.rows)
    image, cell_y = cell // SHAPE.cells, cell % SHAPE.cells // SHAPE.cells_across
    cell_x, has_channel = cell % SHAPE.cells_across, channel < SHAPE.channels
    total = _zeros(TILE.rows, TILE.columns)
    for step in range(taps * taps * chunks):
        n = step % chunks * TILE.terms + tl.arange(0, TILE.terms)
        up, left = step // (chunks * taps), step // chunks % taps
        y, x = cell_y - up, cell_x - left  # of the output
        has_row = (
            (image < images) & (y >= 0) & (y < SHAPE.out_height) & (x >= 0) & (x < SHAPE.out_width)
        )
        row = image * SHAPE.out_pixels + y * SHAPE.out_width + x
        block = _load(errors, row * SHAPE.filters, n, has_row, n < SHAPE.filters)
        tap = (up * stride + place_y) * SHAPE.kernel + left * stride + place_x
        starts = n * SHAPE.depth + tap * SHAPE.channels
        filters = _load(weight, starts, channel, n < SHAPE.filters, has_channel)
        total = tl.dot(block, filters.to(block.dtype), total)
    y, x = cell_y * stride + place_y, cell_x * stride + place_x
    pixels = image * SHAPE.image_size + (y * SHAPE.width + x) * SHAPE.channels
    has_pixel = (image < images) & (y < SHAPE.height) & (x < SHAPE.width)
    _store(input_errors, pixels, channel, has_pixel, has_channel, total)
