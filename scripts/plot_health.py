"""Draws the score, loss, Q-value and dormant share of runs, side by side (docs/training.md)."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

import dqn

ROWS = ("train/recent_score", "train/q_value", "train/loss", "train/dormant_share")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the image to write")
    parser.add_argument("runs", nargs="+", metavar="TITLE:RUN", help="a column for each")
    arguments = parser.parse_args()

    figure = Figure(figsize=(0.6 + 2.6 * len(arguments.runs), 7), layout="constrained")
    grid = figure.subplots(len(ROWS), len(arguments.runs), sharex="col", squeeze=False)
    for column, titled in zip(grid.T, arguments.runs, strict=True):
        title, _, path = titled.rpartition(":")
        metrics = dqn.load_run(path).metrics
        for axes, tag in zip(column, ROWS, strict=True):
            axes.plot(metrics[tag]["step"], metrics[tag]["value"], color="#0072b2")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
        column[0].set_title(title, size=10)
        column[-1].set(xlabel="steps", xlim=(0, None), ylim=(0, 1.05))
        column[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
    for axes, tag in zip(grid[:, 0], ROWS, strict=True):
        axes.set_ylabel(tag)
    figure.savefig(arguments.out, dpi=110)


if __name__ == "__main__":
    main()
