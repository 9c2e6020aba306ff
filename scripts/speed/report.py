"""`dqn.report` on made-up runs of the full size: 57 games, 5 seeds and 50M steps each."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from dqn import baselines
from dqn.cli.compose import compose_settings
from dqn.config.settings import TrainConfig
from dqn.config.validation import override
from dqn.storage import run_dir
from dqn.storage.folder import Folder

SEEDS = 5
STEPS_PER_SECOND = 5000


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        count = write_runs(Path(root, "runs"), ["dopamine"])
        command = [sys.executable, "-m", "dqn.report", "reference=[nature,dqn_adam]"]
        started = time.perf_counter()
        subprocess.run(command, cwd=root, check=True, stdout=subprocess.DEVNULL)
        print(f"  {count} runs and two references in {time.perf_counter() - started:.1f} s")


def write_runs(root: Path, recipes: list[str]) -> int:
    rng = np.random.default_rng(0)
    suite = baselines.games_in("atari57")
    for recipe in recipes:
        config = compose_settings(["game=Pong", f"recipe={recipe}", "steps=50000000"])
        for game in suite:
            level = rng.lognormal(0, 1)  # where the game's seeds end, with 1 for human
            for seed in range(SEEDS):
                path = root / f"{game}-{recipe}-seed{seed}"
                path.mkdir(parents=True, exist_ok=True)
                run = override(config, {"game": game, "seed": seed, "run_dir": path})
                write_run(run, level * rng.lognormal(0, 0.2), rng)
    return len(recipes) * len(suite) * SEEDS


def write_run(config: TrainConfig, level: float, rng: np.random.Generator) -> None:
    at_zero, at_one = (baselines.human_normalized(config.game, score) for score in (0, 1))

    def scores(steps: np.ndarray, noise: float) -> np.ndarray:
        normalized = level * np.tanh(3 * steps / config.steps) * rng.normal(1, noise, len(steps))
        return ((normalized - at_zero) / (at_one - at_zero)).round(1)

    steps = np.sort(rng.integers(1, config.steps, rng.integers(20_000, 50_000)))
    rows = zip(steps.tolist(), scores(steps, 0.4).tolist(), strict=True)
    (config.run_dir / run_dir.EPISODES).write_text(
        "step,score,episode_steps,timed_out,env,seconds\n"
        + "".join(
            f"{step},{score},1500,0,7,{step / STEPS_PER_SECOND:.1f}\n" for step, score in rows
        )
    )
    steps = np.arange(1, config.steps // config.eval.every_steps + 1) * config.eval.every_steps
    means = scores(steps, 0.1).tolist()
    epsilon, time_limit = config.eval.epsilon, config.eval.max_episode_frames
    (config.run_dir / run_dir.EVALUATIONS).write_text(
        "step,mean,episodes,timed_out,epsilon,max_episode_frames,seconds\n"
        + "".join(
            f"{step},{mean},10,0,{epsilon},{time_limit},{step / STEPS_PER_SECOND}\n"
            for step, mean in zip(steps, means, strict=True)
        )
    )
    protocol = {"epsilon": epsilon, "max_episode_frames": time_limit}
    summary = {
        "status": "finished",
        "steps": config.steps,
        "seconds": config.steps / STEPS_PER_SECOND,
        "last_eval": {"step": config.steps, "mean": means[-1], "protocol": protocol},
        "left_open": {},
        "hardware": {},
    }
    with closing(Folder(config.run_dir)) as folder:
        run_dir.write_summary(folder, summary)
        run_dir.write_config(folder, config)
