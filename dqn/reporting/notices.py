"""What a reader must know before believing a comparison."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dqn.config.validation import as_override, dotted
from dqn.reporting import words
from dqn.reporting.results import Result
from dqn.reporting.study import Study

_ENOUGH_SEEDS = 5
_MOST_NAMED = 4


@dataclass(frozen=True)
class Notice:
    title: str
    text: str
    details: list[str] = field(default_factory=list)


def notices(study: Study) -> list[Notice]:
    checks = (_left_out, _unlike_groups, _references, _machines, _seeds, _without_baseline)
    return [notice for check in checks for notice in check(study)]


def _left_out(study: Study) -> Iterator[Notice]:
    kind = study.config.scores
    runs = [run for group in study.groups for run in group.runs]
    reasons = Counter(run.summary.status for run in runs if not run.is_finished)
    reasons["damaged"] = len(study.damaged)
    reasons["repeated"] = sum(len(group.repeats) for group in study.groups)
    if reasons.total():
        counts = ", ".join(f"{number} {reason}" for reason, number in reasons.items() if number)
        bias = " Leaving out a seed that diverged flatters its group." * ("failed" in reasons)
        yield Notice("Runs left out", f"Final scores and statistics leave out {counts}.{bias}")
    if unscored := sum(run.is_finished and run.final_score(kind) is None for run in runs):
        advice = " scores=training uses the training episodes instead." * (kind == "evaluation")
        text = f"{words.count(unscored, 'run')} finished with no final {kind} score.{advice}"
        yield Notice("No final score", text)
    if early := [str(run.path) for run in runs if run.summary.stopped_early]:
        text = "Their final scores count. Their curves are drawn alone, and are in no mean or IQM."
        yield Notice("Stopped early by a callback", text, early)
    if cut := [f"{run.path}: {run.missing_episodes:,}" for run in runs if run.missing_episodes]:
        text = (
            "The episodes.csv of these runs lacks this many rows, and so do their training curves."
        )
        yield Notice("Episodes missing", text, cut)
    if edited := [str(run.path) for run in runs if run.code_versions > 1]:
        text = (
            "These runs were continued after their own code had been edited, so each mixes "
            "several versions of it. The folder code/ has them all."
        )
        yield Notice("Code changed during a run", text, edited)
    if changed := [str(run.path) for run in runs if run.unlike_evaluations]:
        text = "The curves of these runs keep only the evaluations under their last protocol."
        yield Notice("Evaluation changed during a run", text, changed)


def _unlike_groups(study: Study) -> Iterator[Notice]:
    ours = [result for result in study.scored if not result.is_published]
    comparisons = _comparable(ours, study.games)
    if budgets := [line for results in comparisons for line in _differences(results, _budget)]:
        yield Notice("Unlike budgets", "These groups trained for different lengths.", budgets)
    if protocols := [line for results in comparisons for line in _differences(results, _protocol)]:
        text = (
            f"These groups' {study.config.scores} scores come from different conditions of play, "
            "so a gap between them is not the agents' alone."
        )
        yield Notice("Unlike protocols", text, protocols)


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
        ours = [result for result in study.results[kind] if not result.is_published]
        ours = [result for result in ours if result.games & reference.games]
        if not ours:
            yield Notice(f"{name} is not shown", f"We have no {kind} scores on any of its games.")
            continue
        remarks = list(_remarks_on(reference, ours, study))
        differences = _differences([reference, *ours], lambda each: _budget(each) | _protocol(each))
        if differences:
            remarks.append("Its budget or protocol is unlike ours:")
        if remarks:
            yield Notice(name, " ".join(remarks), differences)


def _remarks_on(reference: Result, ours: Sequence[Result], study: Study) -> Iterator[str]:
    if reference.kind != study.config.scores:
        yield (
            f"It has {reference.kind} scores, so it appears only among the {reference.kind} "
            f"curves. scores={reference.kind} brings it into the tables."
        )
    our_frames = max(result.frames for result in ours)
    if reference.caveat:
        yield reference.caveat
    if reference.curves and study.config.x == "hours":
        yield "Its wall times are not published, so its curves are drawn only with x=frames."
    elif reference.curves and (first := reference.curves["pong"].frames[0]) > our_frames:
        yield f"Its curves begin at {words.compact(first)} frames, after ours end."
    if missing := set().union(*(result.games for result in ours)) - reference.games:
        yield f"It lacks {words.titles(missing)}."


def _machines(study: Study) -> Iterator[Notice]:
    details = []
    for group in study.groups:
        for key in (
            key for key, it in group.settings.items() if it == "auto" or key == "precision"
        ):
            values = sorted({dotted(run.config)[key] for run in group.runs})
            if len(values) > 1:
                details.append(f"{group.label}: {key} was {' or '.join(map(str, values))}")
    if details:
        text = "These settings were left to the machine. The runs are pooled all the same."
        yield Notice("Machines chose differently", text, details)
    if len({group.settings["precision"] for group in study.groups}) > 1:
        text = "These groups were trained in different precisions, which can affect their scores."
        used = [f"{group.label}: {group.settings['precision']}" for group in study.groups]
        yield Notice("Different precisions", text, used)
    hardware = (run.summary.hardware for group in study.groups for run in group.runs)
    machines = {repr([each.get(key) for key in ("processor", "cores", "gpu")]) for each in hardware}
    if study.config.x == "hours" and len(machines) > 1:
        text = f"The wall times come from {len(machines)} kinds of machine."
        yield Notice("Unlike hardware", text)


def _seeds(study: Study) -> Iterator[Notice]:
    ours = [result for result in study.scored if not result.is_published]
    lone = {
        result.label: [game for game, scores in result.finals.items() if len(scores) == 1]
        for result in ours
    }
    if details := [f"{label}: {words.titles(games)}" for label, games in lone.items() if games]:
        text = "One seed shows no spread. Its score has no interval, nor has any statistic of it."
        yield Notice("Single seeds", text, details)
    seeds = (len(scores) for result in ours for scores in result.finals.values())
    if study.comparisons and any(1 < number < _ENOUGH_SEEDS for number in seeds):
        text = (
            f"Some games have fewer than {_ENOUGH_SEEDS} seeds. With so few, bootstrap intervals "
            "tend to be too narrow."
        )
        yield Notice("Few seeds", text)


def _without_baseline(study: Study) -> Iterator[Notice]:
    missing = [game for game in study.games if game not in study.scale.ends]
    if missing and study.config.human == "range":
        yield Notice("No range", f"All final scores on {words.titles(missing)} are equal, if any.")
    elif missing:
        text = (
            f"The table {study.scale.source} lacks {words.titles(missing)}. Such games get curves "
            "and raw scores only. human=range gives them statistics too."
        )
        yield Notice("No human score", text)
    variants = [
        each.label for each in study.scored if each.protocol.mode or each.protocol.difficulty
    ]
    if variants and study.config.human != "range":
        text = "The human scores are of each game's usual mode and difficulty, unlike these groups."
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
