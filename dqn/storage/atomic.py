"""Writing a file so that a crash leaves the old content or the new, never a part."""

import errno
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dqn.errors import UserError


def write_whole(path: Path, content: bytes, within: int | None = None) -> None:
    with whole_file(path, within) as file:
        file.write(content)


@contextmanager
def whole_file(path: Path, within: int | None = None) -> Iterator[BinaryIO]:
    """`within` is the descriptor of the folder that a relative path starts from."""
    partial = path.with_name(f".{path.name}.partial")
    with suppress(FileExistsError):
        os.mkdir(path.parent, dir_fd=within)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        with os.fdopen(os.open(partial, flags, 0o666, dir_fd=within), "wb") as file:
            yield file
            file.flush()
            sync(file.fileno())
        os.replace(partial, path, src_dir_fd=within, dst_dir_fd=within)
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise
    finally:
        with suppress(OSError):
            os.unlink(partial, dir_fd=within)
    # Without this, a power cut could undo the move and keep what was done after it.
    folder = os.open(path.parent, os.O_RDONLY, dir_fd=within)
    try:
        sync(folder)
    finally:
        os.close(folder)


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
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise UserError(
            f"{key}={out}: cannot write there ({error.strerror}). Give another place."
        ) from None


def check_version(path: Path, version: int, newest: int) -> None:
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade dqn to open it."
        )
