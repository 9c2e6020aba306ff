"""Times this project, beside its peers where they do the same job (docs/speed.md)."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

from dqn.errors import UserError
from dqn.storage.finding import find_policy
from dqn.system import devices
from scripts.speed import (
    callbacks,
    evaluation,
    games,
    gpu,
    pqn,
    presets,
    recipes,
    replay,
    report,
    resume,
    stages,
    startup,
    sweep,
    training,
    tricks,
)

PARTS = {
    "training": training,
    "gpu": gpu,
    "games": games,
    "pqn": pqn,
    "callbacks": callbacks,
    "stages": stages,
    "tricks": tricks,
    "startup": startup,
    "presets": presets,
    "evaluation": evaluation,
    "recipes": recipes,
    "replay": replay,
    "sweep": sweep,
    "report": report,
    "resume": resume,
}
USUAL_PARTS = ["training", "presets", "evaluation"]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description=__doc__,
        epilog="\n".join(f"{name}: {part.__doc__.splitlines()[0]}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help=f"by default, {' '.join(USUAL_PARTS)}")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    parser.add_argument("--seconds", type=float, default=10, help="timed in each trial")
    parser.add_argument("--rounds", type=int, default=3, help="trials of each contender")
    parser.add_argument(
        "--trained",
        type=Path,
        action="append",
        default=[],
        metavar="POLICY",
        help="for games, stages and replay: also use this Nature network; may be repeated",
    )
    arguments = parser.parse_args()
    if arguments.seconds <= 0 or arguments.rounds < 1:
        parser.error("--seconds and --rounds must be above zero")
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")

    trained = [find_policy(path, "--trained") for path in arguments.trained]
    device = devices.pick_device(arguments.device)
    print(", ".join(f"{key}: {value}" for key, value in devices.describe(device).items()))
    print(", ".join(f"{name} {version(name)}" for name in ("torch", "ale-py", "stable-baselines3")))
    for name in arguments.parts or USUAL_PARTS:
        print(f"\n== {PARTS[name].__doc__.splitlines()[0]}", flush=True)
        own = {"trained": trained} if name in ("games", "stages", "replay") else {}
        PARTS[name].benchmark(device, arguments.seconds, arguments.rounds, **own)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
