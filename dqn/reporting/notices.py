"""What a reader must know before believing a comparison."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dqn.config.validation import as_override, dotted
from dqn.reporting import words
from dqn.reporting.results import Result, ours
from dqn.reporting.study import Study

_ENOUGH_SEEDS = 5
_MOST_NAMED = 4


@dataclass(frozen=True)
class Notice:
    title: str
    text: str
    details: list[str] = field(default_factory=list)


def notices(study: Study) -> list[Notice]:
    checks = (_left_out, _different_conditions, _references, _machines, _seeds, _without_baseline)
    return [notice for check in checks for notice in check(study)]


def _left_out(study: Study) -> Iterator[Notice]:
    kind, runs = study.config.scores, study.runs
    reasons = Counter(run.summary.status for run in runs if not run.is_finished)
    reasons["damaged"] = len(study.damaged)
    reasons["repeated"] = sum(len(group.repeats) for group in study.groups)
    if reasons.total():
        counts = ", ".join(f"{number} {reason}" for reason, number in reasons.items() if number)
        bias = " A group looks better than it is without a seed that diverged."
        text = f"Final scores and statistics leave out some runs: {counts}."
        yield Notice("Runs left out", text + bias * ("failed" in reasons))
    if unscored := sum(run.is_finished and kind not in run.finals for run in runs):
        advice = " Give scores=training to use the training episodes." * (kind == "evaluation")
        text = f"{words.count(unscored, 'run')} finished with no final {kind} score.{advice}"
        yield Notice("No final score", text)
    if early := [str(run.path) for run in runs if run.summary.stopped_early]:
        text = "These runs have final scores, but their curves are left out of the mean curves."
        yield Notice("Stopped early by a callback", text, early)
    if cut := [f"{run.path}: {run.missing_episodes:,}" for run in runs if run.missing_episodes]:
        text = (
            "These runs lack this many rows of episodes.csv, which affects their training scores."
        )
        yield Notice("Episodes missing", text, cut)
    if edited := [str(run.path) for run in runs if run.code_versions > 1]:
        text = "Your code was edited before these runs were continued. code/ has each version."
        yield Notice("Code changed during a run", text, edited)
    if changed := [str(run.path) for run in runs if run.dropped_evaluations]:
        text = "The curves of these runs show only the evaluations made with the latest settings."
        yield Notice("Evaluation changed during a run", text, changed)


def _different_conditions(study: Study) -> Iterator[Notice]:
    comparisons = _comparable(ours(study.scored), study.games)
    if budgets := [line for results in comparisons for line in _differences(results, _budget)]:
        yield Notice("Different budgets", "These groups trained for different lengths.", budgets)
    if protocols := [line for results in comparisons for line in _differences(results, _protocol)]:
        text = "These groups were scored under different conditions, which may explain their gap."
        yield Notice("Different protocols", text, protocols)


def _comparable(results: Sequence[Result], games: Iterable[str]) -> list[list[Result]]:
    """The largest sets that meet on a game. Groups that share none are never side by side."""
    meetings = dict.fromkeys(
        frozenset(result.label for result in results if game in result.games) for game in games
    )
    largest = (labels for labels in meetings if not any(labels < more for more in meetings))
    return [[result for result in results if result.label in labels] for labels in largest]


def _references(study: Study) -> Iterator[Notice]:
    for reference in study.references:
        name, kind = reference.label, reference.kind
        beside = [result for result in ours(study.results[kind]) if result.games & reference.games]
        if not beside:
            yield Notice(f"{name} is not shown", f"No run has {kind} scores on any of its games.")
            continue
        remarks = list(_remarks_on(reference, beside, study))
        differences = _differences([reference, *beside], lambda it: _budget(it) | _protocol(it))
        if differences:
            remarks.append("Its budget or protocol differs from ours:")
        if remarks:
            yield Notice(name, " ".join(remarks), differences)


def _remarks_on(reference: Result, beside: Sequence[Result], study: Study) -> Iterator[str]:
    if reference.kind != study.config.scores:
        yield (
            f"It has {reference.kind} scores, so it appears only among the {reference.kind} "
            f"curves. Give scores={reference.kind} to have it in the tables too."
        )
    our_frames = max(result.frames for result in beside)
    if reference.caveat:
        yield reference.caveat
    if reference.curves and study.config.x == "hours":
        yield "Its wall times are not published, so its curves are drawn only with x=frames."
    elif reference.curves and (first := reference.curves["pong"].frames[0]) > our_frames:
        yield f"Its curves begin at {words.compact(first)} frames, after ours end."
    if missing := set().union(*(result.games for result in beside)) - reference.games:
        yield f"It has no scores on {words.titles(missing)}."


def _machines(study: Study) -> Iterator[Notice]:
    details = []
    for group in study.groups:
        for key in [
            "precision",
            *(key for key, value in group.settings.items() if value == "auto"),
        ]:
            values = sorted({dotted(run.config)[key] for run in group.runs})
            if len(values) > 1:
                details.append(f"{group.label}: {key} was {' or '.join(map(str, values))}")
    if details:
        text = "Each machine chose these settings for itself. The runs still count as one group."
        yield Notice("Machines chose differently", text, details)
    if len({group.settings["precision"] for group in study.groups}) > 1:
        text = "These groups were trained in different precisions, which can affect their scores."
        used = [f"{group.label}: {group.settings['precision']}" for group in study.groups]
        yield Notice("Different precisions", text, used)
    hardware = (run.summary.hardware for run in study.runs)
    machines = {repr([each.get(key) for key in ("processor", "cores", "gpu")]) for each in hardware}
    if study.config.x == "hours" and len(machines) > 1:
        text = f"The wall times come from {len(machines)} kinds of machine."
        yield Notice("Different hardware", text)


def _seeds(study: Study) -> Iterator[Notice]:
    lone = {
        result.label: [game for game, scores in result.finals.items() if len(scores) == 1]
        for result in ours(study.scored)
    }
    if details := [f"{label}: {words.titles(games)}" for label, games in lone.items() if games]:
        text = "These games have one seed, so no statistic that includes them has an interval."
        yield Notice("Single seeds", text, details)
    seeds = (len(scores) for result in ours(study.scored) for scores in result.finals.values())
    if study.comparisons and any(1 < number < _ENOUGH_SEEDS for number in seeds):
        text = (
            f"Some games have fewer than {_ENOUGH_SEEDS} seeds. With so few, bootstrap intervals "
            "tend to be too narrow."
        )
        yield Notice("Few seeds", text)


def _without_baseline(study: Study) -> Iterator[Notice]:
    missing = [game for game in study.games if game not in study.scale.ends]
    if missing and study.config.human == "range":
        yield Notice("No range", f"No two final scores differ on {words.titles(missing)}.")
    elif missing:
        text = (
            f"The table {study.scale.source} lacks {words.titles(missing)}. These games get curves "
            "and raw scores only. Give human=range to get statistics for them too."
        )
        yield Notice("No human score", text)
    variants = [
        each.label for each in study.scored if each.protocol.mode or each.protocol.difficulty
    ]
    if variants and study.config.human != "range":
        text = "These groups played another mode or difficulty than the humans who set the scores."
        yield Notice("Game variants", text, variants)


def _budget(result: Result) -> dict[str, Any]:
    return {"frames": f"{result.frames:,.0f}"}


def _protocol(result: Result) -> dict[str, Any]:
    return asdict(result.protocol)


def _differences(
    results: Sequence[Result], describe: Callable[[Result], dict[str, Any]]
) -> list[str]:
    """A line for each distinct description, with only the values that differ; none if all agree."""
    conditions = [describe(result) for result in results]
    labels = defaultdict(list)
    for result, values in zip(results, conditions, strict=True):
        keys = [key for key in values if any(other[key] != values[key] for other in conditions)]
        labels[" ".join(as_override(key, values[key]) for key in keys)].append(result.label)
    return [f"{_name(names)}: {values}" for values, names in labels.items() if values]


def _name(labels: Sequence[str]) -> str:
    return ", ".join(labels) if len(labels) <= _MOST_NAMED else words.count(len(labels), "agent")
