"""Python's garbage collector, which would slow down the start and the end of a command."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For importing torch or Numba. The collector would search their new objects many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # Together, these move all objects to the oldest generation, which is seldom searched.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def collect_for_exit() -> None:
    """Collects once, where Python would search torch's objects several times as it exits."""
    gc.collect()  # or ale-py would report the emulators that are garbage as leaked
    gc.freeze()
