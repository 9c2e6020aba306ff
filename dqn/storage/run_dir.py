"""A run's folder: telling it from any other, and claiming it (docs/formats.md)."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import Timeout

from dqn.config.limits import read_yaml_bytes
from dqn.config.settings import TrainConfig
from dqn.config.validation import parse, to_plain
from dqn.errors import UserError
from dqn.storage.atomic import as_json, check_version
from dqn.storage.folder import Folder
from dqn.system.files import MAX_PATH_CHARACTERS, patiently
from dqn.system.locks import hold_lock

FORMAT_VERSION = 1
CONFIG = "config.yaml"
SUMMARY = "summary.json"
EPISODES = "episodes.csv"
EVALUATIONS = "evaluations.csv"
METRICS = "metrics.csv"
LAST_POLICY = "last.safetensors"
BEST_POLICY = "best.safetensors"
SNAPSHOTS = "snapshots"
CODE = "code"
STATE = "state/state.safetensors.zst"
_LOCK = ".lock"
# What a run killed in its first instant leaves, and what macOS and Windows leave anywhere.
_NEGLIGIBLE = {_LOCK, f".{SUMMARY}.partial", ".DS_Store", "desktop.ini", "Thumbs.db"}
# Of the files that other commands and programs open by their paths.
_LONGEST_NAME = f"{SNAPSHOTS}/step-0000000000.safetensors"


class InUse(UserError):
    """Another process holds the run's folder."""


def is_run(path: Path) -> bool:
    try:
        if (path / STATE).is_file():
            return True
        return "dqn" in json.loads((path / SUMMARY).read_bytes())["versions"]
    except (OSError, ValueError, KeyError, TypeError):
        return False


def read_summary(path: Path) -> dict[str, Any]:
    """Of a run. It is empty if the file has been deleted: the training state can do without."""
    file = path / SUMMARY
    try:
        content = patiently(0.5)(file.read_bytes)  # a run may be replacing it
        summary: dict[str, Any] = json.loads(content)
        version = int(summary["format_version"])
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error}). Delete it; training rewrites it.") from None
    check_version(file, version, FORMAT_VERSION)
    return summary


def final_score(summary: Mapping[str, Any]) -> float | None:
    """The evaluation at a run's last step. The best of many would be biased upwards."""
    last_eval = summary["last_eval"]  # an old one, if the run was extended without evaluation
    return last_eval["mean"] if last_eval and last_eval["step"] == summary["steps"] else None


def write_summary(folder: Folder, summary: Mapping[str, Any]) -> None:
    folder.write(SUMMARY, as_json({"format_version": FORMAT_VERSION, **summary}))


def read_config(path: Path) -> TrainConfig:
    file = path / CONFIG
    try:
        return parse(TrainConfig, dict(yaml.load(read_yaml_bytes(file), yaml.CSafeLoader)))
    except (OSError, yaml.YAMLError, ValueError, TypeError) as error:
        raise UserError(f"{file} is missing or damaged. Put it back as it was.\n{error}") from None


def write_config(folder: Folder, config: TrainConfig) -> None:
    folder.write(CONFIG, yaml.safe_dump(to_plain(config), sort_keys=False).encode())


@contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Makes and locks a run's folder. One that is still empty afterwards is taken away again."""
    if (excess := len(str(path.absolute() / _LONGEST_NAME)) - MAX_PATH_CHARACTERS) > 0:
        raise UserError(
            f"run_dir={path}: the full path is {excess} characters too long for Windows. "
            "Give a shorter run_dir."
        )
    made: list[Path] = []
    with ExitStack() as held:
        try:
            made = [folder for folder in (path, *path.parents) if not folder.exists()]
            if not made and not is_run(path) and not _is_empty(path):
                raise UserError(f"run_dir={path}: this exists and is not a run. Give a new folder.")
            path.mkdir(parents=True, exist_ok=True)
            folder = held.enter_context(closing(Folder(path)))
            held.enter_context(hold_lock(path / _LOCK, wait=False))
        except Timeout:
            raise InUse(
                f"{path} is in use by another process. Stop that one, or give another seed or "
                "run_dir."
            ) from None
        except OSError as error:
            _remove_empty(made)
            raise UserError(
                f"run_dir={path}: cannot write there ({error.strerror}). "
                "Give a folder that you may write to."
            ) from None
        try:
            yield folder
        finally:
            if not folder.has_moved and _is_empty(path):
                # While it is held, so that it is nobody else's. Windows denies that, and there
                # releasing the lock deletes it.
                with suppress(FileNotFoundError, PermissionError):
                    (path / _LOCK).unlink()
                held.close()
                _remove_empty(made)


def _is_empty(path: Path) -> bool:
    return path.is_dir() and all(entry.name in _NEGLIGIBLE for entry in path.iterdir())


def _remove_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):  # another run may have moved in
            folder.rmdir()
