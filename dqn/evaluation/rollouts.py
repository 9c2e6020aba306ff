"""Scoring a policy on episodes, several at once.

Episode k has a seed and a generator of its own, and all that are begun are played to their end. So
short episodes are not favoured, and a score does not depend on the number of environments.
"""

import math
import statistics
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

import numpy as np

from dqn.accel.choice import choose_learner
from dqn.accel.compiled.support import obstacle
from dqn.accel.graphed_policy import GraphedPolicy
from dqn.config.settings import LearnerName
from dqn.config.validation import Auto
from dqn.environments.spec import capabilities, needs_own_process
from dqn.environments.vector.interface import Environments, Episode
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
_IDLE_SHARE = 1 / 4  # a vector step is idle if no more of its environments than this are playing
_IDLE_PER_BUSY_STEP = 2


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
    return BATCH_SIZE * max(2, current_resources().cores)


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

    Each core plays a batch of episodes in its own thread. That is about twice as fast as sharing
    out every pass of so small a batch, with the emulator and torch waiting for each other.

    `worker_each` says that training gave each environment a process, as it must where copies share
    state. Those of other people's environments then get one here too.
    """
    game = policy.info.game
    worker_each = (worker_each and not capabilities(game).is_thread_safe) or needs_own_process(game)
    if worker_each:
        num_envs = min(num_envs, current_resources().cores)

    def players(numbers: Iterable[int]) -> Iterator[Player]:
        return iter([Player(policy, seed, stream, episode) for episode in numbers])

    waiting = players(range(episodes))
    first, *others = _batch_sizes(policy, min(num_envs, episodes))
    cores = current_resources().cores // (1 + len(others))
    # The wrappers hold Python's lock, so beside other batches they need processes.
    workers: int | Auto = first if worker_each else cores if others else "auto"
    finished: dict[int, Episode] = {}
    reported, is_over = 0, threading.Event()

    def play_batch(size: int, after_step: Callable[[], object] = lambda: None) -> None:
        setup, device, queue = policy.info.setup, policy.device, waiting
        while size:
            envs = make_environments(setup, size, device, workers=workers, cores=cores)
            unfinished: list[int] = []
            with closing(envs):
                for ended, going_on in _vector_steps(policy, envs, queue):
                    finished.update(ended)
                    unfinished = going_on
                    after_step()
                    if is_over.is_set():
                        return
            size, queue = len(unfinished), players(unfinished)

    def report() -> None:
        nonlocal reported
        on_step(newly := len(finished) - reported)
        reported += newly

    with single_threaded(), ThreadPoolExecutor(max(1, len(others))) as pool:
        try:
            batches = [pool.submit(play_batch, size) for size in others]
            play_batch(first, report)
            for batch in batches:
                while wait([batch], _REPORT_SECONDS).not_done:
                    report()
                batch.result()
        finally:
            is_over.set()
    return [finished[episode] for episode in range(episodes)]


def _batch_sizes(policy: Policy, num_envs: int) -> list[int]:
    count = min(current_resources().cores, math.ceil(num_envs / BATCH_SIZE))
    # Other people's code may not expect threads, and Apple's GPU does not.
    info = policy.info
    if (
        not capabilities(info.game).is_thread_safe
        or info.network.custom
        or info.protocol.wrappers
        or info.edits
        or policy.device.type == "mps"
    ):
        count = 1
    return [len(part) for part in np.array_split(range(num_envs), count)]


def _vector_steps(
    policy: Policy, envs: Environments, waiting: Iterator[Player]
) -> Iterator[tuple[dict[int, Episode], list[int]]]:
    """After each vector step, yields the episodes that ended and those that go on, by number.

    An environment with no episode left to play is still stepped. So where a few episodes last far
    longer than the rest, this gives up, and they are played again from their seeds on their own.
    """
    playing: dict[int, Player] = {}  # by environment
    may_give_up = capabilities(policy.info.game).repeats_from_seed
    busy_steps = idle_steps = 0
    while not (may_give_up and idle_steps > _IDLE_PER_BUSY_STEP * busy_steps):
        free_envs = [env for env in range(envs.num_envs) if env not in playing]
        if starting := dict(zip(free_envs, waiting, strict=False)):
            frames = envs.reset({env: player.episode_seed for env, player in starting.items()})
            playing |= starting
        if not playing:
            return
        if len(playing) > _IDLE_SHARE * envs.num_envs:
            busy_steps += 1
        else:
            idle_steps += 1

        observations = np.stack([player.window(frames[env]) for env, player in playing.items()])
        q_values = policy.q_values(observations.reshape(-1, *policy.observation_shape))
        actions = np.zeros(envs.num_envs, np.int64)
        actions[list(playing)] = list(map(Player.choose, playing.values(), q_values))
        envs.send(actions)
        result = envs.recv()
        frames = result.frames
        for env in playing.keys() & np.flatnonzero(result.ended).tolist():
            playing[env].window.reset()
        ended = [each for each in result.episodes if each.env in playing]
        by_number = {playing.pop(each.env).episode: each for each in ended}
        yield by_number, [player.episode for player in playing.values()]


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
