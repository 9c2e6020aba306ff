"""Comparing agents by normalised score, always on games that all of them have played."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations

import numpy as np

from dqn import baselines
from dqn.reporting.curves import Floats
from dqn.reporting.estimates import Bootstrap, Estimate
from dqn.reporting.results import Result, ours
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
    played = [_normalizable(result, scale) for result in ours(results)]
    published = [_normalizable(result, scale) for result in results if result.is_published]
    game_sets = _game_sets([games for games in played if games])
    # A reference that lacks some games takes none away from the comparison of our own groups.
    game_sets += [games.intersection(*published) for games in game_sets]
    game_sets = sorted(filter(None, dict.fromkeys(game_sets)), key=len, reverse=True)
    return [_compare_on(sorted(games), results, scale) for games in game_sets]


def atari5(results: Sequence[Result]) -> dict[str, Estimate]:
    """By label. It is empty unless one of our groups has all five games."""
    games, rng = list(baselines.ATARI5_WEIGHTS), np.random.default_rng(_SEED)
    able = _having(games, results)
    if not ours(able):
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
    aggregates, samples, iqm_curves, all_scores = {}, {}, {}, []
    for result in _having(games, results):
        label, scores = result.label, _normalized(result, games, scale)
        sample = Bootstrap(scores, rng)
        aggregates[label] = {"Median": sample.median(), "Mean": sample.mean()}
        if result.has_runs:
            aggregates[label] |= {"IQM": sample.iqm(), "Optimality gap": sample.optimality_gap()}
            samples[label] = sample
            all_scores += scores
        if result.seed_curves.keys() >= set(games):
            iqm_curves[label] = _iqm_curve(result, games, scale)

    thresholds = _thresholds(np.concatenate(all_scores))
    profiles = {label: sample.profile(thresholds) for label, sample in samples.items()}
    improvements = []
    for x, y in combinations(samples, 2):
        probability = samples[x].improvement_over(samples[y])
        if probability.value < 0.5:
            x, y, probability = y, x, samples[y].improvement_over(samples[x])
        improvements.append(Improvement(x, y, probability))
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


def _iqm_curve(result: Result, games: list[str], scale: Scale) -> IqmCurve:
    """Over the stretch that all its finished runs have logged."""
    runs = [(game, curve) for game in games for curve in result.seed_curves[game]]
    latest = max((curve for _, curve in runs), key=lambda curve: curve.frames[0])
    points = np.unique(np.linspace(0, len(latest.frames) - 1, _CURVE_POINTS).round().astype(int))
    frames = latest.frames[points]
    scores = [scale.normalize(game, np.interp(frames, it.frames, it.mean)) for game, it in runs]
    hours = np.mean([np.interp(frames, curve.frames, curve.hours) for _, curve in runs], axis=0)
    # The same resamples of the seeds are used at every point.
    seeds = [np.zeros(len(result.seed_curves[game])) for game in games]
    sample = Bootstrap(seeds, np.random.default_rng(_SEED))
    estimates = [sample.iqm(at_point) for at_point in np.transpose(scores)]
    return IqmCurve(frames, frames / latest.frames_per_step, hours, estimates)
