"""Where Windows's files differ from everyone else's."""

import os
import sys
from pathlib import Path

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

# Unless it is set up for more, Windows opens no longer path that is written in the usual way.
MAX_PATH_CHARACTERS = 259 if sys.platform == "win32" else sys.maxsize


def patiently(seconds: float) -> Retrying:
    """Calls a function until it is no longer denied, or the time is up.

    Windows denies replacing or deleting a file while any program has it open, and virus scanners
    and indexers open each new file for a moment. So do its shares, wherever they are mounted.
    """
    return Retrying(
        retry=retry_if_exception_type(PermissionError),
        stop=stop_after_delay(seconds),
        wait=wait_fixed(0.05),
        reraise=True,
    )


def open_folder(path: Path, within: int | None = None) -> int | None:
    """A descriptor, as `dir_fd` takes it. Windows has none for a folder."""
    if sys.platform == "win32":
        return None
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY, dir_fd=within)


def without_length_limit(path: Path) -> Path:
    """The absolute path, in a form to which `MAX_PATH_CHARACTERS` does not apply."""
    text = os.path.abspath(path)  # noqa: PTH100 - that form must have no `..` in it
    if sys.platform == "win32" and not text.startswith("\\\\?\\"):
        text = f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}"
    return Path(text)
