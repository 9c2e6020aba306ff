import numpy as np
import pytest

import dqn
from tests.helpers import BareEmulator
from tests.support.presets import PRESETS, by_hand


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("preset", PRESETS)
def test_a_frame_stream_pools_each_screen_with_the_one_before(preset):
    stream, ale = dqn.FrameStream(preset), BareEmulator("asteroids").ale
    for _ in range(2):
        stream.reset()
        frames, stack, buffer = [], [], np.empty((210, 160, 3), np.uint8)
        for _ in range(30):
            ale.act(1)
            frames.append((ale.getScreenRGB(), ale.getScreenGrayscale()))
            frame = by_hand(preset, frames, frames[0][0])
            stack = stack or [frame if preset == "opencv" else 0 * frame] * 4
            stack = [*stack[1:], frame]
            buffer[:] = frames[-1][0]
            np.testing.assert_array_equal(stream(buffer), stack, strict=True)
    assert stream.output_shape == np.shape(stack)


def test_a_frame_stream_takes_any_screen_size_and_option():
    stream = dqn.FrameStream("background", screen_shape=(9, 8, 3), flatten=True, dtype="float32")
    output = stream(np.zeros((9, 8, 3), np.uint8))
    assert (output.shape, stream.output_shape, output.dtype) == ((48,), (48,), np.float32)


@pytest.mark.parametrize(("padding", "first"), [("zero", [0, 0, 1]), ("repeat", [1, 1, 1])])
def test_a_sliding_window_by_hand(padding, first):
    window = dqn.SlidingWindow(3, (), np.int64, padding)
    outputs = [window(value) for value in (1, 2, 3, 4)]
    window.reset()
    outputs.append(window(1))
    assert np.array(outputs).tolist() == [first, [*first[1:], 2], [1, 2, 3], [2, 3, 4], first]
    assert window.output_shape == (3,)


def test_a_wrong_input_is_named_beside_the_right_one():
    with pytest.raises(ValueError, match=r"float32 of shape \(2,\), got float64 of shape \(2,\)"):
        dqn.SlidingWindow(3, (2,))(np.zeros(2))
    with pytest.raises(ValueError, match=r"\(210, 160, 3\), got uint8 of shape \(160, 210, 3\)"):
        dqn.FrameStream()(np.zeros((160, 210, 3), np.uint8))
