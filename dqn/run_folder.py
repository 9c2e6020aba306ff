"""The files of a run (docs/formats.md)."""

import csv
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from dqn.config import TrainConfig
from dqn.environments.interface import Episode
from dqn.errors import UserError
from dqn.files import write_json, write_whole
from dqn.schema import flatten, to_plain

FORMAT_VERSION = 1
CONFIG = "config.yaml"
SUMMARY = "summary.json"
EPISODES = "episodes.csv"
LAST_POLICY = "last.safetensors"
BEST_POLICY = "best.safetensors"


def check_unused(path: Path) -> None:
    if (path / CONFIG).exists() and (path / SUMMARY).exists():
        raise UserError(
            f"{path} already holds a run, which is left as it is. "
            "Give another seed or run_dir, or delete that folder to start over."
        )
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UserError(f"run_dir={path}: this exists and is not a run. Give a new folder.")


def find_policy(path: Path) -> Path:
    """A policy file itself; of a run, its best policy, or its last if none was evaluated."""
    for candidate in (path, path / BEST_POLICY, path / LAST_POLICY):
        if candidate.is_file():
            return candidate
    problem = "this folder holds no policy" if path.is_dir() else "there is no such file or folder"
    raise UserError(
        f"checkpoint={path}: {problem}. Give a .safetensors file, or a run's folder with "
        f"{BEST_POLICY} or {LAST_POLICY} in it."
    )


class RunFolder:
    """Writes a new run's settings, logs and summary."""

    def __init__(self, config: TrainConfig) -> None:
        self.path = config.run_dir
        settings = to_plain(config)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # Of two processes that both found the folder unused, only one creates this file.
            self._episodes_file = (self.path / EPISODES).open("x", newline="", buffering=1)
        except OSError as error:
            raise UserError(
                f"run_dir={self.path}: cannot start a run there ({error.strerror}). "
                "Give a new folder that you may write to."
            ) from None
        self._episodes = csv.writer(self._episodes_file, lineterminator="\n")
        self._episodes.writerow(["step", "score", "episode_steps", "timed_out", "env", "seconds"])
        write_whole(self.path / CONFIG, OmegaConf.to_yaml(settings).encode())

        self._events = SummaryWriter(self.path, flush_secs=30)
        hyperparameters = {
            key: str(value) if isinstance(value, list) else value
            for key, value in flatten(settings).items()
        }
        # `add_hparams` would file them under a second run, apart from the scores.
        metrics = {"train/recent_score": 0, "eval/mean_score": 0}
        for summary in hparams(hyperparameters, metrics):
            self._events._get_file_writer().add_summary(summary)

    def log_episodes(self, episodes: Iterable[Episode], step: int, seconds: float) -> None:
        for game in episodes:
            row = [step, game.score, game.steps, int(game.timed_out), game.env, round(seconds, 1)]
            self._episodes.writerow(row)
            self.log_scalars({"train/score": game.score, "train/episode_steps": game.steps}, step)

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        for tag, value in scalars.items():
            self._events.add_scalar(tag, value, step)

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_json(self.path / SUMMARY, {"format_version": FORMAT_VERSION, **summary})

    def close(self) -> None:
        self._episodes_file.close()
        self._events.close()
