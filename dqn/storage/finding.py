"""The runs and the policies that a user's path stands for, the same in every command."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.storage.run_dir import BEST_POLICY, LAST_POLICY, SNAPSHOTS

_PRETRAINED = Path(__file__).parent.parent / "pretrained"
_RECORDS = (run_dir.CONFIG, run_dir.SUMMARY, run_dir.EPISODES)


def has_run_files(path: Path) -> bool:
    """Whether it is a run, or what is left of one."""
    return (
        run_dir.is_run(path)
        or any(os.path.lexists(path / name) for name in (BEST_POLICY, LAST_POLICY))
        or sum(os.path.lexists(path / name) for name in _RECORDS) > 1
    )


def runs_below(root: Path) -> list[Path]:
    """At any depth, within other runs too. Each comes once, however many links lead to it."""
    return list(filter(has_run_files, _folders_below(root)))


def unreadable_below(root: Path) -> dict[Path, str]:
    """Places that may hold runs, with why each cannot be searched."""
    errors: list[OSError] = []
    links = (each for folder in _folders_below(root, errors.append) for each in folder.iterdir())
    broken = [each for each in links if each.is_symlink() and not each.exists()]
    found = {Path(error.filename): f"it cannot be read ({error.strerror})." for error in errors}
    return found | dict.fromkeys(broken, "it is a link to nothing.")


def find_policy(path: Path, key: str) -> Path:
    """A policy file itself; of a run, its best policy, or its last if none was evaluated."""
    for candidate in (path, path / BEST_POLICY, path / LAST_POLICY):
        if candidate.is_file():
            return candidate
    if path.parent == Path(_PRETRAINED.name) and not path.exists():
        shipped = {file.stem: file for file in _policies_in(_PRETRAINED)}
        if (name := path.name.lower()) in shipped:
            return shipped[name]
        raise UserError(f"{key}={path}: the pretrained policies are {', '.join(shipped)}.")
    raise _nothing_at(path, key)


def find_policies(path: Path, which: str) -> list[Path]:
    """The file itself; or the `best`, `last` or `snapshots` of each run at or below a folder.

    A folder with no run in it stands for the policy files that it holds.
    """
    if not path.is_dir():
        return [find_policy(path, "checkpoint")]
    runs = runs_below(path)
    # A name like a run's does not make a run of a folder of policy files.
    if not runs or (
        runs == [path] and not run_dir.is_run(path) and not (path / LAST_POLICY).exists()
    ):
        if files := _policies_in(path):
            return files
        raise _nothing_at(path, "checkpoint")

    by_run = {run: _policies_of(run, which) for run in runs}
    if not any(by_run.values()):
        if which == "snapshots":
            raise UserError(
                f"which=snapshots: {path} has no snapshots. Train with checkpoint.keep_every_steps."
            )
        raise _nothing_at(path, "checkpoint")
    lack = "snapshots" if which == "snapshots" else f"{which} policy"
    notes = [f"{run} has no {lack}, and is left out." for run, files in by_run.items() if not files]
    notes += [f"{each} is left out: {why}" for each, why in unreadable_below(path).items()]
    for folder in _folders_below(path):
        is_of_a_run = (folder.parent if folder.name == SNAPSHOTS else folder) in by_run
        if not is_of_a_run and (files := _policies_in(folder)):
            names = ", ".join(file.name for file in files)
            notes.append(f"{folder} is not a run, so these files are left out: {names}")
    for note in notes:
        print(f"Note: {note}")
    return [file for files in by_run.values() for file in files]


def _folders_below(root: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    visited = set()
    for name, subfolders, _ in os.walk(root, onerror=on_error, followlinks=True):
        subfolders.sort()
        if (real := os.path.realpath(name)) in visited:  # a link that leads back
            subfolders.clear()
        else:
            visited.add(real)
            yield Path(name)


def _policies_of(run: Path, which: str) -> list[Path]:
    if which == "snapshots":
        return _policies_in(run / SNAPSHOTS)
    names = [BEST_POLICY, LAST_POLICY] if which == "best" else [LAST_POLICY]
    return [run / name for name in names if os.path.lexists(run / name)][:1]


def _policies_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.safetensors"))  # macOS leaves hidden files on some disks


def _nothing_at(path: Path, key: str) -> UserError:
    problem = "this folder holds no policy" if path.is_dir() else "there is no such file or folder"
    return UserError(
        f"{key}={path}: {problem}. Give a .safetensors file, or a run's folder with "
        f"{BEST_POLICY} or {LAST_POLICY} in it."
    )
