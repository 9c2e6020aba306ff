"""Draws the training and evaluation scores of a run."""

import argparse
import csv
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import EngFormatter
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dqn.games import title
from dqn.training.folder import EPISODES, SUMMARY
from dqn.training.metrics import RECENT_EPISODES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    parser.add_argument("out", type=Path, help="the picture to write")
    arguments = parser.parse_args()

    summary = json.loads((arguments.run / SUMMARY).read_text())
    with (arguments.run / EPISODES).open(newline="") as file:
        rows = list(csv.DictReader(file))
    steps, scores = ([float(row[column]) for row in rows] for column in ("step", "score"))
    recent = [np.mean(scores[: end + 1][-RECENT_EPISODES:]) for end in range(len(scores))]
    events = EventAccumulator(str(arguments.run)).Reload()

    figure, axes = plt.subplots(figsize=(7, 3.4), layout="constrained")
    axes.plot(steps, scores, ".", color="tab:blue", alpha=0.3, label="training game")
    axes.plot(steps, recent, color="tab:blue", label=f"mean of the last {RECENT_EPISODES}")
    if "eval/mean_score" in events.Tags()["scalars"]:
        points = [(event.step, event.value) for event in events.Scalars("eval/mean_score")]
        axes.plot(*zip(*points, strict=True), "o", color="tab:orange", label="evaluation")
    axes.set_title(
        f"{title(summary['game'])}, recipe={summary['recipe']}, seed={summary['seed']}: "
        f"{summary['seconds'] / 60:.0f} minutes"
    )
    axes.set(xlabel="steps", ylabel="score", xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    figure.savefig(arguments.out, dpi=120)


if __name__ == "__main__":
    main()
