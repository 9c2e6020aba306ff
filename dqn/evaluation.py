"""Scoring a policy on whole games, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short games are not favoured, and a score does not depend on the number of environments.
"""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from dqn.environments.choose import make_environments
from dqn.environments.interface import Environments, Episode
from dqn.limits import usable_cores
from dqn.policy import BATCH_SIZE, Policy
from dqn.preprocessing.streams import SlidingWindow
from dqn.seeding import Stream, draw_seed, generator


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
    rngs = [generator(seed, stream, episode) for episode in range(episodes)]
    envs = make_environments(policy.info.setup, min(num_envs, episodes), policy.device)
    finished: dict[int, Episode] = {}
    with closing(envs):
        for ended in _turns(policy, envs, rngs):
            finished |= ended
            on_turn(len(ended))
    return [finished[k] for k in range(episodes)]


def _turns(
    policy: Policy, envs: Environments, rngs: Sequence[np.random.Generator]
) -> Iterator[dict[int, Episode]]:
    """Plays an episode for each generator. After each turn, yields those that ended, by number."""
    config, spaces = policy.info.preprocess, envs.spaces
    windows = [
        SlidingWindow(config.stack, spaces.picture_shape, spaces.dtype, config.padding)
        for _ in range(envs.num_envs)
    ]
    waiting = iter(range(len(rngs)))
    playing: dict[int, int] = {}  # environment: episode
    while True:
        free_envs = [env for env in range(envs.num_envs) if env not in playing]
        if starting := dict(zip(free_envs, waiting, strict=False)):
            pictures = envs.reset({env: draw_seed(rngs[k]) for env, k in starting.items()})
            for env in starting:
                windows[env].reset()
            playing |= starting
        if not playing:
            return

        stacks = np.stack([windows[env](pictures[env]) for env in playing])
        actions = np.zeros(envs.num_envs, np.int64)
        q_values = policy.q_values(stacks.reshape(-1, *policy.observation_shape))
        actions[list(playing)] = q_values.argmax(axis=1)
        for env, k in playing.items():
            if rngs[k].random() < policy.info.protocol.epsilon:
                actions[env] = rngs[k].integers(spaces.num_actions)
        envs.send(actions)
        outcome = envs.recv()
        pictures = outcome.pictures
        yield {playing.pop(game.env): game for game in outcome.episodes if game.env in playing}


def summarize(episodes: Sequence[Episode]) -> dict[str, Any]:
    scores = [episode.score for episode in episodes]
    return {
        "episodes": len(scores),
        "mean": statistics.fmean(scores),
        "std": statistics.stdev(scores) if len(scores) > 1 else None,
        "median": statistics.median(scores),
        "min": min(scores),
        "max": max(scores),
        "timed_out": sum(episode.timed_out for episode in episodes),
        "scores": scores,
    }
