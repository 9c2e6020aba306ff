"""Scoring a policy on whole games, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short games are not favoured, and a score does not depend on the number of environments.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from scipy.special import stdtrit

from dqn.environments.choose import make_environments
from dqn.environments.interface import Environments, Episode
from dqn.limits import usable_cores
from dqn.policy import BATCH_SIZE, Policy
from dqn.preprocessing.pictures import Array
from dqn.preprocessing.streams import SlidingWindow
from dqn.seeding import Stream, draw_seed, generator


class Player:
    """What one episode has to itself: a seed for its game, a stack, and its random actions."""

    def __init__(self, policy: Policy, seed: int, stream: Stream, episode: int) -> None:
        info, self.episode = policy.info, episode
        self._rng = generator(seed, stream, episode)
        self._epsilon = info.protocol.epsilon
        self.game_seed = draw_seed(self._rng)
        self.window = SlidingWindow(
            info.preprocess.stack,
            info.spaces.picture_shape,
            info.spaces.dtype,
            info.preprocess.padding,
        )

    def choose(self, q_values: Array) -> int:
        """An epsilon-greedy action, from Q-values [actions]."""
        explores = self._rng.random() < self._epsilon
        return int(self._rng.integers(len(q_values)) if explores else q_values.argmax())


def auto_num_envs() -> int:
    return BATCH_SIZE * max(2, usable_cores() // BATCH_SIZE)


def play(
    policy: Policy,
    episodes: int,
    *,
    seed: int,
    stream: Stream,
    num_envs: int,
    on_turn: Callable[[int], object] = lambda episodes_ended: None,
) -> list[Episode]:
    """Plays under the policy's own protocol. Returns the episodes in the order they began."""
    waiting = (Player(policy, seed, stream, episode) for episode in range(episodes))
    envs = make_environments(policy.info.setup, min(num_envs, episodes), policy.device)
    finished: dict[int, Episode] = {}
    with closing(envs):
        for ended in _turns(policy, envs, waiting):
            finished |= ended
            on_turn(len(ended))
    return [finished[episode] for episode in range(episodes)]


def _turns(
    policy: Policy, envs: Environments, waiting: Iterator[Player]
) -> Iterator[dict[int, Episode]]:
    """Plays each player's episode. After each turn, yields those that ended, by number."""
    playing: dict[int, Player] = {}  # by environment
    while True:
        free_envs = [env for env in range(envs.num_envs) if env not in playing]
        if starting := dict(zip(free_envs, waiting, strict=False)):
            pictures = envs.reset({env: player.game_seed for env, player in starting.items()})
            playing |= starting
        if not playing:
            return

        stacks = np.stack([player.window(pictures[env]) for env, player in playing.items()])
        q_values = policy.q_values(stacks.reshape(-1, *policy.observation_shape))
        actions = np.zeros(envs.num_envs, np.int64)
        actions[list(playing)] = list(map(Player.choose, playing.values(), q_values))
        envs.send(actions)
        outcome = envs.recv()
        pictures = outcome.pictures
        for env in playing.keys() & np.flatnonzero(outcome.ended).tolist():
            playing[env].window.reset()
        ended = [game for game in outcome.episodes if game.env in playing]
        yield {playing.pop(game.env).episode: game for game in ended}


def summarize(episodes: Sequence[Episode]) -> dict[str, Any]:
    scores = [episode.score for episode in episodes]
    count, mean = len(scores), statistics.fmean(scores)
    std = interval = None
    if count > 1:
        std = statistics.stdev(scores)
        margin = float(stdtrit(count - 1, 0.975)) * std / count**0.5  # Student's t
        interval = [mean - margin, mean + margin]
    return {
        "episodes": count,
        "mean": mean,
        "interval_95": interval,
        "std": std,
        "median": statistics.median(scores),
        "min": min(scores),
        "max": max(scores),
        "timed_out": sum(episode.timed_out for episode in episodes),
        "scores": scores,
    }
