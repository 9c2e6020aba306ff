"""Which runs are seeds of one experiment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dqn.config.differences import ignored_keys, is_result_independent
from dqn.config.settings import OWN_CODE_KEYS
from dqn.config.validation import dotted
from dqn.reporting.labels import IGNORED, label_groups
from dqn.reporting.runs import RunRecord

_LEFT_TO_THE_MACHINE = ("auto", "fastest")


@dataclass(frozen=True)
class Group:
    label: str
    settings: dict[str, Any]  # all that its runs share and that bears on a score, by dotted key
    runs: list[RunRecord]  # one for each game and seed
    repeats: list[tuple[RunRecord, RunRecord]]  # a run that is not counted, and the one that is


def group_runs(runs: Sequence[RunRecord]) -> list[Group]:
    settings = [_settings(run) for run in runs]
    # The keywords of a user's own network or loss are in some runs only.
    keys = dict.fromkeys(key for values in settings for key in values)
    settings = [{key: values.get(key) for key in keys} for values in settings]
    auto = [
        {key for key, value in run.summary.left_open.items() if value in _LEFT_TO_THE_MACHINE}
        for run in runs
    ]
    _forget(settings, auto, "auto")
    _forget(settings, [ignored_keys(dotted(run.config)) for run in runs], IGNORED)
    members: dict[str, list[tuple[RunRecord, dict[str, Any]]]] = defaultdict(list)
    for run, values in zip(runs, settings, strict=True):
        members[repr(values)].append((run, values))

    ordered = sorted(members.values(), key=lambda pairs: _order(pairs[0][1]))
    for pairs in ordered:
        used = sorted({run.config.precision for run, _ in pairs})
        pairs[0][1]["precision"] = " and ".join(used)
    labels = label_groups([_as_asked(*pairs[0]) for pairs in ordered])
    return [
        Group(label, pairs[0][1], *_without_repeats([run for run, _ in pairs]))
        for label, pairs in zip(labels, ordered, strict=True)
    ]


def _settings(run: RunRecord) -> dict[str, Any]:
    left_out = ("game", "seed", *OWN_CODE_KEYS)  # those are keys only while null or empty
    watchers = tuple(f"callbacks.{name}." for name in run.summary.watchers)
    learning = {
        key: value
        for key, value in dotted(run.config).items()
        if not (is_result_independent(key) or key in left_out or key.startswith(watchers))
    }
    # These leave the learning as it is, but a score means something else under each.
    scoring = {f"eval.{key}": value for key, value in dotted(run.eval_rules).items()}
    return {"recipe": run.config.recipe, "steps": run.config.steps} | learning | scoring


def _forget(settings: Sequence[dict[str, Any]], keys: Sequence[set[str]], stand_in: str) -> None:
    """Makes each run's `keys` count as no difference, by a stand-in where their values differ.

    Where they all agree the value stays, so a run that was given that very value joins them.
    """
    for key in settings[0]:
        concerned = [values for values, own in zip(settings, keys, strict=True) if key in own]
        if any(values[key] != concerned[0][key] for values in concerned):
            for values in concerned:
                values[key] = stand_in


def _order(settings: dict[str, Any]) -> list[tuple[float, str]]:
    """Numbers by size, so that a sweep reads in order."""
    values = settings.values()
    return [(value, "") if isinstance(value, int | float) else (0, str(value)) for value in values]


def _as_asked(run: RunRecord, settings: dict[str, Any]) -> dict[str, Any]:
    left_open = run.summary.left_open
    asked = {
        k: value if value == IGNORED else left_open.get(k, value) for k, value in settings.items()
    }
    return asked | {"game": run.config.game}


def _without_repeats(
    runs: Sequence[RunRecord],
) -> tuple[list[RunRecord], list[tuple[RunRecord, RunRecord]]]:
    """A copied folder is no second seed. The one that got furthest counts."""

    def progress(run: RunRecord) -> tuple[int, ...]:
        # Between equals, take the one with watchers, since it may have logged more metrics.
        summary = run.summary
        return run.is_finished, "evaluation" in run.finals, summary.steps, len(summary.watchers)

    kept: dict[tuple[str, int], RunRecord] = {}
    repeats = []
    for run in sorted(runs, key=progress, reverse=True):
        first = kept.setdefault((run.config.game, run.config.seed), run)
        if first is not run:
            repeats.append((run, first))
    return [kept[key] for key in sorted(kept)], repeats
