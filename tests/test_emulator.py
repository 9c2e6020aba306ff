import numpy as np
import pytest

from dqn import games
from dqn.emulator import AtariEnvironments, Episode
from tests.helpers import BareEmulator, settings


def make(game, *overrides, num_envs=1):
    config = settings(f"game={game}", "env.noop_max=0", *overrides)
    return AtariEnvironments(
        config.game,
        config.preprocess,
        config.env,
        num_envs=num_envs,
        threads=2,
        terminal_on_life_loss=config.env.terminal_on_life_loss,
    )


def step(envs, actions):
    envs.send(np.asarray(actions))
    return envs.recv()


@pytest.mark.parametrize(
    ("game", "cap_steps", "must_occur"),
    [
        ("breakout", 170, {"game over", "time-out", "lost life"}),
        ("space_invaders", 250, {"time-out", "lost life", "large reward"}),
    ],
)
def test_every_step_equals_a_bare_emulators(game, cap_steps, must_occur):
    envs = make(game, f"env.max_episode_frames={4 * cap_steps}", num_envs=2)
    bares = [BareEmulator(game) for _ in range(2)]
    np.testing.assert_array_equal(envs.reset({0: 1, 1: 2}), [bare.reset() for bare in bares])
    rng, seen = np.random.default_rng(0), set()
    scores, ages = [0, 0], [0, 0]
    for _ in range(600):
        actions = rng.integers(envs.num_actions, size=2)
        outcome, episodes = step(envs, actions), []
        for env, bare in enumerate(bares):
            picture, reward, lost_life, over = bare.step(actions[env])
            scores[env] += reward
            ages[env] += 1
            timed_out = ages[env] == cap_steps and not over
            assert outcome.rewards[env] == np.sign(reward)
            assert outcome.terminal[env] == (over or lost_life)
            assert outcome.ended[env] == (over or timed_out)
            assert (env in outcome.timeout_pictures) == timed_out
            if timed_out:
                np.testing.assert_array_equal(outcome.timeout_pictures[env], picture)
            if over or timed_out:
                episodes.append(Episode(env, scores[env], ages[env], timed_out))
                picture, scores[env], ages[env] = bare.reset(), 0, 0
            np.testing.assert_array_equal(outcome.pictures[env], picture)
            events = {"game over": over, "time-out": timed_out, "large reward": reward > 1}
            seen |= {name for name, now in {**events, "lost life": lost_life}.items() if now}
        assert outcome.episodes == episodes
    assert seen >= must_occur


def test_lives_can_be_ignored_and_rewards_left_unclipped():
    envs = make("space_invaders", "env.terminal_on_life_loss=false", "preprocess.clip_reward=none")
    envs.reset({0: 0})
    outcomes = [step(envs, [1])]
    while not outcomes[-1].ended[0]:
        outcomes.append(step(envs, [1]))
    assert [outcome.terminal[0] for outcome in outcomes] == [False] * (len(outcomes) - 1) + [True]
    assert sum(outcome.rewards[0] for outcome in outcomes) == outcomes[-1].episodes[0].score > 20


def test_height_comes_before_width():
    picture = make("pong", "preprocess.size=[60,40]").reset({0: 0})[0]
    np.testing.assert_array_equal(picture, BareEmulator("pong", (60, 40)).reset())


@pytest.mark.parametrize(
    ("override", "differ"),
    [("seed=0", False), ("env.sticky=0.25", True), ("env.noop_max=30", True)],
)
def test_sticky_actions_and_no_ops_are_what_sets_seeds_apart(override, differ):
    envs = make("pong", override, num_envs=3)
    envs.reset({2: 1, 0: 1, 1: 2})
    actions = np.random.default_rng(0).integers(6, size=60)
    pictures = np.stack([step(envs, [action] * 3).pictures for action in actions], axis=1)
    assert np.array_equal(pictures[0], pictures[2])
    assert np.array_equal(pictures[0], pictures[1]) != differ


@pytest.mark.parametrize("action", [-1, 6])
def test_an_action_that_would_hang_the_emulator_is_an_error(action):
    envs = make("pong")
    envs.reset({0: 0})
    with pytest.raises(ValueError, match="from 0 to 5"):
        envs.send(np.array([action]))


def test_every_game_starts_and_steps():
    config = settings("game=Pong")
    for game in games.playable_games():
        envs = AtariEnvironments(game, config.preprocess, config.env, num_envs=1, threads=1)
        envs.reset({0: 0})
        assert step(envs, [envs.num_actions - 1]).pictures.shape == (1, 84, 84), game
