"""One of a run's CSV tables. The training state has a copy, against which the file is checked."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from dqn.storage.atomic import sync
from dqn.storage.folder import Folder
from dqn.storage.run_dir import EPISODES, EVALUATIONS, METRICS
from dqn.system.arrays import Array

COLUMNS = {
    EPISODES: ["step", "score", "episode_steps", "timed_out", "env", "seconds"],
    EVALUATIONS: [
        "step",
        "mean",
        "episodes",
        "timed_out",
        "epsilon",
        "max_episode_frames",
        "seconds",
    ],
    METRICS: ["step", "name", "value"],
}
FRACTIONAL = ("score", "mean", "epsilon", "seconds")
_EDITED = "edited"  # the folder for what people have changed by hand
_ROW = re.compile(r"\d[\w.,/+-]*")


class ScoreTable:
    def __init__(self, folder: Folder, name: str, content: Array | None) -> None:
        """Makes the file hold `content`, and so drops what was logged after the last save."""
        self._folder, self._name = folder, name
        self._content = bytearray(csv_line(COLUMNS[name]) if content is None else content.tobytes())
        # While another program keeps the file from being written, as Excel does, there is none.
        self._file: BinaryIO | None = None
        self._reviewed: bytes | None = None  # what the file has held meanwhile
        self._restore_file()

    def append(self, values: Iterable[object]) -> None:
        line = csv_line(values)
        self._content += line
        if self._file:
            self._file.write(line)
            self._file.flush()

    def state(self) -> Array:
        """The content, as bytes. A file that someone has saved over meanwhile is mended first."""
        if not self._is_intact():
            self._close_file()
            self._restore_file()
        if self._file:
            sync(self._file.fileno())
        return np.frombuffer(bytes(self._content), np.uint8)

    def close(self) -> None:
        if not self._file:
            with suppress(OSError):  # the training state has the rows
                self._folder.write(self._name, bytes(self._content))
        self._close_file()

    def _close_file(self) -> None:
        if self._file:
            with suppress(OSError):  # a write that failed has been reported already
                self._file.close()
        self._file = None

    def _is_intact(self) -> bool:
        if not self._file:
            return False
        try:
            with self._folder.open(self._name, "rb") as file:
                found = os.fstat(file.fileno())
        except FileNotFoundError:
            return False
        is_ours = os.path.samestat(found, os.fstat(self._file.fileno()))
        return is_ours and found.st_size == len(self._content)

    def _restore_file(self) -> None:
        with suppress(PermissionError):  # the next save tries again
            if (found := read_table(self._folder, self._name)) != self._reviewed:
                self._review(found)
                self._reviewed = found
            self._folder.write_at_once(self._name, bytes(self._content))
            self._file, self._reviewed = self._folder.open(self._name, "ab"), None

    def _review(self, found: bytes) -> None:
        """Keeps a copy of what was changed by hand, or names the rows that are missing."""
        path, ours = self._folder.path / self._name, self._content.decode().splitlines()
        lines = [line for line in found.decode("utf-8-sig", errors="replace").splitlines() if line]
        # A kill may leave a cut line, or rows that were logged after the last save.
        is_part = all(map(str.startswith, ours, lines))
        if not (is_part and all(map(_ROW.fullmatch, lines[len(ours) :]))):
            copy = f"{_EDITED}/{len(self._folder.names(_EDITED)) + 1}-{self._name}"
            self._folder.write(copy, found)
            print(f"Note: {path} was changed by hand, and is rewritten. Yours is now {copy}.")
        elif missing := ours[max(1, sum(map(str.__eq__, ours, lines))) :]:
            first, last = (int(row.partition(",")[0]) for row in (missing[0], missing[-1]))
            print(
                f"Note: {path} lacked {len(missing):,} of its rows, from step {first:,} to "
                f"{last:,}. They are restored from the training state."
            )


def read_table(folder: Folder, name: str) -> bytes:
    try:
        return folder.read(name)
    except FileNotFoundError:
        return b""


def csv_line(values: Iterable[object]) -> bytes:
    return f"{','.join(map(str, values))}\n".encode()
