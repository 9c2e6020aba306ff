"""The report's folder. A list of what the last report wrote tells its files from the user's."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from dqn.errors import UserError
from dqn.storage.atomic import write_whole
from dqn.storage.finding import has_run_files

PAGE = "index.html"
_WRITTEN = ".report-files"
_OWN_NAME = re.compile(r"index\.html|(figures|tables)/\w+\.\w+")


def check(out: Path, names: Iterable[str] = (PAGE,)) -> None:
    """Refuses a place where these files cannot go, or would replace someone else's."""
    if has_run_files(out):
        raise UserError(f"out={out}: this is a run's folder. Give another, such as out=report.")
    ours = _written(out)
    for name in names:
        path = out / name
        if name not in ours and os.path.lexists(path):
            raise UserError(
                f"out={out}: a report would overwrite {path}, which no report wrote. "
                "Move that file, or give another folder."
            )
        holder = next(parent for parent in path.parents if os.path.lexists(parent))
        if not holder.is_dir():
            raise UserError(f"out={out}: {holder} is a file. Give a folder, such as out=report.")
        if not os.access(holder, os.W_OK):
            raise UserError(f"out={out}: cannot write to {holder}. Give another folder.")


def write(out: Path, files: Mapping[str, bytes]) -> None:
    """Takes paths within `out`. What an earlier report left there is replaced or removed."""
    check(out, files)
    earlier = _written(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        _record(out, earlier | files.keys())  # first, so that a crash orphans no file
        for name, content in files.items():
            write_whole(out / name, content)
        for name in earlier - files.keys():
            (out / name).unlink(missing_ok=True)
        _record(out, files)
    except OSError as error:
        raise UserError(
            f"out={out}: cannot write there ({error.strerror}). Give another folder."
        ) from None


def _written(out: Path) -> set[str]:
    try:
        names = (out / _WRITTEN).read_text(encoding="utf-8", errors="replace").split()
    except OSError:
        return set()
    return set(filter(_OWN_NAME.fullmatch, names))


def _record(out: Path, names: Collection[str]) -> None:
    write_whole(out / _WRITTEN, "".join(f"{name}\n" for name in sorted(names)).encode())
