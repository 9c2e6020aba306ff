"""Times `dqn.report` on made-up runs of the full size: 57 games, 5 seeds and 50M steps each."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from dqn import baselines, games
from dqn.cli import compose_settings
from dqn.config import TrainConfig
from dqn.schema import override
from dqn.training import folder

SEEDS = 5
STEPS_PER_SECOND = 5000


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.report_speed", description=__doc__)
    parser.add_argument("--recipes", nargs="+", default=["dopamine"], help="a group for each")
    parser.add_argument("--keep", type=Path, help="a folder to leave the runs and the report in")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = arguments.keep or Path(temporary)
        count = write_runs(root / "runs", arguments.recipes)
        command = [sys.executable, "-m", "dqn.report", "reference=[nature,dqn_adam]"]
        started = time.perf_counter()
        subprocess.run([*command, f"runs='{root}/runs'", f"out='{root}/report'"], check=True)
        seconds, used = time.perf_counter() - started, os.times()
        busy_seconds = used.children_user + used.children_system
        print(f"{count} runs in {seconds:.1f} s, with {busy_seconds:.1f} s of processor time")


def write_runs(root: Path, recipes: list[str]) -> int:
    rng = np.random.default_rng(0)
    suite = [game for game in games.playable_games() if baselines.has_game(game, "atari57")]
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
    (config.run_dir / folder.EPISODES).write_text(
        "step,score,episode_steps,timed_out,env,seconds\n"
        + "".join(
            f"{step},{score},1500,0,7,{step / STEPS_PER_SECOND:.1f}\n" for step, score in rows
        )
    )
    steps = np.arange(1, config.steps // config.eval.every_steps + 1) * config.eval.every_steps
    means = scores(steps, 0.1).tolist()
    epsilon, cap = config.eval.epsilon, config.eval.max_episode_frames
    (config.run_dir / folder.EVALUATIONS).write_text(
        "step,mean,episodes,timed_out,epsilon,max_episode_frames,seconds\n"
        + "".join(
            f"{step},{mean},10,0,{epsilon},{cap},{step / STEPS_PER_SECOND}\n"
            for step, mean in zip(steps, means, strict=True)
        )
    )
    protocol = {"epsilon": epsilon, "max_episode_frames": cap}
    summary = {
        "status": "finished",
        "steps": config.steps,
        "seconds": config.steps / STEPS_PER_SECOND,
        "last_eval": {"step": config.steps, "mean": means[-1], "protocol": protocol},
        "left_open": {},
        "hardware": {},
    }
    folder.write_summary(config.run_dir, summary)
    folder.write_config(config)


if __name__ == "__main__":
    main()
