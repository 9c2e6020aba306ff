"""A sweep of two Pong runs: both at once, against one after the other with every core."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from dqn.storage.run_dir import read_summary
from scripts.speed import recipes, trials
from scripts.speed.timing import in_own_process

LAUNCHERS = {
    "one at a time": [],
    "two at once": ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
}


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    steps = round(3 * seconds * in_own_process(recipes.steps_per_second, str(device), "nature", 2))
    command = [sys.executable, "-m", "dqn.train", "-m", "game=Pong", "seed=0,1", f"{steps=}"]
    command += [f"device={device}", f"replay.warmup_steps={trials.WARMUP_STEPS}"]
    command += ["eval.episodes=0", "exploration.decay_steps=0"]
    rates: dict[str, list[tuple[float, float]]] = {name: [] for name in LAUNCHERS}
    for _ in range(rounds):  # in turns, since a machine drifts
        for name, launcher in LAUNCHERS.items():
            with tempfile.TemporaryDirectory() as folder:
                started = time.perf_counter()
                subprocess.run(
                    command + launcher, cwd=folder, check=True, stdout=subprocess.DEVNULL
                )
                whole = 2 * steps / (time.perf_counter() - started)
                jobs = [
                    read_summary(run)["steps_per_second"] for run in Path(folder).glob("runs/p*")
                ]
            rates[name].append((sum(jobs) if launcher else statistics.mean(jobs), whole))
    for name, each in rates.items():
        training, whole = map(statistics.median, zip(*each, strict=True))
        print(f"  {name:14} {training:7,.0f} steps/s in all; {whole:,.0f} with the start-ups")
