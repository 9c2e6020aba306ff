"""Turns the signals that ask a run to stop into an exception at a point of the run's choosing."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

if sys.platform == "win32":
    STOP_SIGNALS: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
else:
    STOP_SIGNALS: tuple[int, ...] = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under `nohup`
        STOP_SIGNALS += (signal.SIGHUP,)
# Launchers such as `timeout` pass on a signal that the whole process group gets anyway.
_ECHO_SECONDS = 0.1


class Stopped(KeyboardInterrupt):
    """Not an `Exception`, so that it ends a sweep as well as the job."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


def _die_of_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # like any other kill, this leaves an intact save
    signal.raise_signal(signal.SIGINT)


def _interrupt() -> None:
    raise KeyboardInterrupt  # a notebook's kernel lives on


class StopRequest:
    def __init__(self, on_second_ctrl_c: Callable[[], None]) -> None:
        self.number: int | None = None
        self._asked_at = 0.0
        self._on_second_ctrl_c = on_second_ctrl_c

    def check(self, *_: object) -> None:
        if self.number is not None:
            raise Stopped(self.number)

    def handle(self, number: int, _frame: object) -> None:
        if self.number is None:
            self.number, self._asked_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._asked_at > _ECHO_SECONDS:
            self._on_second_ctrl_c()


@contextmanager
def stop_requests(owns_process: bool) -> Iterator[StopRequest]:
    request = StopRequest(_die_of_ctrl_c if owns_process else _interrupt)
    if threading.current_thread() is not threading.main_thread():  # which alone gets signals
        yield request
        return
    earlier = {number: signal.signal(number, request.handle) for number in STOP_SIGNALS}
    try:
        # A sweep's jobs start with them blocked, so that none is lost before this point.
        with masking_stop_signals(blocked=False):
            yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@contextmanager
def masking_stop_signals(*, blocked: bool) -> Iterator[None]:
    """In this thread, and in the processes that it starts."""
    if sys.platform == "win32":  # which has no masks
        yield
        return
    mask = signal.pthread_sigmask(signal.SIG_BLOCK if blocked else signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
