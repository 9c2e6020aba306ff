"""File locks, which some network shares do not have."""

import errno
from contextlib import AbstractContextManager, ExitStack
from functools import cache
from pathlib import Path

from filelock import FileLock

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)


def hold_lock(path: Path, *, wait: bool) -> AbstractContextManager[object]:
    """Takes the lock now, until the context ends. Unless it is to `wait`, it may raise `Timeout`.

    Where there are no locks it takes none: a marker file would outlive a killed run, and block it.
    """
    held, lock = ExitStack(), FileLock(path, blocking=wait, fallback_to_soft=False)
    try:
        lock.acquire()
        held.callback(lock.release)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        _say_there_are_none()
    return held


@cache
def _say_there_are_none() -> None:
    print(
        "Note: this file system has no locks, so a second process could write to the same run. "
        "Take care not to start a run twice.",
        flush=True,
    )
