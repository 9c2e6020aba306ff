"""What a run logs: its CSV tables, and TensorBoard's events."""

import io
import math
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import hparams

from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted
from dqn.environments.vector.interface import Episode
from dqn.storage.atomic import sync
from dqn.storage.folder import Folder
from dqn.storage.run_dir import EPISODES, EVALUATIONS, METRICS
from dqn.training.score_table import COLUMNS, ScoreTable

_EVENTS = "events.out.tfevents.{launch_number}.dqn"


class Logs:
    """Drops whatever was logged after the `saved` state, which is empty for a new run.

    torch's `SummaryWriter` writes from a thread, so it cannot say how long its file is at a save.
    """

    def __init__(
        self, folder: Folder, config: TrainConfig, launch_number: int, saved: Mapping[str, Any]
    ) -> None:
        tables, lengths = saved.get("tables", {}), saved.get("logs", {})
        self._tables = {name: ScoreTable(folder, name, tables.get(name)) for name in COLUMNS}
        self._lengths = _cut_events(folder, lengths)

        # A TensorBoard that is already running has read past the cut. It needs a new file, and to
        # be told to forget the later steps.
        self._events_name = _EVENTS.format(launch_number=f"{launch_number:06}")
        self._events = folder.open(self._events_name, "wb")
        self._records = RecordWriter(self._events)
        self._log_event(file_version="brain.Event:2")
        start = SessionLog(status=SessionLog.START)
        self._log_event(step=saved.get("steps", 0) + 1, session_log=start)
        if not lengths:
            self._log_hyperparameters(config)

    def log_episodes(self, episodes: Iterable[Episode], step: int, seconds: float) -> None:
        for each in episodes:
            row = [step, each.score, each.steps, int(each.truncated), each.env, round(seconds, 1)]
            self._tables[EPISODES].append(row)
            self._log_scalars({"train/score": each.score, "train/episode_steps": each.steps}, step)

    def log_evaluation(self, result: Mapping[str, Any], seconds: float) -> None:
        # The `eval` settings may change between launches, so each row has its own.
        values = {**result, **result["protocol"], "seconds": round(seconds, 1)}
        self._tables[EVALUATIONS].append(values[key] for key in COLUMNS[EVALUATIONS])
        self._log_scalars({"eval/mean_score": result["mean"]}, result["step"])

    def log_clip(self, gif: bytes, step: int) -> None:
        width, height = Image.open(io.BytesIO(gif)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        self._log_event(step=step, summary=Summary(value=[{"tag": "eval/clip", "image": image}]))

    def log_metrics(self, scalars: Mapping[str, float], step: int) -> None:
        """The table leaves out what depends on the clock, and what is not finite."""
        self._log_scalars(scalars, step)
        for name, value in scalars.items():
            if not name.startswith(("speed/", "time/")) and math.isfinite(value):
                self._tables[METRICS].append([step, name, f"{value:.7g}"])

    def _log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._log_event(step=step, summary=Summary(value=values))

    def state_dict(self) -> dict[str, Any]:
        tables = {name: table.state() for name, table in self._tables.items()}
        sync(self._events.fileno())
        self._lengths[self._events_name] = self._events.tell()
        lengths = self._lengths | {name: len(content) for name, content in tables.items()}
        return {"logs": lengths, "tables": tables}

    def close(self) -> None:
        for table in self._tables.values():
            table.close()
        with suppress(OSError):  # a write that failed has been reported already
            self._events.close()

    def _log_hyperparameters(self, config: TrainConfig) -> None:
        values = {
            key: value if isinstance(value, int | float | str) else str(value)
            for key, value in dotted(config).items()
            if key != "run_dir"
        }
        # With no description of the experiment, TensorBoard makes one from all the runs, and then
        # it shows the settings that differ first.
        _, start, end = hparams(values, {})
        self._log_event(summary=start)
        self._log_event(summary=end)

    def _log_event(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
        self._events.flush()


def _cut_events(folder: Folder, lengths: Mapping[str, int]) -> dict[str, int]:
    """Cuts the files of events back to their `lengths`. Returns those that they then have."""
    pattern, kept = _EVENTS.format(launch_number="*"), {}
    for name in (name for name in folder.names() if fnmatch(name, pattern)):
        kept[name] = lengths.get(name, 0)
        # A program that has the file open may prevent this, and is more likely to prevent deleting.
        with suppress(PermissionError), folder.open(name, "r+b") as file:
            kept[name] = file.truncate(min(kept[name], file.seek(0, os.SEEK_END)))
        if name not in lengths:
            del kept[name]
            folder.delete(name)
    for name in (name for name in lengths if fnmatch(name, pattern)):
        if kept.get(name, 0) < lengths[name]:
            print(f"Note: {folder.path / name} is missing or cut, so TensorBoard will show a gap.")
    return kept
