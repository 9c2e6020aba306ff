"""A study as flat tables, and those as CSV. Normalised scores are fractions: 1 is human."""

import csv
import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from dqn import baselines
from dqn.reporting.comparisons import Comparison
from dqn.reporting.estimates import Estimate, mean_of_seeds
from dqn.reporting.groups import Group
from dqn.reporting.results import ours
from dqn.reporting.runs import RunRecord
from dqn.reporting.settings import ScoreKind
from dqn.reporting.study import Study

Row = dict[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def tabulate(study: Study) -> dict[str, list[Row]]:
    """By the stem of the file's name."""
    tables: dict[str, list[Row]] = {
        "runs": list(_runs(study)),
        "groups": [{"group": group.label, **group.settings} for group in study.groups],
        "final_scores": list(_final_scores(study)),
        "curves": list(_curves(study)),
        **{name: [] for name in ("aggregates", "iqm_curves", "profiles", "improvement")},
    }
    kind, human = study.config.scores, study.config.human
    for comparison in study.comparisons:
        basis = {"scores": kind, "human": human, "games": " ".join(comparison.games)}
        for name, subject, estimate in _estimates(comparison):
            tables[name].append(subject | asdict(estimate) | basis)
    basis = {"scores": kind, "human": "atari57", "games": " ".join(baselines.ATARI5_WEIGHTS)}
    for label, estimate in study.atari5.items():
        tables["aggregates"].append({"group": label, "metric": "atari5"} | asdict(estimate) | basis)
    return tables


def to_csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, fieldnames=rows[0])
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:z.10g}"
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"  # or a spreadsheet would run it
    return value


def _runs(study: Study) -> Iterator[Row]:
    kind = study.config.scores
    for group in study.groups:
        for run in group.runs:
            yield _run(run, group, kind)
        for run, counted in group.repeats:
            note = f"It has the same group, game and seed as {counted.path}."
            yield _run(run, group, kind) | {"status": "repeated", "final": None, "note": note}
    for path, problem in study.damaged.items():
        unknown = dict.fromkeys(["group", "game", "seed", "steps", "hours", "scores", "final"])
        yield {"run": str(path), "status": "damaged", **unknown, "note": problem}


def _run(run: RunRecord, group: Group, kind: ScoreKind) -> Row:
    summary, final = run.summary, run.finals.get(kind)
    if not run.is_finished:
        note = f"It is at step {summary.steps:,} of {run.config.steps:,}. {summary.error}".strip()
    else:
        note = f"It has no final {kind} score." if final is None else ""
    return {
        "run": str(run.path),
        "status": summary.status,
        "group": group.label,
        "game": run.config.game,
        "seed": run.config.seed,
        "steps": summary.steps,
        "hours": summary.seconds / 3600,
        "scores": kind,
        "final": final,
        "note": note,
    }


def _final_scores(study: Study) -> Iterator[Row]:
    for game in study.games:
        for result in (result for result in study.scored if game in result.finals):
            mean = mean_of_seeds(result.finals[game])
            yield {
                "game": game,
                "group": result.label,
                "scores": result.kind,
                "frames": result.frames,
                "seeds": len(result.finals[game]) if result.has_runs else None,
                "mean": mean.value,
                "low": mean.low,
                "high": mean.high,
                "human": study.config.human,
                "normalized": study.scale.normalize(game, mean.value),
            }


def _curves(study: Study) -> Iterator[Row]:
    for kind, results in study.results.items():
        smoothing_frames = study.config.smoothing_frames if kind == "training" else None
        for result in ours(results):
            for game, curve in result.curves.items():
                for point, frames in enumerate(curve.frames):
                    yield {
                        "game": game,
                        "group": result.label,
                        "scores": kind,
                        "frames": frames,
                        "hours": curve.hours[point],
                        "seeds": curve.seeds,
                        "mean": curve.mean[point],
                        "std": None if curve.std is None else curve.std[point],
                        "smoothing_frames": smoothing_frames,
                    }


def _estimates(comparison: Comparison) -> Iterator[tuple[str, Row, Estimate]]:
    """Each with its table, and with the cells that say what it estimates."""
    for label, metrics in comparison.aggregates.items():
        for metric, estimate in metrics.items():
            name = metric.lower().replace(" ", "_")
            yield "aggregates", {"group": label, "metric": name}, estimate
    for label, curve in comparison.iqm_curves.items():
        for frames, steps, estimate in zip(curve.frames, curve.steps, curve.estimates, strict=True):
            yield "iqm_curves", {"group": label, "frames": frames, "steps": steps}, estimate
    for label, shares in comparison.profiles.items():
        for threshold, share in zip(comparison.thresholds, shares, strict=True):
            yield "profiles", {"group": label, "threshold": threshold}, share
    for pair in comparison.improvements:
        yield "improvement", {"x": pair.x, "y": pair.y}, pair.probability
