"""All that a report says, worked out before any of it is drawn."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from dqn.config import games
from dqn.reporting import comparisons, results
from dqn.reporting.comparisons import Comparison
from dqn.reporting.estimates import Estimate
from dqn.reporting.groups import Group, group_runs
from dqn.reporting.references import of_reference
from dqn.reporting.results import Result
from dqn.reporting.runs import find_runs, read_runs
from dqn.reporting.settings import ReportConfig, ScoreKind


@dataclass(frozen=True)
class Study:
    config: ReportConfig
    groups: list[Group]
    damaged: dict[Path, str]  # what is wrong with each run that cannot be read
    games: list[str]  # of our runs
    results: dict[ScoreKind, list[Result]]  # our groups, then the references
    comparisons: list[Comparison]
    atari5: dict[str, Estimate]

    @property
    def scored(self) -> list[Result]:
        """The results of the one kind that final scores and statistics are made of."""
        return self.results[self.config.scores]

    @property
    def references(self) -> list[Result]:
        return [result for kind in self.results.values() for result in kind if result.is_published]


def study_runs(config: ReportConfig) -> Study:
    runs, damaged = read_runs(find_runs(config.runs))
    groups = group_runs(runs) if runs else []
    by_kind = {
        kind: [results.of_group(group, kind) for group in groups] for kind in get_args(ScoreKind)
    }
    on_atari = (result for result in by_kind["training"] if any(map(games.is_atari, result.games)))
    our_frames = max((result.frames for result in on_atari), default=0)
    for name in dict.fromkeys(config.reference):
        reference = of_reference(name, our_frames)
        by_kind[reference.kind].append(reference)
    return Study(
        config,
        groups,
        damaged,
        games=sorted({run.config.game for run in runs}, key=str.lower),
        results=by_kind,
        comparisons=comparisons.compare(by_kind[config.scores], config.human),
        atari5=comparisons.atari5(by_kind[config.scores]),
    )
