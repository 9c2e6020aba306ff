"""From a command to its first step, its help or its refusal."""

import statistics
import subprocess
import sys
import tempfile
import time

import torch

COMMANDS = {  # and the exit status of each
    "game=Pong env.num_envs=8 steps=8 eval.episodes=0": 0,
    "--help": 0,
    "game=Pong optimizer.lr=-1": 1,
    "game=Pnog": 1,
}


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    print("The first is a whole run of one vector step, so it includes saving and exiting.")
    for arguments, status in COMMANDS.items():
        command = [sys.executable, "-m", "dqn.train", f"device={device}", *arguments.split()]
        median = statistics.median(_seconds_of(command, status) for _ in range(rounds))
        print(f"  {arguments:50} {median:5.1f} s")


def _seconds_of(command: list[str], status: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if result.returncode != status:
            raise RuntimeError(f"{' '.join(command)} gave {result.returncode}:\n{result.stderr}")
        return time.perf_counter() - started
