"""The published scores, against figures that can be checked in their sources."""

import statistics

import pytest
from scipy.stats import trim_mean

from dqn import baselines
from dqn.config import games


@pytest.mark.parametrize(("table", "human"), [("atari57", 14.6), ("nature", 9.3)])
def test_random_play_is_zero_and_each_table_has_its_own_human(table, human):
    assert baselines.human_normalized("pong", -20.7, table) == 0
    assert baselines.human_normalized("pong", human, table) == 1
    assert table in baselines.TABLE_NAMES


def test_the_default_table_is_atari57():
    assert baselines.human_normalized("breakout", 59.3) == pytest.approx(2)  # 1.7 + 2 * 28.8


def test_a_game_that_the_table_lacks_has_no_normalised_score():
    assert baselines.human_normalized("CartPole-v1", 500) is None
    assert baselines.human_normalized("phoenix", 5000, "nature") is None
    assert baselines.human_normalized("phoenix", 5000, "atari57") is not None


@pytest.mark.parametrize(("table", "count"), [("atari57", 57), ("nature", 49)])
def test_every_row_is_named_by_its_rom_id(table, count):
    scores = [baselines.human_normalized(game, 0, table) for game in games.playable_games()]
    assert len(scores) - scores.count(None) == count


@pytest.mark.parametrize(("table", "median"), [("nature", 0.935), ("atari57", 0.79)])
def test_the_nature_agent_has_its_known_median(table, median):
    scores = baselines.nature_scores().items()
    normalized = [baselines.human_normalized(game, score, table) for game, score in scores]
    assert statistics.median(normalized) == pytest.approx(median, abs=0.005)


def test_a_dopamine_curve_pairs_frames_with_scores():
    curves = baselines.dopamine_curves("dqn_adam")
    pong = curves["pong"]
    at = pong.frames.index(40_000_000)
    assert (len(curves), pong.mean[at], pong.std[at]) == (60, 18.11, 1.13)


@pytest.mark.parametrize(
    ("agent", "estimate"), [("dqn_rmsprop", 0.62), ("dqn_adam", 0.88), ("rainbow", 1.17)]
)
def test_atari5_of_the_dopamine_agents(agent, estimate):
    curves = baselines.dopamine_curves(agent)
    normalized = [
        baselines.human_normalized(game, curves[game].mean[-1]) for game in baselines.ATARI5_WEIGHTS
    ]
    assert baselines.atari5(normalized) == pytest.approx(estimate, abs=0.005)


def test_atari5_works_in_percent_and_counts_less_than_random_as_random():
    normalized = [0.99, -0.5, 0, 0, 0]
    assert baselines.atari5(normalized) == pytest.approx((100**0.382 - 1) / 100)


@pytest.mark.parametrize(
    ("agent", "game", "million", "mean", "std"),
    [
        ("dqn", "breakout", 6, 49.7, 5.0),
        ("dqn", "pong", 6, -8.8, 2.1),
        ("rainbow", "seaquest", 2, 650, 18),
    ],
)
def test_a_nnabla_curve_pairs_frames_with_scores(agent, game, million, mean, std):
    curve = baselines.nnabla_curves(agent)[game]
    at = curve.frames.index(million * 1_000_000)
    assert (curve.mean[at], curve.std[at]) == pytest.approx((mean, std), rel=0.03)


@pytest.mark.parametrize(("agent", "iqm"), [("der", 0.183), ("drq_eps", 0.280), ("spr", 0.337)])
def test_the_atari_100k_runs_have_their_known_iqm(agent, iqm):
    runs = baselines.atari100k_runs(agent)
    normalized = [baselines.human_normalized(game, each) for game in runs for each in runs[game]]
    assert (len(normalized), trim_mean(normalized, 0.25)) == pytest.approx((2600, iqm), abs=0.001)
