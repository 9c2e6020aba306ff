"""What puts the scores of different games on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dqn import baselines
from dqn.reporting.results import Result


@dataclass(frozen=True)
class Scale:
    title: str  # of a score on it
    source: str
    meaning: str
    ends: dict[str, tuple[float, float]]  # by game, the scores that become 0 and 1

    def normalize(self, game: str, scores: Any) -> Any:
        """Of a number or an array; None if the scale lacks the game."""
        if game not in self.ends:
            return None
        low, high = self.ends[game]
        return (scores - low) / (high - low)


def human_scale(table: baselines.Table) -> Scale:
    ends = {game: baselines.random_and_human(game, table) for game in baselines.games_in(table)}
    meaning = "0% is random play and 100% is human."
    return Scale("Human-normalised", baselines.TABLE_NAMES[table], meaning, ends)


def range_scale(results: Sequence[Result]) -> Scale:
    """It lacks a game on which all runs end alike."""
    ends = {}
    for game in {game for result in results for game in result.finals}:
        scores = np.concatenate([each.finals[game] for each in results if game in each.finals])
        if scores.min() < scores.max():
            ends[game] = (float(scores.min()), float(scores.max()))
    meaning = "In each game, 0% is the lowest final score in this report and 100% the highest."
    return Scale("Range-normalised", "the range of the final scores", meaning, ends)
