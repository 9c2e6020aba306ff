"""An observation is checked as its environment gave it, and what is accepted is stored as it is."""

import re
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from hypothesis import event, given, settings
from hypothesis import strategies as st

import dqn
from dqn.config.settings import GameRules, GameSetup
from dqn.environments.checks import BadValue
from dqn.environments.non_atari import fit_to_game
from dqn.environments.vector.make import make_environments
from dqn.errors import UserError
from dqn.preprocessing import presets
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout
from dqn.wrappers import ProcessScreens
from tests.helpers import CPU
from tests.support.registering import registered
from tests.toys import Mission, Shows

SCREEN = Box(0, 255, (40, 48, 3), np.uint8)
BYTES, FLOATS = Box(0, 255, (2,), np.uint8), Box(0, 1, (2,))
WHOLE_SCREENS = presets.load("standard", color="rgb", resize="none", stack=1)


def from_replay(space, observations):
    """Each observation, after the way that it takes in training."""
    with registered("Shows-v0", partial(Shows, space, observations)) as game:
        setup = fit_to_game(GameSetup(game, WHOLE_SCREENS, GameRules(0, 0, 99)), ())
        with closing(make_environments(setup, 1, CPU, workers=0)) as envs:
            layout = ReplayLayout(9, 1, envs.spaces.frame_shape, 1, 1, 1, envs.spaces.dtype)
            replay, actions = Replay(layout, 1, CPU), np.zeros(1, np.int64)
            replay.start(envs.reset({0: 0}))
            for _ in observations[1:]:
                envs.send(actions)
                replay.add(actions, envs.recv())
    return replay.observations(torch.arange(len(observations)))[:, 0].numpy()


@pytest.mark.parametrize(
    ("space", "value", "message"),
    [
        (SCREEN, np.zeros((48, 40, 3), np.uint8), r"with shape \(48, 40, 3\)"),
        (SCREEN, np.zeros((3, 40, 48), np.uint8), r"with shape \(3, 40, 48\)"),
        (BYTES, [0, 0.5], r"0.5 at index \[1\]"),
        (BYTES, [256, 0], r"256 at index \[0\]"),
        (FLOATS, [[0], [0, 1]], r"\[\[0\], \[0, 1\]\]"),
        (FLOATS, torch.zeros(2, requires_grad=True), "tensor"),
        (Box(0, 9, (1,), np.int64), 2**24 + 1, "16777217"),
        (Discrete(3), -1, "-1"),
        (Discrete(3, start=1), 4, "4"),
        (Discrete(3), 1.5, "1.5"),
        (MultiDiscrete([2, 3]), [2, 0], r"2 at index \[0\]"),
        (MultiBinary(2), [0, 256], "256"),
        (Tuple([Discrete(2), Discrete(2)]), (0, -1), r"\[1\] -1"),
        (Tuple([Discrete(2), Discrete(2)]), (0, 1, 1), r"\(0, 1, 1\)"),
        (Tuple([BYTES, BYTES]), ([0, 0], [0, 300]), r"\[1\] 300"),
        (Tuple([Text(2, charset="ab")]), ("c",), r"\[0\] 'c'"),
        (Dict(a=FLOATS), {"b": [0, 0]}, "{'b'"),
        (Dict(a=Dict(b=Discrete(2))), {"a": {"b": 2}}, r"\['a'\]\['b'\] 2"),
    ],
)
def test_the_refusal_names_the_environment_the_value_and_the_step(space, value, message):
    with pytest.raises(BadValue, match=f"Shows-v0 returned the observation ?{message}.* at step 1"):
        from_replay(space, [space.sample(), value])


DTYPES = [np.uint8, np.int8, np.int64, np.float16, np.float32, np.float64]
SHAPES = st.lists(st.integers(1, 4), max_size=3).map(tuple)
PLAIN_SPACES = st.one_of(
    st.builds(Box, st.just(0), st.just(255), SHAPES, st.just(np.uint8)),
    st.builds(Box, st.just(0), st.sampled_from([1, 100]), SHAPES, st.sampled_from(DTYPES)),
    st.builds(Discrete, st.integers(1, 4), start=st.integers(-2, 2)),
    st.builds(MultiDiscrete, st.lists(st.integers(1, 3), min_size=1, max_size=3)),
    st.builds(MultiBinary, st.integers(1, 3)),
)
PARTS = st.lists(PLAIN_SPACES, min_size=1, max_size=3)
SPACES = (
    PLAIN_SPACES
    | PARTS.map(Tuple)
    | PARTS.map(lambda each: Dict([*zip("cab", each, strict=False)]))
)
SLIPS = [
    np.transpose,
    np.ravel,
    np.squeeze,
    np.ndarray.tolist,
    lambda array: array[..., None],
    lambda array: array.astype(np.float64),
    lambda array: array / 7,
    lambda array: array.astype(np.int64) - 2,
    lambda array: array.astype(np.int64) + 200,
    lambda array: array.astype(np.int64) + 2**24,
    lambda array: array * np.nan,
]


