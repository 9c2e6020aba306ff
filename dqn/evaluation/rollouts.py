"""Scoring a policy on episodes, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short episodes are not favoured, and a score does not depend on the number of environments.
"""

import math
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

import numpy as np

from dqn.accel.choice import choose_learner
from dqn.accel.compiled.support import obstacle
from dqn.accel.graphed_policy import GraphedPolicy
from dqn.config import games
from dqn.config.settings import LearnerName
from dqn.config.validation import Auto
from dqn.environments.factory import is_plain_atari
from dqn.environments.spec import needs_own_process
from dqn.environments.vector.interface import IDLE, Environments, Episode
from dqn.environments.vector.make import make_environments
from dqn.evaluation.student import margin_95
from dqn.networks.edits import all_hooks
from dqn.policies.policy import BATCH_SIZE, Policy
from dqn.preprocessing.streams import SlidingWindow
from dqn.system.arrays import Array
from dqn.system.devices import single_threaded
from dqn.system.job_resources import current_resources
from dqn.system.seeding import RngStream, draw_seed, generator

_REPORT_SECONDS = 0.05


class Player:
    """What one episode has to itself: a seed for the emulator, a stack, and its random actions."""

    def __init__(self, policy: Policy, seed: int, stream: RngStream, episode: int) -> None:
        info, self.episode = policy.info, episode
        self._rng = generator(seed, stream, episode)
        self._epsilon = info.protocol.epsilon
        self.episode_seed = draw_seed(self._rng)
        self.window = SlidingWindow(
            info.preprocess.stack,
            info.spaces.frame_shape,
            info.spaces.dtype,
            info.preprocess.padding,
        )

    def choose(self, q_values: Array) -> int:
        """An epsilon-greedy action, from Q-values [actions]."""
        explores = self._rng.random() < self._epsilon
        return int(self._rng.integers(len(q_values)) if explores else q_values.argmax())


def on_learner(policy: Policy, learner: LearnerName) -> Policy:
    """The same policy, with its Q-values computed as the `learner` setting says."""
    info = policy.info
    reason = obstacle(info.network, info.preprocess, info.spaces, policy.device)
    if is_edited := bool(info.edits or all_hooks(policy.network)):
        reason = "does not support a network whose layers were changed or hooked"
    if choose_learner(learner, "compiled", reason) == "torch":
        is_graphed = policy.device.type == "cuda" and not (info.network.custom or is_edited)
        return GraphedPolicy(policy) if is_graphed else policy
    from dqn.accel.compiled.policy import CompiledPolicy  # Numba takes a second to import

    return CompiledPolicy(policy)


def auto_num_envs() -> int:
    """Enough for the usual 30 episodes at once: larger batches repay the emulators' loading."""
    return BATCH_SIZE * max(4, current_resources().cores)


def play(
    policy: Policy,
    episodes: int,
    *,
    seed: int,
    stream: RngStream,
    num_envs: int,
    on_step: Callable[[int], object] = lambda episodes_ended: None,
    worker_each: bool = False,
) -> list[Episode]:
    """Plays under the policy's own protocol. Returns the episodes in the order they began.

    Each core plays a batch of episodes in its own thread. One batch's emulators then run while
    another's network does.

    `on_step` is told how many episodes have ended so far.
    `worker_each` says that training gave each environment a process, as it must where copies share
    state. Those of other people's environments then get one here too.
    """
    game = policy.info.game
    worker_each = (worker_each and not games.is_atari(game)) or needs_own_process(game)
    if worker_each:
        num_envs = min(num_envs, current_resources().cores)

    waiting = iter([Player(policy, seed, stream, episode) for episode in range(episodes)])
    first, *others = _batch_sizes(policy, min(num_envs, episodes))
    cores = current_resources().cores // (1 + len(others))
    # The wrappers hold Python's lock, so beside other batches they need processes.
    workers: int | Auto = first if worker_each else cores if others else "auto"
    finished: dict[int, Episode] = {}
    is_over = threading.Event()

    def play_batch(size: int, after_step: Callable[[int], object]) -> None:
        setup, device = policy.info.setup, policy.device
        envs = make_environments(setup, size, device, workers=workers, separately=True)
        with closing(envs):
            for ended in _vector_steps(policy, envs, waiting):
                finished.update(ended)
                after_step(len(finished))
                if is_over.is_set():
                    return

    with single_threaded(), ThreadPoolExecutor(max(1, len(others))) as pool:
        try:
            batches = [pool.submit(play_batch, size, lambda _: None) for size in others]
            play_batch(first, on_step)
            for batch in batches:
                while wait([batch], _REPORT_SECONDS).not_done:
                    on_step(len(finished))
                batch.result()
        finally:
            is_over.set()
    return [finished[episode] for episode in range(episodes)]


def _batch_sizes(policy: Policy, num_envs: int) -> list[int]:
    count = min(current_resources().cores, math.ceil(num_envs / BATCH_SIZE))
    # Other people's code may not expect threads, and Apple's GPU does not.
    info = policy.info
    if (
        not is_plain_atari(info.setup)
        or info.network.custom
        or info.edits
        or policy.device.type == "mps"
    ):
        count = 1
    return [len(part) for part in np.array_split(range(num_envs), count)]


def _vector_steps(
    policy: Policy, envs: Environments, waiting: Iterator[Player]
) -> Iterator[dict[int, Episode]]:
    """After each vector step, yields the episodes that it ended, by their numbers."""
    playing: dict[int, Player] = {}  # by environment
    while True:
        free_envs = [env for env in range(envs.num_envs) if env not in playing]
        if starting := dict(zip(free_envs, waiting, strict=False)):
            frames = envs.reset({env: player.episode_seed for env, player in starting.items()})
            playing |= starting
        if not playing:
            return
        observations = np.stack([player.window(frames[env]) for env, player in playing.items()])
        q_values = policy.q_values(observations.reshape(-1, *policy.observation_shape))
        actions = np.full(envs.num_envs, IDLE, np.int64)
        actions[list(playing)] = list(map(Player.choose, playing.values(), q_values))
        envs.send(actions)
        result = envs.recv()
        frames = result.frames
        for env in playing.keys() & result.ended.nonzero()[0].tolist():
            playing[env].window.reset()
        yield {playing.pop(it.env).episode: it for it in result.episodes if it.env in playing}


def summarize(episodes: Sequence[Episode]) -> dict[str, Any]:
    scores = [episode.score for episode in episodes]
    count, mean = len(scores), statistics.fmean(scores)
    std = interval = None
    if count > 1:
        std = statistics.stdev(scores)
        margin = margin_95(std, count)
        interval = [mean - margin, mean + margin]
    return {
        "episodes": count,
        "mean": mean,
        "interval_95": interval,
        "std": std,
        "median": statistics.median(scores),
        "min": min(scores),
        "max": max(scores),
        "timed_out": sum(episode.truncated for episode in episodes),
        "scores": scores,
    }
