"""Finding run folders, and reading from each what a report needs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import FiniteFloat

from dqn.config.settings import TrainConfig
from dqn.config.validation import parse
from dqn.errors import UserError
from dqn.reporting.curves import Curve, Floats, smooth, window_frames
from dqn.reporting.processes import spread
from dqn.reporting.settings import ScoreKind
from dqn.storage import run_dir
from dqn.storage.finding import runs_below
from dqn.storage.tables import read_columns, read_metrics

_SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class EvalRules:
    """The part of an evaluation's protocol that may change while a run goes on."""

    epsilon: float
    max_episode_frames: int


@dataclass(frozen=True)
class Evaluation:
    step: int
    mean: FiniteFloat
    protocol: EvalRules


@dataclass(frozen=True)
class Summary:
    """What is used of `summary.json`."""

    status: str
    steps: int
    seconds: FiniteFloat
    last_eval: Evaluation | None
    left_open: dict[str, str]
    hardware: dict[str, Any]
    error: str = ""
    episodes: int = 0
    stopped_early: bool = False
    watchers: tuple[str, ...] = ()  # the callbacks that do not affect the result


@dataclass(frozen=True)
class RunRecord:
    path: Path
    config: TrainConfig
    summary: Summary
    eval_rules: EvalRules
    curves: dict[ScoreKind, Curve]  # of the kinds that it has logged
    drawn_curves: dict[ScoreKind, Curve]  # the same with the user's smoothing: never for a score
    unlike_evaluations: int  # earlier ones under other rules, which its curve leaves out
    missing_episodes: int  # that its summary counts and its table lacks

    @property
    def is_finished(self) -> bool:
        return self.summary.status == "finished"

    @property
    def has_whole_curves(self) -> bool:
        return self.is_finished and not self.summary.stopped_early

    @property
    def code_versions(self) -> int:
        return len(list((self.path / run_dir.CODE).glob("[0-9]*")))

    def metric(self, name: str) -> Curve | None:
        if name not in self.metrics:
            return None
        (steps, values), skip = self.metrics[name], frames_per_step(self.config)
        hours = steps / max(1, self.summary.steps) * self.summary.seconds / _SECONDS_PER_HOUR
        return Curve(steps * skip, hours, values, frames_per_step=skip)

    @cached_property
    def metrics(self) -> dict[str, Floats]:
        """Read only if they are asked for."""
        file = self.path / run_dir.METRICS
        try:
            return read_metrics(file.read_bytes(), self.is_finished) if file.exists() else {}
        except (OSError, ValueError) as error:
            raise UserError(
                f"{file} is damaged ({error}). Delete it, or leave out metrics=."
            ) from None

    def final_score(self, kind: ScoreKind) -> float | None:
        """At the end of the whole budget. The best of many evaluations would be biased upwards."""
        if not self.is_finished:
            return None
        if kind == "training":
            return float(self.curves[kind].mean[-1]) if kind in self.curves else None
        last = self.summary.last_eval
        end = self.summary.steps if self.summary.stopped_early else self.config.steps
        return last.mean if last and last.step >= end else None


def frames_per_step(config: TrainConfig) -> float:
    return sum(config.preprocess.skip_range) / 2


def find_runs(roots: Sequence[Path]) -> list[Path]:
    """Each run once, however many roots and links lead to it."""
    if not roots:
        raise UserError("runs=[]: give at least one folder, as in runs=runs.")
    found: dict[Path, Path] = {}
    for root in roots:
        if not root.is_dir():
            problem = "this is a file" if root.exists() else "there is no such folder"
            raise UserError(f"runs={root}: {problem}. Give a run's folder, or one that holds runs.")
        if not (paths := runs_below(root)):
            raise UserError(
                f"runs={root}: there are no runs in this folder. Give the folder that "
                "python -m dqn.train wrote to."
            )
        for path in paths:
            found.setdefault(path.resolve(), path)
    return list(found.values())


def read_runs(
    paths: Sequence[Path], smoothing_frames: int | None = None
) -> tuple[list[RunRecord], dict[Path, str]]:
    """The runs that can be read, and what is wrong with each of the others."""
    read_one = partial(_run_or_fault, smoothing_frames=smoothing_frames)
    read = dict(zip(paths, spread(read_one, paths, len(paths)), strict=True))
    runs = [run for run in read.values() if isinstance(run, RunRecord)]
    return runs, {path: fault for path, fault in read.items() if isinstance(fault, str)}


def _run_or_fault(path: Path, smoothing_frames: int | None) -> RunRecord | str:
    try:
        return _read_run(path, smoothing_frames)
    except UserError as error:
        return " ".join(str(error).replace(f"{path}{os.sep}", "").split())


def _read_run(path: Path, smoothing_frames: int | None) -> RunRecord:
    config, summary = run_dir.read_config(path), _read_summary(path)
    limit = config.eval_time_limit_frames
    rules = (
        summary.last_eval.protocol if summary.last_eval else EvalRules(config.eval.epsilon, limit)
    )
    skip, is_closed = frames_per_step(config), summary.status == "finished"
    curves: dict[ScoreKind, Curve] = {}

    columns = ["step", "seconds", "mean", "epsilon", "max_episode_frames"]
    steps, seconds, means, epsilons, limits = _read_log(
        path / run_dir.EVALUATIONS, columns, is_closed
    )
    alike = np.isclose(epsilons, rules.epsilon) & (limits == rules.max_episode_frames)
    if alike.any():
        hours = seconds[alike] / _SECONDS_PER_HOUR
        curves["evaluation"] = Curve(steps[alike] * skip, hours, means[alike], frames_per_step=skip)

    columns = ["step", "seconds", "score"]
    steps, seconds, scores = _read_log(path / run_dir.EPISODES, columns, is_closed)
    drawn: dict[ScoreKind, Curve] = {}
    if len(steps):
        # The log of a run in progress is ahead of its summary.
        averaged = partial(
            smooth,
            Curve(steps * skip, seconds / _SECONDS_PER_HOUR, scores, frames_per_step=skip),
            end_frames=max(summary.steps, steps[-1]) * skip,
            end_hours=max(summary.seconds, seconds[-1]) / _SECONDS_PER_HOUR,
        )
        curves["training"] = averaged(span_frames=window_frames(config.steps * skip))
        if smoothing_frames is not None:
            drawn["training"] = averaged(span_frames=smoothing_frames)
    return RunRecord(
        path,
        config,
        summary,
        rules,
        curves,
        curves | drawn,
        int((~alike).sum()),
        max(0, summary.episodes - len(steps)),
    )


def _read_summary(path: Path) -> Summary:
    values = run_dir.read_summary(path)
    if not values:
        raise UserError(f"{run_dir.SUMMARY} is missing.")
    try:
        return parse(Summary, values)
    except UserError as error:
        raise UserError(f"{run_dir.SUMMARY} is damaged. {error}") from None


def _read_log(file: Path, columns: Sequence[str], is_closed: bool) -> Floats:
    """[columns, rows], in the order of the first column. A file that is absent has no rows."""
    try:
        return read_columns(file.read_bytes() if file.exists() else b"", columns, is_closed)
    except (OSError, ValueError) as error:
        raise UserError(f"{file.name} is damaged ({str(error).rstrip('.')}).") from None
