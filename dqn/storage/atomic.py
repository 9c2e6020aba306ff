"""Writing a file so that a crash leaves the old content or the new, never a part."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dqn.errors import UserError
from dqn.system.files import open_folder, patiently

_PATIENCE_SECONDS = 3.0  # with a program that has the file open


def write_whole(
    path: Path, content: bytes, within: int | None = None, patience_seconds: float | None = None
) -> None:
    with whole_file(path, within, patience_seconds) as file:
        file.write(content)


@contextmanager
def whole_file(
    path: Path, within: int | None = None, patience_seconds: float | None = None
) -> Iterator[BinaryIO]:
    """`within` is the descriptor of the folder that a relative path starts from."""
    partial = _partial(path)
    if path.parent.name:  # Windows denies making the root of a drive
        with suppress(FileExistsError):
            os.mkdir(path.parent, dir_fd=within)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        with os.fdopen(os.open(partial, flags, 0o666, dir_fd=within), "wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        retrying = patiently(_PATIENCE_SECONDS if patience_seconds is None else patience_seconds)
        try:
            retrying(os.replace, partial, path, src_dir_fd=within, dst_dir_fd=within)
        except PermissionError:
            cause = "another program has it open, or it is read-only"
            raise PermissionError(errno.EACCES, cause, str(path)) from None
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise
    finally:
        with suppress(OSError):
            os.unlink(partial, dir_fd=within)
    # Without this, a power cut could undo the move and keep what was done after it.
    if (folder := open_folder(path.parent, within)) is not None:
        try:
            sync(folder)
        finally:
            os.close(folder)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def sync(descriptor: int) -> None:
    """To the disk, where the file system offers that: network shares often do not."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):
            raise


def as_json(content: object) -> bytes:
    return (json.dumps(content, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, content: object) -> None:
    write_whole(path, as_json(content))


def prepare_output(out: Path, key: str = "out") -> None:
    """Makes the file's folder, and refuses a place that cannot be written to."""
    if out.is_dir():
        raise UserError(f"{key}={out}: this is a folder. Give a file's name.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        _partial(out).touch()  # on Windows, `tempfile` takes a refusal for a reason to try again
    except OSError as error:
        raise UserError(
            f"{key}={out}: cannot write there ({error.strerror}). Give another place."
        ) from None
    with suppress(OSError):
        _partial(out).unlink()


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade dqn to open it."
        )
