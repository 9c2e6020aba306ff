"""The figures that describe a training run, for TensorBoard and `summary.json`."""

import statistics
from collections import deque
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from platform import python_version
from typing import Any

import numpy as np

from dqn import __version__
from dqn.algorithm.loop import TrainingLoop
from dqn.environments.vector.interface import Episode
from dqn.system.stopwatch import shares

RECENT_EPISODES = 20


class Metrics:
    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop
        self._episodes = 0
        self._recent_scores: deque[float] = deque(maxlen=RECENT_EPISODES)
        # The loop's totals at the last call of `scalars`.
        self._steps = self._updates = 0
        self._loss_and_q_sums = np.zeros(2)
        self._seconds: dict[str, float] = {}

    def add_episodes(self, episodes: Iterable[Episode]) -> None:
        for episode in episodes:
            self._episodes += 1
            self._recent_scores.append(episode.score)

    @property
    def recent_score(self) -> float | None:
        return statistics.fmean(self._recent_scores) if self._recent_scores else None

    def scalars(self) -> dict[str, float]:
        """By TensorBoard tag, over the steps since the last call; none if there were none."""
        loop = self._loop
        if loop.steps == self._steps:
            return {}
        seconds = loop.stopwatch.seconds()
        interval_seconds = sum(seconds.values()) - sum(self._seconds.values())
        scalars = {
            "train/epsilon": loop.epsilon,
            "speed/steps_per_second": (loop.steps - self._steps) / interval_seconds,
            **{f"time/{name}": share for name, share in shares(seconds, self._seconds).items()},
        }
        if self.recent_score is not None:
            scalars["train/recent_score"] = self.recent_score
        if updates := loop.updates - self._updates:
            means = (loop.loss_and_q_sums - self._loss_and_q_sums) / updates
            scalars["train/loss"], scalars["train/q_value"] = means
        self._steps, self._updates, self._seconds = loop.steps, loop.updates, seconds
        self._loss_and_q_sums = loop.loss_and_q_sums.copy()
        return scalars

    def totals(self) -> dict[str, Any]:
        """Over the whole run so far."""
        loop = self._loop
        seconds = loop.stopwatch.elapsed_seconds
        return {
            "game": loop.config.game,
            "recipe": loop.config.recipe,
            "seed": loop.config.seed,
            "steps": loop.steps,
            "frames": loop.steps * sum(loop.config.preprocess.skip_range) // 2,
            "updates": loop.updates,
            "target_syncs": loop.target_syncs,
            "episodes": self._episodes,
            "recent_score": self.recent_score,
            "seconds": seconds,
            "steps_per_second": loop.steps / seconds,
            "seconds_by_activity": loop.stopwatch.seconds(),
            "replay": {"device": str(loop.replay.device), "bytes": loop.replay.nbytes},
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "episodes": self._episodes,
            "recent_scores": list(self._recent_scores),
            "steps": self._steps,
            "updates": self._updates,
            "loss_and_q_sums": self._loss_and_q_sums,
            "seconds": self._seconds,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._episodes = state["episodes"]
        self._recent_scores.extend(state["recent_scores"])
        self._steps, self._updates = state["steps"], state["updates"]
        self._loss_and_q_sums, self._seconds = state["loss_and_q_sums"], state["seconds"]


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "numpy", "numba", "ale-py", "gymnasium")}
    return {"dqn": __version__, "python": python_version(), **libraries}
