"""Each preset against a direct computation on a bare emulator, and against its own past."""

import hashlib
import warnings

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import dqn
from dqn.preprocessing import frames as frames
from dqn.preprocessing import presets
from tests.helpers import BareEmulator
from tests.support.presets import PRESETS, by_hand


def test_these_are_all_the_presets():
    assert presets.of_screens() == ["standard", *sorted([*PRESETS[1:], "cleanrl", "sb3"])]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("game", ["pong", "space_invaders", "air_raid"])  # the last is 250 high
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_equals_a_direct_computation(preset, game):
    env, bare = dqn.make_env(game, preset, noop_max=0), BareEmulator(game)
    ale, rng, skips = bare.ale, np.random.default_rng(0), set()
    for seed in (0, None):
        observation, info = env.reset(seed=seed)
        ale.reset_game()
        first = ale.getScreenRGB()
        frame = by_hand(preset, [(first, ale.getScreenGrayscale())], first)
        stack = [frame if preset == "opencv" else 0 * frame] * 3 + [frame]
        np.testing.assert_array_equal(observation, stack, strict=True)
        for action in rng.integers(len(bare.actions), size=60):
            before = info["episode_frame_number"]
            observation, reward, _, _, info = env.step(action)
            skip, frames = info["episode_frame_number"] - before, []
            skips.add(skip)
            for _ in range(skip):
                reward -= ale.act(bare.actions[action])
                frames.append((ale.getScreenRGB(), ale.getScreenGrayscale()))
            stack = [*stack[1:], by_hand(preset, frames, first)]
            np.testing.assert_array_equal(observation, stack, strict=True)
            assert reward == 0
    assert skips == ({2, 3, 4} if preset == "stochastic_skip" else {4})


def digest(preset):
    env = dqn.make_env("Seaquest", preset, sticky=0.25)
    seen = [env.reset(seed=1)[0]] + [env.step(step * 7 % 18)[0] for step in range(100)]
    return hashlib.sha256(np.stack(seen).tobytes()).hexdigest()[:16]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("standard", "7064135729038d44"),
        ("background", "7c24e91068092bad"),
        ("opencv", "e7dd937483e14f7b"),
        ("pillow", "497e6472faa1bbb6"),
        ("stochastic_skip", "7d7df9eea0035a70"),
        ("sb3", "8854e82bcb0569b5"),
        ("cleanrl", "cf4a3424ab3f703b"),
        ("torch", "86c62e22d371f3b3"),
    ],
)
def test_no_library_upgrade_has_changed_a_preset(preset, expected):
    assert digest(preset) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "preset", "options", "shape"),
    [
        *[("Breakout", preset, {}, None) for preset in presets.of_screens()],
        ("Freeway", "stochastic_skip", {"color": "rgb", "size": 64}, (4, 64, 64, 3)),
        ("Pong", "opencv", {"size": (50, 90), "stack": 1, "fire": "once"}, (1, 50, 90)),
        ("Pong", "pillow", {"color": "rgb", "size": [50, 90], "dtype": "float32"}, (4, 50, 90, 3)),
        ("Pong", "torch", {"color": "rgb", "size": [50, 90], "info_frames": "all"}, (4, 50, 90, 3)),
        ("Pong", "background", {"flatten": True, "stack": 2}, (2 * 70 * 80,)),
        ("Pong", "background", {"size": 40}, (4, 40, 40)),
        ("AirRaid", "background", {"resize": None, "color": "rgb"}, (4, 250, 160, 3)),
        ("AirRaid", "standard", {"stride": (3, 7), "info_frames": "raw"}, (4, 84, 23)),
        ("Backgammon", "standard", {"fire": "each_life"}, (4, 84, 84)),
    ],
)
def test_it_passes_check_env_and_renders(game, preset, options, shape):
    env = dqn.make_env(game, preset, render_mode="rgb_array", sticky=0.25, **options)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(unwrapped version|not having a spec|unconventional)")
        check_env(env)
    assert shape in (None, env.observation_space.shape)
    assert env.render().shape[1:] == (160, 3)


@pytest.mark.parametrize("color", ["ale", "opencv", "pillow", "luma", "mean", "rgb"])
@pytest.mark.parametrize("resize", ["opencv", "pillow", "torch", "stride", "none"])
def test_floats_are_the_bytes_over_255_but_not_rounded(color, resize):
    screen = np.random.default_rng(0).integers(256, size=(21, 16, 3), dtype=np.uint8)
    screen[:8] = 255
    results = []
    for dtype in ("uint8", "float32"):
        options = {"color": color, "resize": resize, "size": (9, 7), "stride": (2, 3)}
        config = presets.load("standard", dtype=dtype, **options)
        results.append(frames.process(screen, config, screen))
        assert results[-1].shape == frames.frame_shape(screen.shape, config)
        assert results[-1].dtype == dtype
    as_bytes, floats = results
    assert 0.999 < floats.max() <= 1
    # Pillow truncates, then rounds twice.
    np.testing.assert_allclose(floats * 255, as_bytes, atol=2)
    is_whole = color in ("ale", "rgb") and resize in ("stride", "none")
    assert np.allclose(floats * 255, np.rint(floats * 255), atol=1e-3) == is_whole


def test_the_torch_stages_return_float_tensors_on_the_screens_device():
    screens = torch.zeros(2, 210, 160, 3, dtype=torch.uint8)
    screens[1, ..., 0] = 255
    floats = dqn.torch_pictures(screens, (40, 50), dtype=torch.float32)
    torch.testing.assert_close(floats, torch.tensor([0, 0.299])[:, None, None].expand(2, 40, 50))
    assert dqn.torch_pictures(screens.to("meta"), grey=False).is_meta
    with pytest.raises(ValueError, match=r"got torch.float32 \[2, 210, 160, 3\]"):
        dqn.torch_pictures(screens.float())


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("preset", ["standard", "stochastic_skip", "background"])
def test_stable_baselines3_trains_on_it(preset):
    from stable_baselines3 import DQN

    model = DQN("CnnPolicy", dqn.make_env("Pong", preset), buffer_size=100, learning_starts=8)
    before = torch.nn.utils.parameters_to_vector(model.q_net.parameters()).clone()
    model.learn(16)
    assert not torch.equal(before, torch.nn.utils.parameters_to_vector(model.q_net.parameters()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"preprocess": "nature"}, "the presets are standard, background"),
        ({"colour": "rgb"}, "colour=rgb: there is no such setting"),
        ({"stack": 0}, "stack=0"),
        ({"sticky": 25}, "sticky=25"),
        ({"fire": "each_life", "max_episode_frames": 8}, "Raise it"),
    ],
)
def test_a_bad_option_is_a_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        dqn.make_env("Pong", **arguments)
