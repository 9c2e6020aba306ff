"""Scoring a policy on whole games, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short games are not favoured, and a score does not depend on the number of environments.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dqn.emulator import AtariEnvironments, Episode
from dqn.errors import UserError
from dqn.limits import usable_cores
from dqn.policy import BATCH_SIZE, Policy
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
    on_episode: Callable[[], object] = lambda: None,
) -> list[Episode]:
    """Plays under the policy's own protocol. Returns the episodes in the order they began."""
    info = policy.info
    num_envs = min(num_envs, episodes)
    envs = AtariEnvironments(
        info.game, info.preprocess, info.protocol, num_envs=num_envs, threads=usable_cores()
    )
    if envs.num_actions != info.num_actions:
        raise UserError(
            f"The policy has {info.num_actions} actions, but {info.game} has {envs.num_actions}. "
            "Use the version of ale-py that it was trained with."
        )
    stacks = np.zeros((num_envs, info.preprocess.stack, *info.preprocess.size), np.uint8)

    rngs = [generator(seed, stream, episode) for episode in range(episodes)]
    waiting = iter(range(episodes))
    playing: dict[int, int] = {}  # environment: episode
    finished: dict[int, Episode] = {}
    free_envs = list(range(num_envs))
    while len(finished) < episodes:
        if starting := dict(zip(free_envs, waiting, strict=False)):
            pictures = envs.reset({env: draw_seed(rngs[k]) for env, k in starting.items()})
            for env in starting:
                stacks[env, :-1], stacks[env, -1] = 0, pictures[env]
            playing |= starting

        actions = np.zeros(num_envs, np.int64)
        actions[list(playing)] = policy.q_values(stacks[list(playing)]).argmax(axis=1)
        for env, k in playing.items():
            if rngs[k].random() < info.protocol.epsilon:
                actions[env] = rngs[k].integers(envs.num_actions)
        envs.send(actions)
        outcome = envs.recv()
        stacks[:, :-1], stacks[:, -1] = stacks[:, 1:], outcome.pictures

        free_envs = []
        for episode in outcome.episodes:
            if episode.env in playing:
                finished[playing.pop(episode.env)] = episode
                free_envs.append(episode.env)
                on_episode()
    return [finished[k] for k in range(episodes)]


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
