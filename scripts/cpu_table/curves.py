"""From run folders to small CSV files, and from those to a figure and a table of verdicts."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tabulate import tabulate

from dqn import baselines
from dqn.config.games import title
from dqn.reporting.curves import Floats
from dqn.storage import run_dir
from dqn.storage.tables import read_columns
from scripts.cpu_table.experiments import (
    EXPERIMENTS,
    FRAMES_PER_STEP,
    Experiment,
    published_at_end,
    published_band,
)

_ITERATION_FRAMES = 1_000_000  # Dopamine's, over which it averages a training score
_TRAINING_POINT_FRAMES = 250_000
_COLUMNS = 3


def run_name(experiment: Experiment, game: str, seed: int | str) -> str:
    return f"{experiment.name}-{game}-seed{seed}"


def collect(runs: Path, curves: Path) -> None:
    """Writes the curve of each of the table's runs that has finished."""
    for experiment, game in _panels():
        for seed in range(experiment.seeds):
            run = runs / run_name(experiment, game, seed)
            summary = run_dir.read_summary(run)
            is_finished = summary.get("status") == "finished"
            if is_finished and summary["frames"] >= experiment.frames:
                rows = (f"{frames:.0f},{score:.5g}\n" for frames, score in _curve(run, experiment))
                curves.mkdir(parents=True, exist_ok=True)
                (curves / f"{run.name}.csv").write_text("frames,score\n" + "".join(rows))


def verdicts(curves: Path) -> str:
    rows = []
    for experiment, game in _panels():
        scores = _final_scores(curves, experiment, game)
        low, high = published_band(experiment, game)
        if len(scores) < experiment.seeds:
            verdict = f"open: {len(scores)} of {experiment.seeds} seeds run"
        elif not experiment.is_judged:
            verdict = "for scale only"
        elif low <= baselines.random_and_human(game)[0]:
            verdict = "none: the band reaches random play"
        else:
            mean = np.mean(scores)
            verdict = "**below**" if mean < low else "**above**" if mean > high else "within"
        rows.append(
            {
                "Runs": f"`{experiment.name}`",
                "Game": title(game),
                "Frames": f"{experiment.frames / 1e6:g}M",
                "Each seed": "; ".join(map(_number, scores)),
                "Published": " ± ".join(map(_number, published_at_end(experiment, game))),
                "Band": f"{_number(low)} to {_number(high)}" * experiment.is_judged,
                "Verdict": verdict,
            }
        )
    return tabulate(rows, "keys", "github", disable_numparse=True)


def places(curves: Path) -> str:
    """Where each seed falls among the published runs, for the games that have them all."""
    rows = []
    for experiment, game in _panels():
        runs = np.array(experiment.published_runs(game))
        if len(runs) and (scores := _final_scores(curves, experiment, game)):
            rows.append(
                {
                    "Runs": f"`{experiment.name}`",
                    "Game": title(game),
                    "Published runs": f"{_number(runs.min())} to {_number(runs.max())}",
                    "Each seed is above": "; ".join(f"{np.mean(runs < it):.0%}" for it in scores),
                }
            )
    return tabulate(rows, "keys", "github", disable_numparse=True)


def draw(curves: Path, out: Path) -> None:
    shown = [panel for panel in _panels() if _read(curves, *panel)]
    if not shown:
        return
    columns, rows = min(len(shown), _COLUMNS), math.ceil(len(shown) / _COLUMNS)
    figure = Figure(figsize=(1 + 3.4 * columns, 2.9 * rows), layout="constrained")
    for number, (experiment, game) in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, number)
        _draw_published(axes, experiment, game)
        for index, curve in enumerate(_read(curves, experiment, game)):
            axes.plot(*curve, ".-", color="#0072b2", label=None if index else "a seed of ours")
        axes.axhline(baselines.random_and_human(game)[0], color="grey", ls=":", label="random play")
        axes.set_title(f"{experiment.name}: {title(game)}", size=10)
        axes.set(xlabel="frames", ylabel=f"{experiment.kind} score", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=7)
    figure.savefig(out, dpi=120)


def _draw_published(axes: Axes, experiment: Experiment, game: str) -> None:
    """The mean, and one standard deviation either way."""
    curve = experiment.published(game)
    points = np.array([curve.frames, curve.mean, curve.std])
    frames, mean, std = points[:, points[0] <= experiment.frames]
    axes.errorbar(frames, mean, std, color="#444444", marker=".", label=experiment.source)
    axes.fill_between(frames, mean - std, mean + std, color="#444444", alpha=0.2, linewidth=0)
    if runs := experiment.published_runs(game):
        axes.plot([experiment.frames] * len(runs), runs, "_", color="#444444", alpha=0.3)


def _panels() -> list[tuple[Experiment, str]]:
    return [(experiment, game) for experiment in EXPERIMENTS for game in experiment.games]


def _curve(run: Path, experiment: Experiment) -> Iterator[tuple[float, float]]:
    if experiment.kind == "evaluation":
        steps, means = read_columns((run / run_dir.EVALUATIONS).read_bytes(), ["step", "mean"])
        yield from zip(steps * FRAMES_PER_STEP, means, strict=True)
        return
    steps, scores = read_columns((run / run_dir.EPISODES).read_bytes(), ["step", "score"])
    frames = steps * FRAMES_PER_STEP
    for end in range(_TRAINING_POINT_FRAMES, experiment.frames + 1, _TRAINING_POINT_FRAMES):
        if (within := (frames > end - _ITERATION_FRAMES) & (frames <= end)).any():
            yield end, scores[within].mean()


def _read(curves: Path, experiment: Experiment, game: str) -> list[Floats]:
    """For each seed that has one, frames and scores [2, points]."""
    names = (run_name(experiment, game, seed) for seed in range(experiment.seeds))
    files = (curves / f"{name}.csv" for name in names)
    return [read_columns(each.read_bytes(), ["frames", "score"]) for each in files if each.exists()]


def _final_scores(curves: Path, experiment: Experiment, game: str) -> list[float]:
    return [np.interp(experiment.frames, *curve) for curve in _read(curves, experiment, game)]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"
