"""The runs of `scripts/reproduce cpu`, beside the published curves (docs/results.md)."""

import argparse
import subprocess
import sys
from pathlib import Path

from dqn.config import games
from dqn.errors import UserError
from dqn.storage.run_dir import SUMMARY
from scripts.cpu_table import curves
from scripts.cpu_table.experiments import EXPERIMENTS, FRAMES_PER_STEP, Experiment


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m scripts.cpu_table", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="train in a folder, then collect and draw there")
    run.add_argument("folder", type=Path)
    run.add_argument("settings", nargs="*", help="only=, game= and seed= pick among the runs")
    draw = commands.add_parser("draw", help="draw FOLDER/curves.png and print the verdicts")
    draw.add_argument("folder", type=Path, help="it has the CSV files in curves/")
    draw.add_argument(
        "--add", nargs=2, metavar=("NAME", "RUN"), help="first take a run's curve, finished or not"
    )
    arguments = parser.parse_args()

    folder, status = arguments.folder, 0
    if arguments.command == "run":
        status = train(folder, arguments.settings)
        for experiment in EXPERIMENTS:
            for summary in folder.glob(f"runs/{experiment.name}-*/{SUMMARY}"):
                curves.add(summary.parent, experiment, folder / "curves")
    elif arguments.add:
        name, run = arguments.add
        curves.add(Path(run), _named(name), folder / "curves")
    curves.draw(folder / "curves", folder / "curves.png")
    print(curves.verdicts(folder / "curves"))
    return status


def train(folder: Path, settings: list[str]) -> int:
    """One sweep for each experiment. Returns the worst exit status."""
    sweeps, worst = plan(settings), 0
    folder.mkdir(parents=True, exist_ok=True)
    for arguments in sweeps:
        sweep = subprocess.Popen([sys.executable, "-m", "dqn.train", "-m", *arguments], cwd=folder)
        try:
            status = sweep.wait()
        except KeyboardInterrupt:  # the sweep got it too, and is saving its runs
            status = sweep.wait()
        if not 0 <= status < 128:  # a signal
            return abs(status) | 128
        worst = max(worst, status)
    return worst


def plan(settings: list[str]) -> list[list[str]]:
    """The arguments of each sweep."""
    typed = dict(each.partition("=")[::2] for each in settings)
    only, game, seed = (typed.pop(key, "").split(",") for key in ("only", "game", "seed"))
    wanted_games = [games.identify(name) for name in game if name]
    rest = [f"{key}={value}" for key, value in ({"hydra/launcher": "joblib"} | typed).items()]
    sweeps = []
    for experiment in [_named(name) for name in only if name] or EXPERIMENTS:
        its_games = [each for each in experiment.games if each in (wanted_games or [each])]
        seeds = [str(each) for each in experiment.seeds if str(each) in seed or seed == [""]]
        if its_games and seeds:
            grid = [f"game={','.join(its_games)}", f"seed={','.join(seeds)}"]
            place = f"run_dir=runs/{experiment.name}-${{game}}-seed${{seed}}"
            steps = f"steps={experiment.frames // FRAMES_PER_STEP}"
            sweeps.append([*grid, place, steps, *experiment.settings.split(), *rest])
    if not sweeps:
        raise UserError(f"The table in docs/results.md has no run with {' '.join(settings)}.")
    return sweeps


def _named(name: str) -> Experiment:
    by_name = {experiment.name: experiment for experiment in EXPERIMENTS}
    if name not in by_name:
        raise UserError(f"The table has no runs named {name}. It has {', '.join(by_name)}.")
    return by_name[name]


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UserError as error:
        sys.exit(f"Error: {error}")
