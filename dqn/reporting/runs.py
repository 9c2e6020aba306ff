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
    finals: dict[ScoreKind, float]  # only a finished run has any
    curves: dict[ScoreKind, Curve]  # of the kinds that it has logged
    drawn_curves: dict[ScoreKind, Curve]  # the same with the user's smoothing: never for a score
    dropped_evaluations: int  # earlier ones under other rules, which its curve leaves out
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
        return read_metrics(self.path, self.is_finished)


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
    runs, faults = [], {}
    for path in paths:
        try:
            runs.append(_read_run(path, smoothing_frames))
        except UserError as error:
            faults[path] = " ".join(str(error).replace(f"{path}{os.sep}", "").split())
    return runs, faults


def _read_run(path: Path, smoothing_frames: int | None) -> RunRecord:
    config, stored = run_dir.read_config(path), run_dir.read_summary(path)
    try:
        summary = parse(Summary, stored)
    except UserError as error:
        problem = f"damaged. {error}" if stored else "missing."
        raise UserError(f"{run_dir.SUMMARY} is {problem}") from None
    rules = EvalRules(config.eval.epsilon, config.eval_time_limit_frames)
    rules = summary.last_eval.protocol if summary.last_eval else rules
    skip, is_finished = frames_per_step(config), summary.status == "finished"
    curves: dict[ScoreKind, Curve] = {}
    smoothed: dict[ScoreKind, Curve] = {}
    finals: dict[ScoreKind, float] = {}

    columns = ["step", "seconds", "mean", "epsilon", "max_episode_frames"]
    table = read_columns(path / run_dir.EVALUATIONS, columns, is_finished)
    steps, seconds, means, epsilons, limits = table
    same = np.isclose(epsilons, rules.epsilon) & (limits == rules.max_episode_frames)
    if same.any():
        hours = seconds[same] / _SECONDS_PER_HOUR
        curves["evaluation"] = Curve(steps[same] * skip, hours, means[same], frames_per_step=skip)
    # Someone may have raised the budget in config.yaml since it finished.
    is_at_end = is_finished and (summary.stopped_early or summary.steps >= config.steps)
    if is_at_end and (score := run_dir.final_score(stored)) is not None:
        finals["evaluation"] = score

    columns = ["step", "seconds", "score"]
    steps, seconds, scores = read_columns(path / run_dir.EPISODES, columns, is_finished)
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
            smoothed["training"] = averaged(span_frames=smoothing_frames)
        if is_finished:
            finals["training"] = float(curves["training"].mean[-1])
    dropped, missing = int((~same).sum()), max(0, summary.episodes - len(steps))
    return RunRecord(
        path, config, summary, rules, finals, curves, curves | smoothed, dropped, missing
    )
