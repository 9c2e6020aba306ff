"""One of a run's CSV tables. The training state has a copy, against which the file is checked."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from dqn.errors import UserError
from dqn.storage.atomic import sync
from dqn.storage.folder import Folder
from dqn.storage.run_dir import EPISODES, EVALUATIONS, METRICS
from dqn.storage.tables import salvage_columns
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


class ScoreTable:
    def __init__(self, folder: Folder, name: str, content: bytes | None = None) -> None:
        """Makes the file hold `content`, and so drops what was logged after the last save."""
        self._folder, self._name = folder, name
        self._content = bytearray(content or _line(COLUMNS[name]))
        # While another program keeps the file from being written, as Excel does, there is none.
        self._file: BinaryIO | None = None
        self._reviewed: bytes | None = None  # what the file has held meanwhile
        self._restore_file()

    def append(self, values: Iterable[object]) -> None:
        line = _line(values)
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
            if (found := _read(self._folder, self._name)) != self._reviewed:
                self._review(found)
                self._reviewed = found
            self._folder.write_at_once(self._name, bytes(self._content))
            self._file, self._reviewed = self._folder.open(self._name, "ab"), None

    def _review(self, found: bytes) -> None:
        """Keeps what was changed by hand, and names the rows that are missing."""
        name, content = self._name, bytes(self._content)
        path = self._folder.path / name
        if _is_edited(found, content):
            copy = f"{_EDITED}/{len(self._folder.names(_EDITED)) + 1}-{name}"
            self._folder.write(copy, found)
            print(f"Note: {path} was changed by hand, and is rewritten. Yours is now {copy}.")
        if not found.startswith(content):
            present = {tuple(row) for row in _rows(found, name).round(6)}
            steps = [row[0] for row in _rows(content, name).round(6) if tuple(row) not in present]
            if steps:
                print(
                    f"Note: {path} lacked {len(steps):,} of its rows, from step {steps[0]:,.0f} to "
                    f"{steps[-1]:,.0f}. They are restored from the training state."
                )


def recover(folder: Folder, name: str, last_step: int, count: int | None) -> bytes:
    """A table's content from its file, for a training state that has no copy of it.

    It should have `count` rows up to `last_step`, or if that is unknown, end at `last_step`.
    """
    try:
        rows = salvage_columns(_read(folder, name), COLUMNS[name]).T
    except ValueError as error:
        raise UserError(
            f"{folder.path / name} is damaged ({error}). Nothing was changed. Put it back as it "
            "was, or delete it to go on without its rows."
        ) from None
    rows = rows[rows[:, 0] <= last_step]
    reached = int(rows[-1, 0]) if len(rows) else 0
    if reached < last_step if count is None else len(rows) < count:
        lacking = "rows" if count is None else f"{count - len(rows):,} of its {count:,} rows"
        print(
            f"Note: {folder.path / name} lacks {lacking}, which cannot be restored. It ends at "
            f"step {reached:,}, and the run had logged up to step {last_step:,}."
        )
    kinds = [float if column in FRACTIONAL else int for column in COLUMNS[name]]
    lines = (_line(kind(value) for kind, value in zip(kinds, row, strict=True)) for row in rows)
    return _line(COLUMNS[name]) + b"".join(lines)


def _is_edited(found: bytes, content: bytes) -> bool:
    """Whether it has more than a part of `content` or later rows, line endings aside."""
    lines = [line for line in found.decode("utf-8-sig", errors="replace").splitlines() if line]
    ours = content.decode().splitlines()
    shared = zip(ours, lines, strict=False)
    is_part = all(own.startswith(line) for own, line in shared)
    return not is_part or not all(
        re.fullmatch(r"\d[\w.,/+-]*", line) for line in lines[len(ours) :]
    )


def _read(folder: Folder, name: str) -> bytes:
    try:
        return folder.read(name)
    except FileNotFoundError:
        return b""


def _rows(content: bytes, name: str) -> Array:
    """Its numbers, [rows, columns]; none if it cannot be read."""
    columns = [column for column in COLUMNS[name] if column != "name"]
    try:
        return salvage_columns(content, columns).T
    except ValueError:
        return np.empty((0, len(columns)))


def _line(values: Iterable[object]) -> bytes:
    return f"{','.join(map(str, values))}\n".encode()
