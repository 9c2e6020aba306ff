import os
import signal
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest

from dqn.config import games
from dqn.environments.spec import Spaces, probe
from dqn.environments.vector.ale import NativeEnvironments
from dqn.environments.vector.interface import Episode
from dqn.environments.vector.make import make_environments
from dqn.environments.vector.subprocess import WorkerEnvironments
from dqn.environments.vector.sync import WrappedEnvironments
from tests.helpers import CPU, BareEmulator, settings


def make(game, *overrides, num_envs=1, kind=None, **arguments):
    config = settings(f"game={game}", "env.noop_max=0", *overrides)
    setup, lives = config.setup, config.env.terminal_on_life_loss
    if kind:
        return kind(setup, probe(setup), num_envs, lives, **arguments)
    return make_environments(setup, num_envs, CPU, terminal_on_life_loss=lives, **arguments)


def step(envs, actions):
    envs.send(np.asarray(actions))
    return envs.recv()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "cap_steps", "must_occur"),
    [
        ("breakout", 170, {"game over", "time-out", "lost life"}),
        ("space_invaders", 250, {"time-out", "lost life", "large reward"}),
    ],
)
@pytest.mark.parametrize("kind", [None, WrappedEnvironments], ids=["native", "wrapped"])
def test_every_step_equals_a_bare_emulators(game, cap_steps, must_occur, kind):
    envs = make(game, f"env.max_episode_frames={4 * cap_steps - 1}", num_envs=2, kind=kind)
    bares = [BareEmulator(game) for _ in range(2)]
    np.testing.assert_array_equal(envs.reset({0: 1, 1: 2}), [bare.reset() for bare in bares])
    rng, seen = np.random.default_rng(0), set()
    scores, episode_step = [0, 0], [0, 0]
    for _ in range(600):
        actions = rng.integers(envs.spaces.num_actions, size=2)
        result, episodes = step(envs, actions), []
        for env, bare in enumerate(bares):
            frame, reward, lost_life, over = bare.step(actions[env])
            scores[env] += reward
            episode_step[env] += 1
            truncated = episode_step[env] == cap_steps and not over
            assert result.rewards[env] == np.sign(reward)
            assert result.terminal[env] == (over or lost_life)
            assert result.ended[env] == (over or truncated)
            assert (env in result.final_frames) == truncated
            if truncated:
                np.testing.assert_array_equal(result.final_frames[env], frame)
            if over or truncated:
                episodes.append(Episode(env, scores[env], episode_step[env], truncated))
                frame, scores[env], episode_step[env] = bare.reset(), 0, 0
            np.testing.assert_array_equal(result.frames[env], frame)
            events = {"game over": over, "time-out": truncated, "large reward": reward > 1}
            seen |= {name for name, now in {**events, "lost life": lost_life}.items() if now}
        assert result.episodes == episodes
    assert seen >= must_occur


@pytest.mark.slow
def test_lives_can_be_ignored_and_rewards_left_unclipped():
    envs = make("space_invaders", "env.terminal_on_life_loss=false", "preprocess.clip_reward=none")
    envs.reset({0: 0})
    results = [step(envs, [1])]
    while not results[-1].ended[0]:
        results.append(step(envs, [1]))
    assert [result.terminal[0] for result in results] == [False] * (len(results) - 1) + [True]
    assert sum(result.rewards[0] for result in results) == results[-1].episodes[0].score > 20


def test_height_comes_before_width():
    frame = make("pong", "preprocess.size=[60,40]").reset({0: 0})[0]
    np.testing.assert_array_equal(frame, BareEmulator("pong", (60, 40)).reset())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("override", "differ"),
    [("seed=0", False), ("env.sticky=0.25", True), ("env.noop_max=30", True)],
)
def test_sticky_actions_and_no_ops_are_what_sets_seeds_apart(override, differ):
    envs = make("pong", override, num_envs=3)
    envs.reset({2: 1, 0: 1, 1: 2})
    actions = np.random.default_rng(0).integers(6, size=60)
    frames = np.stack([step(envs, [action] * 3).frames for action in actions], axis=1)
    assert np.array_equal(frames[0], frames[2])
    assert np.array_equal(frames[0], frames[1]) != differ


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("action", [-1, 6])
def test_an_action_that_would_hang_the_emulator_is_an_error(action):
    envs = make("pong")
    envs.reset({0: 0})
    with pytest.raises(ValueError, match="from 0 to 5"):
        envs.send(np.array([action]))


