"""Draws the training and evaluation scores of a run."""

import argparse
import csv
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import EngFormatter

from dqn.config.games import title
from dqn.storage.run_dir import EPISODES, EVALUATIONS, SUMMARY
from dqn.training.metrics import RECENT_EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    parser.add_argument("out", type=Path, help="the image to write")
    arguments = parser.parse_args()

    summary = json.loads((arguments.run / SUMMARY).read_text())
    steps, scores = read(arguments.run / EPISODES, "score")
    window = max(RECENT_EPISODES, len(scores) // 2000 * 20)
    recent = [np.mean(scores[max(0, end - window) : end]) for end in range(1, len(scores) + 1)]

    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    if window == RECENT_EPISODES:  # thousands of dots would hide the curve
        axes.plot(steps, scores, ".", color="tab:blue", alpha=0.3, label="training episode")
    axes.plot(steps, recent, color="tab:blue", label=f"mean of the last {window} episodes")
    axes.plot(
        *read(arguments.run / EVALUATIONS, "mean"), "o", color="tab:orange", label="evaluation"
    )
    axes.set_title(f"{title(summary['game'])}, recipe={summary['recipe']}, seed={summary['seed']}")
    axes.set(xlabel="steps", ylabel="score", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(arguments.out, dpi=120)


def read(table: Path, column: str) -> tuple[list[int], list[float]]:
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [int(row["step"]) for row in rows], [float(row[column]) for row in rows]


if __name__ == "__main__":
    main()
