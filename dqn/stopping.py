"""Turns the signals that ask a run to stop into an exception at a point of the run's choosing."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
# Launchers such as `timeout` pass on a signal that the whole process group gets anyway.
_ECHO_SECONDS = 0.1


class Stopped(KeyboardInterrupt):
    """Not an `Exception`, so that it ends a sweep as well as the job."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class StopRequest:
    def __init__(self) -> None:
        self.number: int | None = None
        self._asked_at = 0.0

    def check(self, *_: object) -> None:
        if self.number is not None:
            raise Stopped(self.number)

    def _handle(self, number: int, _frame: object) -> None:
        if self.number is None:
            self.number, self._asked_at = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._asked_at > _ECHO_SECONDS:
            signal.signal(number, signal.SIG_DFL)  # like any other kill, this leaves a whole save
            signal.raise_signal(number)


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    earlier = {number: signal.signal(number, request._handle) for number in STOP_SIGNALS}
    try:
        yield request
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
