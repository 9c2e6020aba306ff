"""The options that act on frames, and the mistakes that such wrappers often have."""

import random

import gymnasium
import numpy as np
import pytest
from ale_py import Action

import dqn
from dqn import wrappers

RAW = {"color": "rgb", "resize": "none", "stack": 1, "noop_max": 0}


class Spy(gymnasium.Wrapper):
    """Notes the actions that reach the episode, and can end it at one of them."""

    def __init__(self, game="Breakout", end_at=None):
        name = f"ALE/{game}-v5"
        super().__init__(gymnasium.make(name, frameskip=1, repeat_action_probability=0))
        self.actions, self.end_at = [], end_at

    def reset(self, **arguments):
        self.actions.append("reset")
        return self.env.reset(**arguments)

    def step(self, action):
        self.actions.append(action)
        observation, reward, over, truncated, info = self.env.step(action)
        return observation, reward, over or len(self.actions) == self.end_at, truncated, info


def test_skipping_on_top_of_skipping_is_refused():
    with pytest.raises(ValueError, match=r"already skips 4 frames.*frameskip=1"):
        wrappers.FrameSkip(gymnasium.make("ALE/Pong-v5"))


def test_the_wrappers_stack_on_anyones_environment_and_its_spec_rebuilds_them():
    env = wrappers.NoopReset(gymnasium.make("PongNoFrameskip-v4"), 1, 30)
    env = wrappers.ProcessScreens(wrappers.FrameSkip(env), "opencv", size=(40, 50))
    ours = dqn.make_env("Pong", "opencv", size=(40, 50), stack=1)
    for each in (env, env.spec.make()):
        np.testing.assert_array_equal(each.reset(seed=3)[0], ours.reset(seed=3)[0][0])
        np.testing.assert_array_equal(each.step(2)[0], ours.step(2)[0][0])


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "counts"), [("torch", {0, 1, 2}), ("opencv", {1, 2, 3})])
@pytest.mark.parametrize("game", ["Pong", "Backgammon"])  # the second has no NOOP action
def test_the_range_of_no_ops(game, preset, counts):
    start = dqn.make_env(game, preset, noop_max=0).reset()[1]["episode_frame_number"]
    env = dqn.make_env(game, preset, noop_max=3)
    env.reset(seed=0)
    assert {env.reset()[1]["episode_frame_number"] - start for _ in range(15)} == counts


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("fire", ["none", "once"])
def test_the_first_frame_is_the_screen_after_the_no_ops_and_fire(fire):
    env = dqn.make_env("Seaquest", "opencv", fire=fire, **RAW | {"noop_max": 30})
    [frame], _ = env.reset(seed=0)
    np.testing.assert_array_equal(frame, env.unwrapped.ale.getScreenRGB())
    assert not np.array_equal(frame, dqn.make_env("Seaquest", **RAW).reset()[0][0])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("wrap", "actions"),
    [
        (lambda env: wrappers.NoopReset(env, 3, 3), ["reset", 0, "reset", 0, 0]),
        (wrappers.FireReset, ["reset", 1, "reset"]),
        (wrappers.FireEachLife, ["reset", 1, "reset", 2]),
    ],
)
def test_an_episode_that_ends_while_it_is_being_opened_is_started_again(wrap, actions):
    spy = Spy(end_at=2)
    observation, _ = wrap(spy).reset(seed=0)
    assert spy.actions == actions
    np.testing.assert_array_equal(observation, spy.unwrapped.ale.getScreenRGB())


def test_fire_is_found_by_its_meaning():
    spy = Spy("Backgammon")
    wrappers.FireReset(spy).reset()
    assert spy.actions == ["reset", 0]


@pytest.mark.parametrize(
    ("game", "options", "message"),
    [
        ("Freeway", {"fire": "once"}, "no FIRE action, only NOOP, UP, DOWN"),
        ("Skiing", {"fire": "each_life"}, "no FIRE action"),
        ("Backgammon", {"skip_action": "noop"}, "no NOOP action"),
    ],
)
def test_an_action_that_the_game_lacks_is_an_error(game, options, message):
    with pytest.raises(ValueError, match=message):
        dqn.make_env(game, **options)


