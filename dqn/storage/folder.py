"""A folder that is held open, and so stays the same one whatever happens to its path."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from dqn.storage.atomic import write_whole


class Folder:
    """Its methods take paths within it."""

    def __init__(self, path: Path) -> None:
        self.path = path  # where it was when it was opened
        self._descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    @property
    def has_moved(self) -> bool:
        try:
            return not os.path.samestat(self.path.stat(), os.fstat(self._descriptor))
        except OSError:
            return True

    def open(self, name: str | Path, mode: Literal["rb", "r+b", "wb", "ab"]) -> BinaryIO:
        return open(name, mode, opener=self._open)

    def read(self, name: str | Path) -> bytes:
        with self.open(name, "rb") as file:
            return file.read()

    def write(self, name: str | Path, content: bytes) -> None:
        """Atomically. It makes the file's folder, if that alone is missing."""
        write_whole(Path(name), content, self._descriptor)

    def make(self, subfolder: str) -> None:
        with suppress(FileExistsError):
            os.mkdir(subfolder, dir_fd=self._descriptor)

    def delete(self, name: str | Path) -> None:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=self._descriptor)

    def names(self, subfolder: str | Path = ".") -> list[str]:
        """Sorted. A subfolder that does not exist has none."""
        try:
            descriptor = self._open(subfolder, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            return []
        try:
            with os.scandir(descriptor) as entries:
                return sorted(entry.name for entry in entries)
        finally:
            os.close(descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self, name: str | Path, flags: int) -> int:
        return os.open(name, flags, 0o666, dir_fd=self._descriptor)
