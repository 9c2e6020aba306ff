"""Convolving only what differs within a batch gives what the plain layers give."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dqn.networks import cells
from dqn.networks.cells import Cells
from tests.helpers import BareEmulator
from tests.test_network import build, pixels, textbook


def with_sprites(batch, shape):
    """One random background, with a small patch of other pixels somewhere in each picture."""
    rng = np.random.default_rng(0)
    stacks = pixels(*shape[1:]).expand(batch, *shape).clone()
    for stack in stacks:
        # They reach past the edges, where windows are fewest and blocks may be partial.
        y, x = rng.integers(shape[1]), rng.integers(shape[2])
        stack[rng.integers(shape[0]), y : y + 3, x : x + 2] += 100
    return stacks


def values_and_gradients(network, q_values):
    weights = torch.randn(q_values.shape, generator=torch.Generator().manual_seed(0))
    return q_values, torch.autograd.grad(q_values, list(network.parameters()), weights)


@pytest.fixture
def convolved(monkeypatch):
    """The number of windows that each convolution of cells worked out."""
    counts, convolve = [], Cells.convolve

    def counting(*arguments, **options):
        result = convolve(*arguments, **options)
        counts.append(len(result.values))
        return result

    monkeypatch.setattr(Cells, "convolve", counting)
    return counts


@pytest.mark.parametrize("max_share_of_windows", [0, 1], ids=["first layer", "every layer"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": (3, 70, 53)},
        {"shape": (2, 60, 64, 3)},
        {"layer_norm": True},
        {"recipe": "dopamine"},
        {"recipe": "quick"},
        {"recipe": "quick", "padding": "same"},
    ],
    ids=str,
)
def test_values_and_gradients_equal_those_of_the_plain_layers(
    monkeypatch, convolved, options, max_share_of_windows
):
    monkeypatch.setattr(cells, "MAX_SHARE_OF_WINDOWS", max_share_of_windows)
    network, stacks = build(**options), with_sprites(9, options.get("shape", (4, 84, 84)))
    network.lay_out_channels_last()
    if options.get("recipe") == "quick":
        network.calibrate(torch.stack([stacks[0, 0] // 2, stacks[1, 0], stacks[2, 0] // 3]))
    expected = values_and_gradients(network, network.eval()(stacks))
    assert not convolved
    actual = values_and_gradients(network, network.train()(stacks))
    assert convolved
    torch.testing.assert_close(actual[0], expected[0], atol=2e-6, rtol=1e-5)
    torch.testing.assert_close(actual[1], expected[1], atol=1e-4, rtol=1e-4)


def test_pong_needs_a_fraction_of_the_windows_and_equals_the_textbook(convolved):
    game, rng = BareEmulator("pong"), np.random.default_rng(0)
    pictures = np.array([game.step(action)[0] for action in rng.integers(6, size=200)])
    stacks = torch.from_numpy(pictures[rng.integers(30, 196, size=(32, 1)) + np.arange(4)])
    network = build()
    torch.testing.assert_close(
        values_and_gradients(network, network(stacks)),
        values_and_gradients(network, textbook(network, stacks / 255)),
        atol=1e-4,
        rtol=1e-4,
    )
    assert convolved[0] < 32 * 20 * 20 / 4


def test_gradients_repeat_bit_for_bit_on_several_threads(convolved):
    network, stacks, threads = build(), with_sprites(32, (4, 84, 84)), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        first, *others = (values_and_gradients(network, network(stacks)) for _ in range(4))
    finally:
        torch.set_num_threads(threads)
    assert convolved
    torch.testing.assert_close(others, [first] * 3, atol=0, rtol=0)


def test_one_changed_pixel_costs_the_windows_that_see_it(convolved):
    stacks = torch.zeros(8, 4, 84, 84, dtype=torch.uint8)
    stacks[5, 2, 40, 40] = 1
    build()(stacks)
    # Rows 9 and 10 of the first layer's output, then 3 to 5, then 1 to 5.
    assert convolved == [20**2 + 2**2, 9**2 + 3**2, 7**2 + 5**2]


def test_cells_hold_their_pixels():
    stacks = with_sprites(8, (4, 84, 84))
    assert torch.equal(Cells.of_blocks(stacks).dense(), F.pixel_unshuffle(stacks.float(), 4))


def test_busy_screens_and_small_batches_are_left_whole():
    assert Cells.of_blocks(pixels(8, 4, 84, 84)) is None
    quiet_then_busy = torch.cat([with_sprites(8, (4, 84, 84)), pixels(24, 4, 84, 84)])
    assert Cells.of_blocks(quiet_then_busy) is None
    assert Cells.of_blocks(with_sprites(7, (4, 84, 84))) is None
