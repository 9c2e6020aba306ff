"""A run's folder, which stays the same one whatever happens to its path.

It is held open. Windows cannot do that, but it lets nobody move a folder while the run's lock is
open in it. There, a file that another program has open cannot be replaced or deleted, so that is
put off, and the run goes on.
"""

import os
import threading
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from dqn.storage.atomic import write_whole
from dqn.system.files import open_folder, without_length_limit

# Only a scanner has a file open before it has its name, and that lets go.
_NEW_FILE_PATIENCE_SECONDS = 60.0


class Folder:
    """Its methods take paths within it."""

    def __init__(self, path: Path) -> None:
        self.path = path  # where it was when it was opened
        self._descriptor, self._identity = open_folder(path), path.stat()
        self._root = without_length_limit(path) if self._descriptor is None else Path()
        self._overdue: dict[Path, bytes] = {}  # what could not yet replace a file
        self._reported: set[Path] = set()
        self._lock = threading.Lock()  # of what is overdue, since replay is written from a thread

    @property
    def has_moved(self) -> bool:
        try:
            return not os.path.samestat(self.path.stat(), self._identity)
        except OSError:
            return True

    def open(self, name: str | Path, mode: Literal["rb", "r+b", "wb", "ab"]) -> BinaryIO:
        return open(self._root / name, mode, opener=self._open)

    def read(self, name: str | Path) -> bytes:
        with self.open(name, "rb") as file:
            return file.read()

    def write(self, name: str | Path, content: bytes) -> None:
        """Atomically. It makes the file's folder, if that alone is missing.

        If another program has the old file open, each later write tries again, as does `close`.
        """
        name = Path(name)
        with self._lock:
            was_overdue = self._overdue.pop(name, None) is not None
            for other in list(self._overdue):
                with suppress(PermissionError):
                    self.write_at_once(other, self._overdue[other])
                    del self._overdue[other]
        if not os.access(self._root / name, os.F_OK, dir_fd=self._descriptor):
            write_whole(self._root / name, content, self._descriptor, _NEW_FILE_PATIENCE_SECONDS)
            return
        try:
            self.write_at_once(name, content)
        except PermissionError:
            with self._lock:
                self._overdue[name] = content
            if was_overdue and name not in self._reported:  # so not for a scanner's glance
                self._reported.add(name)
                print(f"Note: {self._held(name)}. It is written as soon as it can be.", flush=True)

    def write_at_once(self, name: str | Path, content: bytes) -> None:
        """As `write`, but it raises `PermissionError` rather than wait."""
        write_whole(self._root / name, content, self._descriptor, patience_seconds=0)

    def make(self, subfolder: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(self._root / subfolder, dir_fd=self._descriptor)

    def delete(self, name: str | Path) -> None:
        """Unless it is open elsewhere, or an overdue file beside it may still refer to it."""
        with self._lock, suppress(FileNotFoundError, PermissionError):
            if all(each.parent != Path(name).parent for each in self._overdue):
                os.unlink(self._root / name, dir_fd=self._descriptor)

    def names(self, subfolder: str | Path = ".") -> list[str]:
        """Sorted. A subfolder that does not exist has none."""
        path = self._root / subfolder
        try:
            descriptor = open_folder(path, self._descriptor)
            try:
                with os.scandir(path if descriptor is None else descriptor) as entries:
                    return sorted(entry.name for entry in entries)
            finally:
                _close(descriptor)
        except FileNotFoundError:
            return []

    def close(self) -> None:
        """What is overdue even now is left beside the file that it should have replaced."""
        try:
            for name, content in self._overdue.items():
                try:
                    write_whole(self._root / name, content, self._descriptor)
                except PermissionError:
                    spare = name.with_name(f"new-{name.name}")
                    write_whole(self._root / spare, content, self._descriptor)
                    print(f"Note: {self._held(name)}. Replace it with {spare.name}, beside it.")
        finally:
            _close(self._descriptor)

    def _held(self, name: Path) -> str:
        return f"{self.path / name} is out of date, since another program has it open"

    def _open(self, name: str | Path, flags: int) -> int:
        return os.open(name, flags, 0o666, dir_fd=self._descriptor)


def _close(descriptor: int | None) -> None:
    if descriptor is not None:
        os.close(descriptor)
