"""The CSV tables and TensorBoard's events. Their state is their lengths, to cut them back to."""

import io
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import hparams

from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted
from dqn.environments.vector.interface import Episode
from dqn.storage.run_dir import EPISODES, EVALUATIONS

_EVENTS = "events.out.tfevents.{sitting}.dqn"
_COLUMNS = {
    EPISODES: "step,score,episode_steps,timed_out,env,seconds",
    EVALUATIONS: "step,mean,episodes,timed_out,epsilon,max_episode_frames,seconds",
}


class Logs:
    """Drops whatever was logged after the save that gave `lengths`, and goes on from there.

    torch's `SummaryWriter` writes from a thread, so it cannot say how long its file is at a save.
    """

    def __init__(
        self, config: TrainConfig, sitting: int, steps: int, lengths: Mapping[str, int]
    ) -> None:
        self._folder = config.run_dir
        self._lengths = dict(lengths)
        tables = [self._folder / name for name in _COLUMNS]
        for path in [*self._folder.glob(_EVENTS.format(sitting="*")), *tables]:
            if path.name not in lengths:
                path.unlink(missing_ok=True)
            elif path.exists() and path.stat().st_size > lengths[path.name]:
                os.truncate(path, lengths[path.name])
        self._episodes, self._evaluations = map(_open_table, tables)

        # A TensorBoard that is already running has read past the cut. It needs a new file, and to
        # be told to forget the later steps.
        self._events = (self._folder / _EVENTS.format(sitting=f"{sitting:06}")).open("wb")
        self._records = RecordWriter(self._events)
        self._log_event(file_version="brain.Event:2")
        self._log_event(step=steps + 1, session_log=SessionLog(status=SessionLog.START))
        if not lengths:
            self._log_hyperparameters(config)

    def log_episodes(self, episodes: Iterable[Episode], step: int, seconds: float) -> None:
        for game in episodes:
            row = [step, game.score, game.steps, int(game.timed_out), game.env, round(seconds, 1)]
            _write_row(self._episodes, row)
            self.log_scalars({"train/score": game.score, "train/episode_steps": game.steps}, step)

    def log_evaluation(self, result: Mapping[str, Any], seconds: float) -> None:
        # The `eval` settings may change between sittings, so each row has its own.
        values = {**result, **result["protocol"], "seconds": round(seconds, 1)}
        _write_row(self._evaluations, [values[key] for key in _COLUMNS[EVALUATIONS].split(",")])
        self.log_scalars({"eval/mean_score": result["mean"]}, result["step"])

    def log_clip(self, gif: bytes, step: int) -> None:
        width, height = Image.open(io.BytesIO(gif)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        self._log_event(step=step, summary=Summary(value=[{"tag": "eval/clip", "image": image}]))

    def log_scalars(self, scalars: Mapping[str, float], step: int) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._log_event(step=step, summary=Summary(value=values))

    def state_dict(self) -> dict[str, int]:
        for file in (self._episodes, self._evaluations, self._events):
            file.flush()
            os.fsync(file.fileno())
            self._lengths[Path(file.name).name] = file.tell()
        return self._lengths

    def close(self) -> None:
        for file in (self._episodes, self._evaluations, self._events):
            with suppress(OSError):  # a write that failed has been reported already
                file.close()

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


def _open_table(path: Path) -> BinaryIO:
    file = path.open("ab")
    if file.tell() == 0:
        _write_row(file, _COLUMNS[path.name].split(","))
    return file


def _write_row(file: BinaryIO, values: Iterable[object]) -> None:
    file.write(f"{','.join(map(str, values))}\n".encode())
    file.flush()
