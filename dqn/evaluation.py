"""Scoring a policy on whole games, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short games are not favoured, and a score does not depend on the number of environments.
"""

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dqn.emulator import AtariEnvironments, Episode
from dqn.errors import UserError
from dqn.graphs import graphed
from dqn.limits import usable_cores
from dqn.policy import Policy
from dqn.seeding import Stream, draw_seed, generator

# A Q-value's last bits depend on the batch size, and one flipped action changes a whole game. So
# the network only ever sees batches of this size, padded where need be.
BATCH_SIZE = 8


def auto_num_envs() -> int:
    return BATCH_SIZE * -(-usable_cores() // BATCH_SIZE)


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
    greedy = graphed(lambda stacks: policy.network(stacks).argmax(dim=1), policy.device)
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
        actions[list(playing)] = _in_fixed_batches(greedy, stacks[list(playing)])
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


def _in_fixed_batches(
    greedy: Callable[[torch.Tensor], torch.Tensor], stacks: NDArray[np.uint8]
) -> list[int]:
    """Stacks [N, stack, H, W] to N actions."""
    padding = np.zeros((-len(stacks) % BATCH_SIZE, *stacks.shape[1:]), np.uint8)
    batches = torch.from_numpy(np.concatenate([stacks, padding])).split(BATCH_SIZE)
    return [action for batch in batches for action in greedy(batch).tolist()][: len(stacks)]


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
