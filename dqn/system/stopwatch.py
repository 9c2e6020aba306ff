"""Where the time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Stopwatch:
    """Adds up wall time by activity: `with stopwatch("learn"): ...`."""

    def __init__(self, earlier: Mapping[str, float] | None = None) -> None:
        """Goes on from an `earlier` reading of `seconds`."""
        self._seconds = defaultdict(float, earlier or {})
        self._started = time.perf_counter() - sum(self._seconds.values())
        self._seconds.pop("other", None)

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[activity] += time.perf_counter() - started

    @property
    def elapsed_seconds(self) -> float:
        return time.perf_counter() - self._started

    def seconds(self) -> dict[str, float]:
        """All the time since the start, with what no activity claimed under `other`."""
        return {**self._seconds, "other": self.elapsed_seconds - sum(self._seconds.values())}


def shares(now: dict[str, float], before: dict[str, float]) -> dict[str, float]:
    """Each activity's fraction of the time between two readings of `Stopwatch.seconds`."""
    spent = {activity: seconds - before.get(activity, 0) for activity, seconds in now.items()}
    return {activity: seconds / sum(spent.values()) for activity, seconds in spent.items()}
