"""The report's statistics, on worked numbers and against values that rliable gave."""

from dataclasses import astuple

import numpy as np
import pytest

from dqn.reporting.curves import Curve, over_seeds, smooth, window_frames
from dqn.reporting.estimates import Bootstrap, Estimate, mean_of_seeds


def sample(*games, seed=0):
    return Bootstrap([np.array(scores, float) for scores in games], np.random.default_rng(seed))


def made_up(step):
    """[games, seeds]: skewed like Atari's scores, with ties, and the same in any numpy."""
    games, seeds = np.ogrid[:11, :5]
    return (np.exp(games / 4 - 1.5) * (0.5 + (games * 3 + seeds * step) % 17 / 10)).round(1)


X, Y = made_up(7), made_up(2)


# From rliable 1.2.0, given X.T and Y.T: `get_interval_estimates` of its `metrics`, with 50,000
# resamples (5,000 for the probability), and `create_performance_profile` with 10,000.
@pytest.mark.parametrize(
    ("statistic", "value", "interval"),
    [
        (Bootstrap.median, 1.06, (0.8, 1.32)),
        (Bootstrap.iqm, 1.0206896552, (0.8862, 1.1793)),
        (Bootstrap.mean, 1.3072727273, (1.1436, 1.4691)),
        (lambda x: x.profile(np.array([0.5]))[0], 0.6909090909, (0.6182, 0.7636)),
        (lambda x: x.profile(np.array([1.0]))[0], 0.4545454545, (0.3818, 0.5273)),
        (lambda x: x.profile(np.array([2.0]))[0], 0.2, (0.1273, 0.2727)),
        (lambda x: x.improvement_over(sample(*Y, seed=1)), 0.48, (0.3764, 0.5855)),
    ],
)
def test_agrees_with_rliable(statistic, value, interval):
    estimate = statistic(sample(*X))
    assert estimate.value == pytest.approx(value, abs=1e-9)
    assert (estimate.low, estimate.high) == pytest.approx(interval, abs=0.008)  # other resamples


def test_worked_aggregates():
    scores = sample([0, 2], [1, 3], [4, 6], [5, 99])  # the games' means are 1, 2, 5 and 52
    assert scores.median().value == 3.5
    assert scores.mean().value == 15
    assert scores.iqm().value == pytest.approx((2 + 3 + 4 + 5) / 4)
    assert [share.value for share in scores.profile(np.array([-1, 4, 99]))] == [1, 3 / 8, 0]


def test_worked_probability_of_improvement():
    # In the first game X wins two pairs of four and ties one; in the second it wins all.
    x, y = sample([1, 3], [9, 9]), sample([1, 2], [0, 0, 0], seed=1)
    assert x.improvement_over(y).value == (2.5 / 4 + 1) / 2
    assert y.improvement_over(x).value == (1.5 / 4 + 0) / 2


def test_a_game_with_more_seeds_weighs_no_more():
    scores = sample([0] * 6, [1] * 2)
    assert scores.mean().value == 0.5
    assert scores.iqm().value == pytest.approx(0.5)
    assert scores.profile(np.array([0.5]))[0].value == pytest.approx(0.5)


def test_seeds_are_redrawn_and_games_are_not():
    assert sample([1, 1], [5, 5]).mean() == Estimate(3, 3, 3)
    assert sample([0, 2], [5, 5]).mean() == Estimate(3, 2.5, 3.5)


def test_one_game_with_one_seed_removes_the_interval():
    lone, paired = sample([0, 2], [5]), sample([0, 2], [4, 6])
    assert lone.mean() == Estimate(3)
    assert paired.improvement_over(lone) == lone.improvement_over(paired) == Estimate(0.5)


def test_a_games_interval_is_students():
    margin = 4.302653 / 3**0.5  # the table's t for two degrees of freedom
    assert astuple(mean_of_seeds(np.array([1.0, 2, 3]))) == pytest.approx(
        (2, 2 - margin, 2 + margin)
    )
    assert mean_of_seeds(np.array([7.0])) == Estimate(7)


def test_a_training_curve_averages_a_window_and_bridges_an_empty_one():
    frames = np.array([10.0, 20, 25, 200])
    curve = smooth(Curve(frames, frames / 100, np.array([1.0, 3, 8, 5])), 200, 2, span_frames=15)
    at = dict(zip(curve.frames, curve.mean, strict=True))
    assert min(at) == 10
    assert [at[10], at[20], at[25], at[100], at[200]] == [1, 2, 5.5, 8, 5]
    assert (window_frames(200e6), window_frames(2e6)) == (1e6, 2e5)


def test_every_point_of_a_mean_curve_has_every_seed():
    early = Curve(np.array([1.0, 3]), np.array([1.0, 3]), np.array([0.0, 4]))
    late = Curve(np.array([2.0, 3]), np.array([4.0, 5]), np.array([4.0, 4]))
    mean = over_seeds([early, late])
    assert (list(mean.frames), list(mean.hours), list(mean.mean)) == ([2, 3], [3, 4], [3, 4])
    assert mean.std == pytest.approx([2**0.5, 0])
