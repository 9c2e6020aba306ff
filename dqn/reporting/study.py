"""All that a report says, worked out before any of it is drawn."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from dqn.config import games
from dqn.errors import UserError
from dqn.reporting import comparisons, results
from dqn.reporting.comparisons import Comparison
from dqn.reporting.estimates import Estimate
from dqn.reporting.groups import Group, group_runs
from dqn.reporting.references import of_reference
from dqn.reporting.results import Result
from dqn.reporting.runs import RunRecord, find_runs, read_runs
from dqn.reporting.scale import Scale, human_scale, range_scale
from dqn.reporting.settings import ReportConfig, ScoreKind
from dqn.storage.finding import unreadable_below


@dataclass(frozen=True)
class Study:
    config: ReportConfig
    groups: list[Group]
    damaged: dict[Path, str]  # what is wrong with each run that cannot be read
    games: list[str]  # of our runs
    results: dict[ScoreKind, list[Result]]  # our groups, then the references
    comparisons: list[Comparison]
    atari5: dict[str, Estimate]
    scale: Scale
    metrics: dict[str, list[Result]]  # by name

    @property
    def runs(self) -> list[RunRecord]:
        return [run for group in self.groups for run in group.runs]

    @property
    def scored(self) -> list[Result]:
        """The results of the one kind that final scores and statistics are made of."""
        return self.results[self.config.scores]

    @property
    def references(self) -> list[Result]:
        return [result for kind in self.results.values() for result in kind if result.is_published]


def study_runs(config: ReportConfig) -> Study:
    runs, damaged = read_runs(find_runs(config.runs), config.smoothing_frames)
    for root in config.runs:
        damaged |= unreadable_below(root)
    groups = _relabelled(group_runs(runs) if runs else [], config.labels)
    counted = (run for group in groups for run in group.runs)
    known = sorted({name for run in counted for name in run.metrics}) if config.metrics else []
    for name in set(config.metrics) - set(known):
        raise UserError(
            f"metrics={name}: no run has logged this. They have {', '.join(known) or 'none'}."
        )
    by_kind = {
        kind: [results.of_group(group, kind) for group in groups] for kind in get_args(ScoreKind)
    }
    on_atari = (result for result in by_kind["training"] if any(map(games.is_atari, result.games)))
    our_frames = max((result.frames for result in on_atari), default=0)
    for name in dict.fromkeys(config.reference):
        reference = of_reference(name, our_frames)
        by_kind[reference.kind].append(reference)
    metrics = {
        name: [results.of_group(group, "training", name) for group in groups]
        for name in config.metrics
    }
    scored = by_kind[config.scores]
    scale = range_scale(scored) if config.human == "range" else human_scale(config.human)
    return Study(
        config,
        groups,
        damaged,
        games=sorted({run.config.game for run in runs}, key=str.lower),
        results=by_kind,
        comparisons=comparisons.compare(scored, scale),
        atari5=comparisons.atari5(scored),
        scale=scale,
        metrics=metrics,
    )


def _relabelled(groups: list[Group], labels: list[str]) -> list[Group]:
    if not labels:
        return groups
    if len(set(labels)) != len(groups) or len(labels) != len(groups):
        lines = "".join(f"\n  {group.label}" for group in groups)
        raise UserError(
            f"labels={labels}: give a different label to each group, in this order:{lines}"
        )
    for group, label in zip(groups, labels, strict=True):
        print(f"{label} is {group.label}")
    return [replace(group, label=label) for group, label in zip(groups, labels, strict=True)]
