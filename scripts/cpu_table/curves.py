"""From run folders to small CSV files, and from those to a figure and a table of verdicts."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter
from tabulate import tabulate

import dqn
from dqn import baselines
from dqn.config.games import title
from dqn.errors import UserError
from dqn.reporting.curves import WINDOW_FRAMES, Floats, window_means
from dqn.storage.tables import read_columns
from scripts.cpu_table.experiments import EXPERIMENTS, FRAMES_PER_STEP, Experiment

ROWS = [(experiment, game) for experiment in EXPERIMENTS for game in experiment.games]
_TRAINING_POINT_FRAMES = 250_000
_COLUMNS = 4


def add(path: Path, experiment: Experiment, curves: Path) -> None:
    """Writes a run's curve as far as it has got."""
    run = dqn.load_run(path)
    game, seed, recipe = run.config.game, run.config.seed, f"recipe={run.config.recipe}"
    is_its_run = game in experiment.games and recipe in experiment.settings.split()
    if not is_its_run or seed not in experiment.seeds:
        raise UserError(f"{experiment.name} has no run with game={game} seed={seed} {recipe}.")
    if experiment.kind == "evaluation":
        frames, scores = run.evaluations["step"] * FRAMES_PER_STEP, run.evaluations["mean"]
    else:
        ends, scores = run.episodes["step"] * FRAMES_PER_STEP, run.episodes["score"]
        frames = np.arange(0, run.summary["frames"] + 1, _TRAINING_POINT_FRAMES)
        frames = frames[frames >= min(ends, default=math.inf)]
        scores = window_means(ends, scores, frames, WINDOW_FRAMES)
    if len(frames):
        rows = "".join(f"{at},{score:.5g}\n" for at, score in zip(frames, scores, strict=True))
        curves.mkdir(parents=True, exist_ok=True)
        (curves / f"{experiment.name}-{game}-seed{seed}.csv").write_text(f"frames,score\n{rows}")


def verdicts(curves: Path) -> str:
    rows = [_row(experiment, game, _read(curves, experiment, game)) for experiment, game in ROWS]
    return tabulate(rows, "keys", "github", disable_numparse=True)


def _row(experiment: Experiment, game: str, seeds: list[Floats]) -> dict[str, str]:
    scores = [
        np.interp(experiment.frames, *curve) for curve in seeds
    ]  # or the last, if it is short
    reached = min((frames[-1] for frames, _ in seeds), default=0)
    (mean, std), (low, high) = experiment.published_at_end(game), experiment.band(game)
    if not seeds:
        verdict = "not run"
    elif len(seeds) < len(experiment.seeds):
        verdict = f"none yet: {len(seeds)} of {len(experiment.seeds)} seeds run"
    elif reached < experiment.frames and min(scores) < experiment.goal:
        verdict = "none yet: unfinished"
    elif not experiment.is_judged:
        verdict = "for scale only"
    elif low <= baselines.random_and_human(game)[0]:
        verdict = "none: the band reaches random play"
    else:
        ours = np.mean(scores)
        verdict = "**below**" if ours < low else "**above**" if ours > high else "within"
    so_far = f"{reached / 1e6:.3g}M of " if 0 < reached < experiment.frames else ""
    runs = np.array(experiment.published_runs.get(game, []))
    return {
        "Runs": f"`{experiment.name}`",
        "Game": title(game),
        "Frames": f"{so_far}{experiment.frames / 1e6:g}M",
        "Each seed": "; ".join(map(_number, scores)) + " (one seed)" * (len(scores) == 1),
        "Published": _number(mean) + (f" ± {_number(std)}" if std else ""),
        "Band": f"{_number(low)} to {_number(high)}" * experiment.is_judged,
        "Verdict": verdict,
        "Percentiles": "; ".join(f"{100 * np.mean(runs < it):.0f}" for it in scores if len(runs)),
    }


def draw(curves: Path, out: Path) -> None:
    shown = [row for row in ROWS if _read(curves, *row)]
    if not shown:
        return
    columns, rows = min(len(shown), _COLUMNS), math.ceil(len(shown) / _COLUMNS)
    figure = Figure(figsize=(1 + 3 * columns, 2.7 * rows), layout="constrained")
    for number, (experiment, game) in enumerate(shown, start=1):
        axes, curve = figure.add_subplot(rows, columns, number), experiment.published[game]
        frames = np.unique(np.minimum(curve.frames, experiment.frames))
        mean, std = (np.interp(frames, curve.frames, each) for each in (curve.mean, curve.std))
        axes.errorbar(frames, mean, std, color="#444444", marker=".", label="published")
        axes.fill_between(frames, mean - std, mean + std, color="#444444", alpha=0.2, linewidth=0)
        runs = experiment.published_runs.get(game, [])
        axes.plot([experiment.frames] * len(runs), runs, "_", color="#444444", alpha=0.3)
        for index, ours in enumerate(_read(curves, experiment, game)):
            axes.plot(*ours, ".-", color="#0072b2", label=None if index else "one of our seeds")
        axes.axhline(baselines.random_and_human(game)[0], color="grey", ls=":", label="random play")
        axes.set_title(f"{experiment.name} on {title(game)}\n(beside {experiment.source})", size=9)
        axes.set(xlabel="frames", ylabel=f"{experiment.kind} score", xlim=(0, None))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(out, dpi=120)


def _read(curves: Path, experiment: Experiment, game: str) -> list[Floats]:
    """For each seed that has one, frames and scores [2, points]."""
    files = sorted(curves.glob(f"{experiment.name}-{game}-seed*.csv"))
    return [read_columns(file, ["frames", "score"]) for file in files]


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}"
