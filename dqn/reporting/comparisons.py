"""Comparing agents by normalised score, always on games that all of them have played."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations

import numpy as np

from dqn import baselines
from dqn.reporting.curves import Floats
from dqn.reporting.estimates import Bootstrap, Estimate
from dqn.reporting.results import Result
from dqn.reporting.scale import Scale, human_scale

METRICS = ("Median", "IQM", "Mean", "Optimality gap")
_CURVE_POINTS = 20
_SEED = 0
_THRESHOLDS = 201
_PROFILE_LIMITS = (-1, 8)  # a few games go to hundreds of times human, and would hide the rest


@dataclass(frozen=True)
class Improvement:
    """The chance that a run of `x` beats a run of `y`. `x` is the likelier winner."""

    x: str
    y: str
    probability: Estimate


@dataclass(frozen=True)
class IqmCurve:
    frames: Floats
    steps: Floats
    hours: Floats
    estimates: list[Estimate]


@dataclass(frozen=True)
class Comparison:
    """Each dictionary is by label."""

    games: list[str]
    aggregates: dict[str, dict[str, Estimate]]  # then by metric
    thresholds: Floats
    profiles: dict[str, list[Estimate]]
    improvements: list[Improvement]
    iqm_curves: dict[str, IqmCurve]


def compare(results: Sequence[Result], scale: Scale) -> list[Comparison]:
    """The comparison on the most games comes first."""
    ours = [_normalizable(result, scale) for result in results if not result.is_published]
    published = [_normalizable(result, scale) for result in results if result.is_published]
    game_sets = _game_sets([games for games in ours if games])
    # A reference that lacks some games takes none away from the comparison of our own groups.
    game_sets += [games.intersection(*published) for games in game_sets]
    game_sets = sorted(filter(None, dict.fromkeys(game_sets)), key=len, reverse=True)
    return [_compare_on(sorted(games), results, scale) for games in game_sets]


def atari5(results: Sequence[Result]) -> dict[str, Estimate]:
    """By label. It is empty unless one of our groups has all five games."""
    games, rng = list(baselines.ATARI5_WEIGHTS), np.random.default_rng(_SEED)
    able = _having(games, results)
    if all(result.is_published for result in able):
        return {}
    return {
        result.label: Bootstrap(_normalized(result, games, human_scale("atari57")), rng).atari5()
        for result in able
    }


def _game_sets(played: list[frozenset[str]]) -> list[frozenset[str]]:
    """What to compare on, given each group's games.

    Taking only what all share would let one trial on Pong shrink a study of 57 games to one. So a
    larger set is compared as well, among fewer groups, if it has at least twice the games.
    """
    shared = accumulate(sorted(played, key=len, reverse=True), lambda a, b: a & b)
    kept: list[frozenset[str]] = []
    for games in sorted(filter(None, dict.fromkeys([*shared, *played])), key=len):
        if not any(fewer < games and len(games) < 2 * len(fewer) for fewer in kept):
            kept.append(games)
    return kept


def _compare_on(games: list[str], results: Sequence[Result], scale: Scale) -> Comparison:
    rng = np.random.default_rng(_SEED)
    aggregates, samples, all_scores = {}, {}, []
    for result in _having(games, results):
        scores = _normalized(result, games, scale)
        sample = Bootstrap(scores, rng)
        aggregates[result.label] = {"Median": sample.median(), "Mean": sample.mean()}
        if result.has_runs:
            aggregates[result.label] |= {
                "IQM": sample.iqm(),
                "Optimality gap": sample.optimality_gap(),
            }
            samples[result.label] = sample
            all_scores += scores

    thresholds = _thresholds(np.concatenate(all_scores))
    profiles = {label: sample.profile(thresholds) for label, sample in samples.items()}
    improvements = []
    for x, y in combinations(samples, 2):
        probability = samples[x].improvement_over(samples[y])
        if probability.value < 0.5:
            x, y, probability = y, x, samples[y].improvement_over(samples[x])
        improvements.append(Improvement(x, y, probability))
    curves = {each.label: _iqm_curve(each, games, scale) for each in _having(games, results)}
    iqm_curves = {label: curve for label, curve in curves.items() if curve}
    return Comparison(games, aggregates, thresholds, profiles, improvements, iqm_curves)


def _thresholds(scores: Floats) -> Floats:
    low, high = np.clip([min(0, scores.min()), max(0, scores.max())], *_PROFILE_LIMITS)
    margin = 0.03 * (high - low) or 0.01
    return np.linspace(low - margin, high + margin, _THRESHOLDS)


def _having(games: Iterable[str], results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.finals.keys() >= set(games)]


def _normalizable(result: Result, scale: Scale) -> frozenset[str]:
    return frozenset(game for game in result.finals if game in scale.ends)


def _normalized(result: Result, games: Iterable[str], scale: Scale) -> list[Floats]:
    return [scale.normalize(game, result.finals[game]) for game in games]


def _iqm_curve(result: Result, games: list[str], scale: Scale) -> IqmCurve | None:
    """Over the stretch that all its finished runs have logged."""
    if not result.seed_curves.keys() >= set(games):
        return None
    curves = [curve for game in games for curve in result.seed_curves[game]]
    latest = max(curves, key=lambda curve: curve.frames[0])
    points = np.unique(np.linspace(0, len(latest.frames) - 1, _CURVE_POINTS).round().astype(int))
    frames, estimates = latest.frames[points], []
    scores = [
        scale.normalize(
            game, np.array([np.interp(frames, c.frames, c.mean) for c in result.seed_curves[game]])
        )
        for game in games
    ]  # each [seeds, points]
    for point in range(len(frames)):
        rng = np.random.default_rng(_SEED)
        estimates.append(Bootstrap([each[:, point] for each in scores], rng).iqm())
    hours = np.mean([np.interp(frames, curve.frames, curve.hours) for curve in curves], axis=0)
    return IqmCurve(frames, frames / latest.frames_per_step, hours, estimates)
