"""Learning curves: of a run's training episodes, and over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TRAINING_POINTS = 200
WINDOW_FRAMES = 1_000_000  # one of Dopamine's iterations, so that its curves compare with ours
_WINDOW_SHARE = 0.1  # of a run too short for that


@dataclass(frozen=True)
class Curve:
    """Scores along a run, or their mean over seeds. Each array is [points]."""

    frames: Floats
    hours: Floats  # NaN for a published curve
    mean: Floats
    std: Floats | None = None  # over seeds, so one seed has none
    seeds: int = 1
    frames_per_step: float = 4

    @property
    def steps(self) -> Floats:
        return self.frames / self.frames_per_step


def window_frames(budget_frames: float) -> float:
    """How far back a training score looks."""
    return min(WINDOW_FRAMES, _WINDOW_SHARE * budget_frames)


def window_means(ends: Floats, scores: Floats, frames: Floats, span_frames: float) -> Floats:
    """At each of `frames`, the mean score of the episodes that ended in the `span_frames` before.

    Where long episodes leave a window empty, the last episode to have ended stands in.
    """
    stop = np.searchsorted(ends, frames, side="right").clip(min=1)
    start = np.minimum(np.searchsorted(ends, frames - span_frames, side="right"), stop - 1)
    sums = np.concatenate([[0], scores.cumsum()])
    return np.asarray((sums[stop] - sums[start]) / (stop - start))


def smooth(episodes: Curve, end_frames: float, end_hours: float, span_frames: float) -> Curve:
    """The window means at even intervals."""
    frames = np.linspace(0, end_frames, _TRAINING_POINTS + 1)
    frames = frames[frames >= min(episodes.frames[0], end_frames)]
    hours = np.interp(
        frames, np.append(episodes.frames, end_frames), np.append(episodes.hours, end_hours)
    )
    mean = window_means(episodes.frames, episodes.mean, frames, span_frames)
    return replace(episodes, frames=frames, hours=hours, mean=mean)


def over_seeds(curves: Sequence[Curve]) -> Curve:
    """Of runs with one budget. Seeds are matched by frames, and their wall times are averaged."""
    # Starting where the last of them does, every point has every seed in it.
    frames = max((curve.frames for curve in curves), key=lambda frames: frames[0])
    scores = np.array([np.interp(frames, curve.frames, curve.mean) for curve in curves])
    hours = [np.interp(frames, curve.frames, curve.hours) for curve in curves]
    std = scores.std(axis=0, ddof=1) if len(curves) > 1 else None
    return Curve(
        frames,
        np.mean(hours, axis=0),
        scores.mean(axis=0),
        std,
        len(curves),
        curves[0].frames_per_step,
    )