@pytest.mark.slow
def test_every_game_starts_and_steps():
    for game in games.playable_games():
        setup = replace(settings("game=Pong").setup, game=game)
        envs = NativeEnvironments(setup, Spaces(3, (84, 84), "uint8"), 1, False, threads=1)
        envs.reset({0: -1})  # a real seed would load each ROM a second time
        assert step(envs, [2]).frames.shape == (1, 84, 84), game


def assert_same_play(first, second, vector_steps=70):
    with closing(first), closing(second):
        rng, timeouts = np.random.default_rng(0), 0
        seeds = {env: 10 + env for env in range(first.num_envs)}
        np.testing.assert_array_equal(first.reset(seeds), second.reset(seeds))
        for vector_step in range(vector_steps):
            actions = rng.integers(first.spaces.num_actions, size=first.num_envs)
            result = step(first, actions)
            np.testing.assert_equal(vars(result), vars(step(second, actions)))
            timeouts += len(result.final_frames)
            if vector_step == 20:
                one = {first.num_envs - 1: 7}
                np.testing.assert_array_equal(first.reset(one), second.reset(one))
        assert timeouts


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "preprocess.color=rgb preprocess.size=[60,100]",
        "preprocess.color=rgb preprocess.resize=none",
        "preprocess.size=[256,256] preprocess.pool=last",
        "preprocess.frame_skip=1",
        "preprocess.frame_skip=2 preprocess.clip_reward=none",
        "preprocess=stochastic_skip preprocess.frame_skip=[5,5]",
        "preprocess=torch",
        "preprocess=torch preprocess.color=rgb preprocess.dtype=float32",
    ],
)
@pytest.mark.parametrize("game", ["space_invaders", "air_raid"])
def test_the_vector_environment_equals_the_wrappers(game, options):
    overrides = (*options.split(), "env.max_episode_frames=60")
    fast = make(game, *overrides, num_envs=2)
    assert "C++" in fast.description
    assert_same_play(fast, make(game, *overrides, num_envs=2, kind=WrappedEnvironments))


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "options",
    [
        "preprocess=stochastic_skip",
        "preprocess=opencv",
        "preprocess=pillow",
        "preprocess=background",
        "preprocess.noop_min=1 env.noop_max=30",
        "preprocess.fire=once",
        "preprocess.skip_action=noop",
        "preprocess.subtract_background=true",
        "preprocess.dtype=float32",
        "preprocess.clip_reward=frame",
        "preprocess.stride=2",
    ],
)
def test_what_the_vector_environment_cannot_do_exactly_runs_the_wrappers(options):
    assert "wrappers" in make("pong", *options.split()).description


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        ("breakout", "preprocess=stochastic_skip", "env.sticky=0.25", "env.noop_max=30"),
        ("tests.toys:Lanes-v0",),
    ],
    ids=["Atari", "a user's own"],
)
def test_workers_change_nothing_and_end_when_closed(overrides):
    arguments = (
        *overrides,
        "env.max_episode_frames=2" if ":" in overrides[0] else "env.max_episode_frames=100",
    )
    shared_out = make(*arguments, num_envs=3, workers=2)
    workers = worker_processes()
    assert len(workers) == 2
    for worker in workers if psutil.POSIX else []:  # as a terminal or a batch system would
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            os.kill(worker.pid, number)
    assert_same_play(shared_out, make(*arguments, num_envs=3, workers=0))
    assert worker_processes() == []


def worker_processes():
    children = psutil.Process().children()
    return [each for each in children if "multiprocessing" not in " ".join(each.cmdline())]


def test_a_workers_error_or_death_is_reported():
    with closing(make("CartPole-v1", num_envs=2, kind=WorkerEnvironments, workers=2)) as envs:
        envs.reset({0: 0, 1: 1})
        with pytest.raises(RuntimeError, match=r"(?s)Traceback.*cartpole.py"):
            step(envs, [0, 5])
    with closing(make("CartPole-v1", kind=WorkerEnvironments, workers=1)) as envs:
        worker_processes()[0].kill()
        with pytest.raises(RuntimeError, match=r"status (-9|15)"):
            envs.reset({0: 0})
