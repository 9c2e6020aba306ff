"""Lets a process that was forked after torch had used several threads use them again."""

import ctypes
import os
import sys

_PAUSE_SOFT = 1  # from omp.h


def survive_forks() -> None:
    if sys.platform == "linux":
        os.register_at_fork(before=_end_idle_threads)


def _end_idle_threads() -> None:
    """A fork copies GNU OpenMP's record of its threads, but not them, so a child waits for ever.

    OpenMP starts new ones, in either process, when it next needs them.
    """
    # The symbol is there once torch has been imported.
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        pause(_PAUSE_SOFT)
