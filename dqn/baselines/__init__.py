"""Published scores to measure ours against. CREDITS.md, beside this file, gives their sources."""

import csv
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The two tables disagree on how well people play, so a figure always names the one it used.
Table = Literal["atari57", "nature"]
TABLE_NAMES: dict[str, str] = {
    "atari57": "Atari-57 (Wang et al. 2016)",
    "nature": "Nature (Mnih et al. 2015)",
}

# A regression without an intercept: the weights are not meant to sum to 1.
ATARI5_WEIGHTS = {
    "battle_zone": 0.3820,
    "double_dunk": 0.0679,
    "name_this_game": 0.3108,
    "phoenix": 0.1241,
    "qbert": 0.0805,
}


@dataclass(frozen=True)
class PublishedCurve:
    """The mean over seeds, and their sample standard deviation."""

    frames: list[int]
    mean: list[float]
    std: list[float]


def random_and_human(game: str, table: Table = "atari57") -> tuple[float, float]:
    row = _by_game(table)[game]
    return float(row["random"]), float(row["human"])


def human_normalized(game: str, score: float, table: Table = "atari57") -> float | None:
    """0 for random play and 1 for human; None if the table lacks the game, which is a ROM id."""
    if game not in _by_game(table):
        return None
    random, human = random_and_human(game, table)
    return (score - random) / (human - random)


def games_in(table: Table) -> list[str]:
    return list(_by_game(table))


def atari5(normalized: ArrayLike) -> NDArray[np.float64]:
    """Estimates the median over all 57 games from five, each normalised by the Atari-57 table.

    [..., 5], in the order of `ATARI5_WEIGHTS`, to [...].
    """
    percent = 100 * np.maximum(normalized, 0)  # the unit that the regression was fitted in
    exponent = np.log10(1 + percent) @ list(ATARI5_WEIGHTS.values())
    return np.asarray((10**exponent - 1) / 100)


def nature_scores() -> dict[str, float]:
    """The evaluation scores of the paper's DQN, by game."""
    return {game: float(row["dqn"]) for game, row in _by_game("nature").items()}


def dopamine_curves(agent: str) -> dict[str, PublishedCurve]:
    """By game: training scores, each of the million frames that end at `frames`, over 5 seeds."""
    return _curves("dopamine", agent)


def nnabla_curves(agent: str) -> dict[str, PublishedCurve]:
    """By game: evaluation scores over 3 seeds."""
    return _curves("nnabla", agent)


def atari100k_runs(agent: str) -> dict[str, list[float]]:
    """By game: the final evaluation score of each of 100 runs."""
    rows = (row for row in _read("atari100k") if row["agent"] == agent)
    return {row["game"]: [float(row[run]) for run in row if run.isdigit()] for row in rows}


def _curves(source: str, agent: str) -> dict[str, PublishedCurve]:
    rows = _read(source)
    millions = [column for column in rows[0] if column.isdigit()]
    frames = [int(million) * 1_000_000 for million in millions]
    values = {
        (row["game"], row["statistic"]): [float(row[million]) for million in millions]
        for row in rows
        if row["agent"] == agent
    }
    return {
        game: PublishedCurve(frames, values[game, "mean"], values[game, "std"])
        for game, _ in values
    }


@cache
def _by_game(table: Table) -> dict[str, dict[str, str]]:
    return {row["game"]: row for row in _read(table)}


def _read(name: str) -> list[dict[str, str]]:
    text = (files(__name__) / f"{name}.csv").read_text(encoding="utf-8")
    return list(csv.DictReader(text.splitlines()))
