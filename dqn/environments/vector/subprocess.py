"""`WrappedEnvironments` divided among processes, since the emulator holds Python's lock.

A worker is a fresh interpreter that runs this module. Unlike one from `multiprocessing`, it imports
neither torch nor the user's script, and it can be started from a sweep's own worker processes.
"""

import os
import signal
import time
import traceback
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.environments import registry
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import StepResult
from dqn.environments.vector.sync import WrappedEnvironments
from dqn.errors import UserError
from dqn.system.arrays import Array
from dqn.system.signals import STOP_SIGNALS
from dqn.system.spawn import Channel, Child, connect_to_parent

_CLOSING_SECONDS = 2.0


class WorkerEnvironments:
    def __init__(
        self,
        setup: GameSetup,
        spaces: Spaces,
        num_envs: int,
        terminal_on_life_loss: bool,
        workers: int,
    ) -> None:
        self.num_envs, self.spaces = num_envs, spaces
        self.description = f"Gymnasium wrappers in {workers} worker process{'es' * (workers > 1)}"
        pickled = None if games.is_atari(setup.game) else registry.pickled_spec(setup.game)
        bounds = [num_envs * index // workers for index in range(workers + 1)]
        self._workers = [_Worker(range(start, stop)) for start, stop in pairwise(bounds)]
        for worker in self._workers:
            worker.send((pickled, setup, spaces, len(worker.envs), terminal_on_life_loss))

    def reset(self, seeds: Mapping[int, int]) -> Array:
        for worker in self._workers:
            envs = worker.envs
            worker.send({env - envs.start: seed for env, seed in seeds.items() if env in envs})
        return np.concatenate([worker.recv() for worker in self._workers])

    def send(self, actions: NDArray[np.int64]) -> None:
        for worker in self._workers:
            worker.send(actions[worker.envs])

    def recv(self) -> StepResult:
        parts: list[StepResult] = [worker.recv() for worker in self._workers]
        final_frames: dict[int, Array] = {}
        episodes = []
        for worker, part in zip(self._workers, parts, strict=True):
            final_frames |= {worker.envs[e]: last for e, last in part.final_frames.items()}
            episodes += [replace(each, env=worker.envs[each.env]) for each in part.episodes]
        frames, rewards, terminal, ended = (
            np.concatenate([getattr(part, column) for part in parts])
            for column in ("frames", "rewards", "terminal", "ended")
        )
        return StepResult(frames, rewards, terminal, ended, final_frames, episodes)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()
        for worker in self._workers:
            worker.process.wait()


class _Worker(Child):
    def __init__(self, envs: range) -> None:
        super().__init__(__name__, {"OMP_NUM_THREADS": "1"})
        self.envs = envs

    def recv(self) -> Any:
        try:
            reply = super().recv()
        except EOFError:
            reply = f"It ended with status {self.process.wait()}."
        if isinstance(reply, UserError):
            raise reply
        if isinstance(reply, str):
            raise RuntimeError(f"An environment's worker process failed. {reply}")
        return reply


def _answer_requests(connection: Channel) -> None:
    """Answers seeds with frames and actions with a result, until the run closes the connection."""
    cv2.setNumThreads(1)
    pickled, setup, *arguments = connection.recv()
    if pickled:
        registry.register_pickled(setup.game, pickled)
    with closing(WrappedEnvironments(setup, *arguments)) as envs:
        while True:
            request = connection.recv()
            if isinstance(request, dict):
                connection.send(envs.reset(request))
            else:
                envs.send(request)
                connection.send(envs.recv())


def _end_soon() -> None:
    """Even if an environment is stuck."""
    time.sleep(_CLOSING_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    for number in STOP_SIGNALS:  # the run needs its workers to finish the vector step
        signal.signal(number, signal.SIG_IGN)
    with closing(connect_to_parent(on_dismissal=_end_soon)) as parent:
        try:
            _answer_requests(parent)
        except Exception as error:  # the usual one is that the run has closed the connection
            parent.send(error if isinstance(error, UserError) else traceback.format_exc())
