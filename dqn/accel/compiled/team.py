"""The threads that share each call of a kernel, as `tasks` describes."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.pointers import Longs
from dqn.accel.compiled.tasks import PROGRESS_LENGTH


class Team:
    def __init__(self, states: Sequence[Longs]) -> None:
        """Takes each thread's first argument. The caller's own thread has the first."""
        self._own_state, *self._other_states = states
        self.size = len(states)
        self._pool = ThreadPoolExecutor(
            max(1, len(self._other_states)), initializer=torch.set_flush_denormal, initargs=(True,)
        )

    def run(self, function: Callable[..., None], *arguments: Any) -> None:
        """Returns when every task is finished. A thread that comes later finds none, and leaves."""
        entry = compiled(function)
        progress = np.zeros(PROGRESS_LENGTH, np.int64)
        for state in self._other_states:
            self._pool.submit(entry, state, progress, *arguments)
        entry(self._own_state, progress, *arguments)
