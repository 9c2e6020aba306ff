"""Statistics over games and seeds, with intervals.

They are those of Agarwal et al. 2021, "Deep Reinforcement Learning at the Edge of the Statistical
Precipice". Here games may differ in their numbers of seeds, and each game still weighs the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dqn import baselines
from dqn.evaluation.student import margin_95
from dqn.reporting.curves import Floats

RESAMPLES = 10_000
_TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, where the seeds allow one."""

    value: float
    low: float | None = None
    high: float | None = None


def mean_of_seeds(scores: Floats) -> Estimate:
    """Of one game, [seeds]. The interval is Student's: a bootstrap of so few is far too narrow."""
    mean, seeds = float(scores.mean()), len(scores)
    if seeds == 1:
        return Estimate(mean)
    margin = margin_95(float(scores.std(ddof=1)), seeds)
    return Estimate(mean, mean - margin, mean + margin)


class Bootstrap:
    """An agent's scores, and resamples of them that redraw the seeds within each game.

    A resample is held as the number of times that it drew each run, so every statistic is a
    weighted one. Row 0 draws each run once: it is the sample itself.
    """

    def __init__(self, scores: Sequence[Floats], rng: np.random.Generator) -> None:
        """`scores` has an array [seeds] for each game."""
        self._scores = scores
        # Redrawing a lone seed changes nothing, which would pass for certainty.
        self._has_intervals = all(len(seeds) > 1 for seeds in scores)
        resamples = RESAMPLES if self._has_intervals else 0
        self._draws = [_draw(len(seeds), resamples, rng) for seeds in scores]

    def median(self) -> Estimate:
        """Of the games' means."""
        return _estimate(np.median(self._game_means(), axis=1))

    def mean(self) -> Estimate:
        return _estimate(self._game_means().mean(axis=1))

    def iqm(self, scores: Floats | None = None) -> Estimate:
        """The mean of the middle half of all runs, by their own `scores` or by others, [runs]."""
        scores = np.concatenate(self._scores) if scores is None else scores
        order = scores.argsort()
        cut = (len(scores) // 4) / len(scores)  # whole runs, as in scipy's `trim_mean`
        reached = self._weights[order].cumsum(axis=0).clip(cut, 1 - cut)
        return _estimate(scores[order] @ np.diff(reached, axis=0, prepend=cut) / (1 - 2 * cut))

    def optimality_gap(self) -> Estimate:
        """How far runs fall short of a score of 1, on average."""
        return _estimate((1 - np.concatenate(self._scores)).clip(min=0) @ self._weights)

    def atari5(self) -> Estimate:
        """The games must be those of `baselines.ATARI5_WEIGHTS`, in its order."""
        return _estimate(baselines.atari5(self._game_means()))

    def profile(self, thresholds: Floats) -> list[Estimate]:
        """The share of runs that score above each threshold."""
        above = np.concatenate(self._scores) > thresholds[:, None]  # [thresholds, runs]
        return [_estimate(shares) for shares in above @ self._weights]

    def improvement_over(self, other: "Bootstrap") -> Estimate:
        """The chance that a run beats one of `other` on a game drawn at random; a tie is half."""
        rows = slice(None) if self._has_intervals and other._has_intervals else slice(1)
        probabilities = []
        for ours, our_draws, theirs, their_draws in zip(
            self._scores, self._draws, other._scores, other._draws, strict=True
        ):
            wins = (1 + np.sign(ours[:, None] - theirs)) / 2  # [our seeds, their seeds]
            probabilities.append(np.vecdot(our_draws[rows] @ wins, their_draws[rows]) / wins.size)
        return _estimate(np.mean(probabilities, axis=0))

    def _game_means(self) -> Floats:
        """[resamples, games]"""
        pairs = zip(self._draws, self._scores, strict=True)
        return np.stack([draws @ seeds / len(seeds) for draws, seeds in pairs], axis=1)

    @cached_property
    def _weights(self) -> Floats:
        """[runs, resamples], and each column sums to 1."""
        games = len(self._draws)
        return np.hstack([draws / (games * draws.shape[1]) for draws in self._draws]).T.copy()


def _draw(seeds: int, resamples: int, rng: np.random.Generator) -> NDArray[np.int16]:
    """[1 + resamples, seeds]"""
    draws = rng.multinomial(seeds, np.full(seeds, 1 / seeds), size=resamples)
    return np.vstack([np.ones(seeds), draws]).astype(np.int16)


def _estimate(values: Floats) -> Estimate:
    """From a statistic of the sample and then of each resample, by the percentile method."""
    if len(values) == 1:
        return Estimate(float(values[0]))
    return Estimate(float(values[0]), *map(float, np.quantile(values[1:], _TAILS)))
