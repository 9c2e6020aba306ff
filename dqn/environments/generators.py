"""Gives each environment its own copy of Python's and NumPy's global random generators.

Many environments draw from those, and some seed them. Shared, they would make a result depend on
the other environments, on evaluation, and on whatever else the process has drawn.
"""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.random import get_bit_generator, set_bit_generator  # type: ignore[attr-defined]

_LOCK = threading.RLock()  # a process has one of each, whichever thread is training


@contextmanager
def callers_generators_kept() -> Iterator[None]:
    """Apart from `OwnGenerators`, so that a vector step pays for it only once."""
    with _LOCK:
        python, numpy = random.getstate(), get_bit_generator()
        try:
            yield
        finally:
            random.setstate(python)
            set_bit_generator(numpy)


class OwnGenerators:
    """Entered inside `callers_generators_kept`, it puts its states in place of the global ones."""

    def __init__(self, *seed: int) -> None:
        python, numpy = np.random.SeedSequence(seed).spawn(2)
        self._python = random.Random(python.generate_state(4).tobytes()).getstate()
        self._numpy = np.random.MT19937(numpy)  # the kind that `np.random.seed` expects

    def __enter__(self) -> None:
        random.setstate(self._python)
        set_bit_generator(self._numpy)

    def __exit__(self, *_: object) -> None:
        self._python = random.getstate()


@contextmanager
def spare_generators() -> Iterator[None]:
    """For running an environment's code outside any episode, with no effect on one."""
    with callers_generators_kept(), OwnGenerators(0):
        yield