def by_part(space, value):
    if isinstance(space, Dict):
        return [(part, value[key]) for key, part in space.items()]
    return list(zip(space, value, strict=True)) if isinstance(space, Tuple) else [(space, value)]


def decoded(space, stored):
    """The parts of a stored observation, each in the shape of its space."""
    numbers = iter(stored.ravel())
    for part, _ in by_part(space, space):
        if isinstance(part, Discrete | MultiDiscrete):
            sizes = part.nvec if part.shape else [part.n]
            hot = [[next(numbers) for _ in range(size)].index(1) for size in sizes]
            yield part.start + np.reshape(hot, part.shape)
        else:
            yield np.reshape([next(numbers) for _ in np.ndindex(part.shape)], part.shape)
    assert not list(numbers)


@settings(max_examples=150)
@given(SPACES, st.integers(0, 99), st.none() | st.sampled_from(SLIPS), st.integers(0, 2))
def test_whatever_is_accepted_comes_back_from_replay_unchanged(space, seed, slip, place):
    space.seed(seed)
    sound = space.sample()
    parts = [np.asarray(value) for _, value in by_part(space, space.sample())]
    if slip:
        parts[place % len(parts)] = slip(parts[place % len(parts)])
    other = tuple(parts) if isinstance(space, Tuple) else parts[0]
    if isinstance(space, Dict):
        other = dict(zip(space.keys(), parts, strict=True))
    try:
        stored = from_replay(space, [sound, other])
    except BadValue as error:
        event("refused")
        assert slip and "at step 1" in str(error)
        return
    for observation, its in zip([sound, other], stored, strict=True):
        for (_, value), found in zip(by_part(space, observation), decoded(space, its), strict=True):
            value = np.squeeze(value)
            value = np.float32(value) if value.dtype == np.float64 else value
            assert found.squeeze().tolist() == value.tolist()


def test_a_screen_comes_back_unchanged_whatever_holds_its_bytes():
    screen = SCREEN.sample()
    given = [screen, np.float32(screen), torch.tensor(screen), np.asfortranarray(screen)]
    np.testing.assert_array_equal(from_replay(SCREEN, given), [screen] * 4, strict=True)


@pytest.mark.parametrize("value", [np.full(SCREEN.shape, 0.5), np.zeros((48, 40, 3), np.uint8)])
def test_the_wrapper_for_screens_checks_them_when_it_is_used_alone(value):
    with pytest.raises(UserError, match=r"its space says uint8 of shape \(40, 48, 3\)"):
        ProcessScreens(Shows(SCREEN, [value])).reset()


@pytest.mark.parametrize(
    ("space", "value", "shape"),
    [
        (Dict(view=SCREEN, speed=FLOATS), {"view": SCREEN.low, "speed": [0, 0]}, (1, 84, 84)),
        (Tuple([FLOATS, Dict(view=SCREEN)]), ([0, 0], {"view": SCREEN.low}), (1, 84, 84)),
        (Dict(speed=FLOATS, task=Mission()), {"speed": [0, 0], "task": "go"}, (2,)),
    ],
)
def test_the_advice_for_a_space_that_is_refused_works(space, value, shape):
    with (
        registered("Shows-v0", partial(Shows, space, [value])),
        pytest.raises(UserError) as refusal,
    ):
        dqn.make_env("Shows-v0")
    advice = re.search(r"Register it as (.*), and give", str(refusal.value))[1]
    names = {"gymnasium": gymnasium, "env": Shows(space, [value])}
    with registered("Advised-v0", lambda: eval(advice, names)):
        assert dqn.make_env("Advised-v0", stack=1).reset()[0].shape == shape


@pytest.mark.parametrize("time_limit", [None, 9])
@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"reset": lambda self: [0, 0]}, "old Gym"),
        ({"reset": lambda self, seed=None: [0, 0]}, "old Gym"),
        ({"reset": lambda self, **_: np.zeros(2)}, "old Gym"),
        ({"step": lambda self, action: ([0, 0], 0, False, {})}, "old Gym"),
        ({"action_space": 2}, "has no action_space"),
        ({"step": lambda self, action: ([0, 0], 0, False, {}, False)}, "the info False"),
        ({"step": lambda self, action: ([0, 0], 0, np.ones(2), False, {})}, "terminated=array"),
        ({"step": lambda self, action: ([0, 0], [1, 2], False, False, {})}, "reward with shape"),
    ],
)
def test_another_interface_is_named(members, message, time_limit):
    make = partial(type("Other", (Shows,), members), FLOATS, [[0, 0]])
    with (
        registered("Other-v0", make, max_episode_steps=time_limit),
        pytest.raises(UserError, match=f"Other-v0 .*{message}"),
    ):
        env = dqn.make_env("Other-v0")
        env.reset()
        env.step(0)


def test_a_class_that_is_not_gymnasiums_is_named():
    with registered("Other-v0", object), pytest.raises(UserError, match=r"Other-v0 .* old Gym"):
        dqn.make_env("Other-v0")
