from collections import Counter

import numpy as np
import pytest
import torch
from ale_py import AtariVectorEnv

from dqn.environments.vector.interface import Episode
from dqn.evaluation.rollouts import Player, play, summarize
from dqn.system.seeding import RngStream
from tests.helpers import BareEmulator
from tests.support.policies import policy_with, twitchy


def results(policy, episodes, num_envs, seed=0):
    played = play(policy, episodes, seed=seed, stream=RngStream.EVALUATION, num_envs=num_envs)
    return [(episode.score, episode.steps, episode.truncated) for episode in played]


@pytest.mark.slow
def test_an_episode_does_not_depend_on_the_others():
    policy = policy_with(epsilon=0.3, sticky=0.25, max_episode_frames=1600)
    policy.network = twitchy
    alone = results(policy, 4, num_envs=1)
    assert len(set(alone)) == 4
    assert results(policy, 4, num_envs=3) == alone
    assert results(policy, 10, num_envs=10)[:4] == alone
    assert results(policy, 4, num_envs=4, seed=1) != alone


@pytest.mark.slow
def test_the_policy_sees_a_bare_emulators_stacks_and_gets_its_score():
    policy, seen = policy_with(epsilon=0, noop_max=0, max_episode_frames=800), []
    policy.network = lambda observations: (
        seen.append(observations[0].numpy()) or twitchy(observations)
    )
    played = results(policy, 2, num_envs=1)

    bare, expected_observations, expected = BareEmulator("breakout", (36, 36)), [], []
    for _ in range(2):
        frames, score, over = [np.zeros((36, 36), np.uint8)] * 3 + [bare.reset()], 0, False
        while not over and len(frames) < 4 + 200:
            expected_observations.append(np.stack(frames[-4:]))
            action = twitchy(torch.from_numpy(expected_observations[-1][None])).argmax()
            frame, reward, _, over = bare.step(action)
            frames.append(frame)
            score += reward
        expected.append((score, len(frames) - 4, not over))
    assert played == expected
    np.testing.assert_array_equal(seen, expected_observations)


@pytest.mark.slow
def test_one_long_episode_keeps_its_score_and_not_the_other_emulators(monkeypatch):
    policy = policy_with(epsilon=0.3, sticky=0.25, max_episode_frames=8000)
    policy.network = twitchy
    choose, send, choices, sent = Player.choose, AtariVectorEnv.send, Counter(), []

    def serve_late_in_the_third(player, q_values):
        choices[player] += 1
        action = choose(player, q_values)
        return 0 if player.episode == 2 and choices[player] < 1000 else action

    monkeypatch.setattr(Player, "choose", serve_late_in_the_third)
    alone = results(policy, 4, num_envs=1)
    monkeypatch.setattr(AtariVectorEnv, "send", lambda *call: sent.extend(call[1]) or send(*call))
    assert results(policy, 4, num_envs=4) == alone
    assert len(sent) == sum(steps for _, steps, _ in alone)


def test_a_policy_that_never_serves_stops_at_the_time_limit():
    policy = policy_with(epsilon=0, max_episode_frames=1001)
    policy.network = lambda observations: torch.tensor([[1.0, 0, 0, 0]]).expand(
        len(observations), 4
    )
    assert results(policy, 2, num_envs=2) == [(0, 251, True)] * 2


def test_statistics_by_hand():
    episodes = [Episode(0, score, 10, truncated=score > 5) for score in (1, 9, 2)]
    assert summarize(episodes) == {
        "episodes": 3,
        "mean": 4,
        "interval_95": pytest.approx([-6.828, 14.828], abs=1e-3),  # t is 4.3027 at 2 degrees
        "std": pytest.approx(19**0.5),
        "median": 2,
        "min": 1,
        "max": 9,
        "timed_out": 1,
        "scores": [1, 9, 2],
    }
    assert summarize(episodes[:1])["std"] is None