def test_continuous_actions_are_an_error():
    with pytest.raises(ValueError, match="discrete actions"):
        wrappers.NoopReset(gymnasium.make("ALE/Pong-v5", continuous=True))


def test_each_life_is_served():
    spy = Spy()
    env, over = wrappers.FireEachLife(wrappers.FrameSkip(spy, info_frames="all")), False
    lives = env.reset(seed=0)[1]["lives"]
    assert spy.actions == ["reset", 1, 1, 1, 1, 2, 2, 2, 2]
    while not over:
        spy.actions.clear()
        _, _, over, _, info = env.step(0)
        served = [1] * 4 + [2] * 4 if 0 < info["lives"] < lives else []
        assert over or spy.actions == [0] * 4 + served
        assert len(info["frames"]) == len(spy.actions)
        lives = info["lives"]
        assert info["episode_frame_number"] < 5000  # unserved, it would wait for ever


def test_skipped_frames_can_be_idle():
    spy = Spy()
    env = wrappers.FrameSkip(spy, 3, skip_action="noop")
    env.reset()
    env.step(2)
    assert spy.actions == ["reset", 2, 0, 0]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("last_step_frames", [1, 2, 3])
def test_a_step_cut_short_pools_only_its_own_frames(last_step_frames):
    spy = Spy("Asteroids", end_at=1 + 40 + last_step_frames)  # it flickers on every frame
    env = wrappers.FrameSkip(spy, info_frames="all")
    for _ in range(2):  # so that there is an earlier episode too
        spy.actions.clear()
        env.reset()
        *_, (screen, _, over, _, info) = [env.step(0) for _ in range(11)]
        frames = [frame["raw"] for frame in info["frames"]]
        assert (over, len(frames)) == (True, last_step_frames)
        np.testing.assert_array_equal(screen, np.max(frames[-2:], axis=0))


def test_a_step_of_one_frame_is_that_frame():
    env = dqn.make_env("Asteroids", frame_skip=1, info_frames="raw", **RAW)
    env.reset()
    for _ in range(10):
        [frame], _, _, _, info = env.step(0)
        np.testing.assert_array_equal(frame, info["raw_frame"])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("preset", ["standard", "background"])
def test_info_can_carry_every_frame(preset):
    env = dqn.make_env("SpaceInvaders", preset, pool="last", info_frames="all")
    env.reset(seed=0)
    for _ in range(200):
        stack, reward, _, _, info = env.step(1)
        assert [frame["raw"].shape for frame in info["frames"]] == [(210, 160, 3)] * 4
        assert sum(frame["reward"] for frame in info["frames"]) == reward
        np.testing.assert_array_equal(info["frames"][-1]["processed"], stack[-1])
    assert info["score"] > 0


@pytest.mark.slow
def test_rewards_are_clipped_before_or_after_the_sum_and_the_score_never():
    results = {}
    for clip in ("none", "frame", "sum"):
        env = dqn.make_env("SpaceInvaders", frame_skip=600, noop_max=0, clip_reward=clip)
        env.reset()
        _, reward, _, _, info = env.step(1)
        results[clip] = (reward, info["score"])
    ale = env.unwrapped.ale
    ale.reset_game()
    rewards = [ale.act(Action.FIRE) for _ in range(600)]
    score, hits = sum(rewards), np.count_nonzero(rewards)
    assert score > hits > 1
    assert results == {"none": (score, score), "frame": (hits, score), "sum": (1, score)}


@pytest.mark.slow
def test_a_seed_repeats_whatever_the_global_generators_do():
    def frame_numbers(seed, global_seed):
        np.random.seed(global_seed)
        random.seed(global_seed)
        env = dqn.make_env("Pong", "stochastic_skip")
        infos = [env.reset(seed=seed)[1], *(env.step(0)[4] for _ in range(20)), env.reset()[1]]
        return [info["episode_frame_number"] for info in infos]

    assert frame_numbers(1, 1) == frame_numbers(1, 2) != frame_numbers(2, 1)


def test_the_background_difference_does_not_wrap_around():
    stream = dqn.FrameStream("background", screen_shape=(3, 2, 3), stack=1)
    assert [stream(np.full((3, 2, 3), v, np.uint8)).item() for v in (100, 90, 130)] == [0, 10, 30]
