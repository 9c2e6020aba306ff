"""Times this project, beside Stable-Baselines3 (SB3) where it does the same job (docs/speed.md)."""

import argparse
import sys
from importlib.metadata import version

from dqn.errors import UserError
from dqn.system import devices
from scripts.speed.parts import PARTS
from scripts.speed.turns import Turns, table


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="scripts/benchmark",
        description=__doc__,
        epilog="\n".join(f"{name}: {part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("part", nargs="?", choices=PARTS, default="games")
    parser.add_argument("settings", nargs="*", help="for dqn's training, such as learner=torch")
    parser.add_argument("--only", help="the rows to time, such as Pong,Enduro or der,drq")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda, cuda:N or mps")
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a turn")
    parser.add_argument("--rounds", type=int, default=5, help="the turns of each contender")
    arguments = parser.parse_intermixed_args()
    if arguments.seconds <= 0 or arguments.rounds < 1:
        parser.error("--seconds and --rounds must be above zero")

    device, turns = (
        devices.pick_device(arguments.device),
        Turns(arguments.seconds, arguments.rounds),
    )
    print(", ".join(f"{key}: {value}" for key, value in devices.describe(device).items()))
    print(", ".join(f"{name} {version(name)}" for name in ("torch", "ale-py", "stable-baselines3")))
    rows = PARTS[arguments.part](device, arguments.settings, turns)
    chosen = arguments.only.split(",") if arguments.only else rows
    if not set(chosen) <= set(rows):
        parser.error(f"--only takes {', '.join(rows)}")
    rates = {title: turns.median_rates(title, rows[title]) for title in chosen}
    print(f"\n{table(rates)}")


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
