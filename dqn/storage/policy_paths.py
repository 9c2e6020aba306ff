"""Where a run keeps its policies, and which of them a user's path stands for."""

from pathlib import Path

from dqn.errors import UserError

SUMMARY = "summary.json"
LAST_POLICY = "last.safetensors"
BEST_POLICY = "best.safetensors"
_SNAPSHOTS = "snapshots"


def snapshot_path(run_dir: Path, steps: int) -> Path:
    return run_dir / _SNAPSHOTS / f"step-{steps:010}.safetensors"


def find_policy(path: Path, key: str) -> Path:
    """A policy file itself; of a run, its best policy, or its last if none was evaluated."""
    for candidate in (path, path / BEST_POLICY, path / LAST_POLICY):
        if candidate.is_file():
            return candidate
    raise _nothing_at(path, key)


def find_policies(path: Path, which: str) -> list[Path]:
    """The file itself; or the `best`, `last` or `snapshots` of each run at or below a folder.

    A folder with no run in it stands for the policy files that it holds.
    """
    if path.is_file():
        return [path]
    runs = _runs_below(path)
    if runs and which == "snapshots":
        if snapshots := [file for run in runs for file in _policies_in(run / _SNAPSHOTS)]:
            return snapshots
        raise UserError(
            f"which=snapshots: {path} has none. Train with checkpoint.keep_every_steps."
        )
    if runs:
        return [run / LAST_POLICY if which == "last" else find_policy(run, "") for run in runs]
    if files := _policies_in(path):
        return files
    raise _nothing_at(path, "checkpoint")


def _runs_below(path: Path) -> list[Path]:
    # The second pattern follows links to runs, which `**` does not.
    files = [*path.glob(f"**/{LAST_POLICY}"), *path.glob(f"**/*/{LAST_POLICY}")]
    return sorted({file.parent for file in files})


def _policies_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.safetensors"))  # macOS leaves hidden twins on some disks


def _nothing_at(path: Path, key: str) -> UserError:
    problem = "this folder holds no policy" if path.is_dir() else "there is no such file or folder"
    return UserError(
        f"{key}={path}: {problem}. Give a .safetensors file, or a run's folder with "
        f"{BEST_POLICY} or {LAST_POLICY} in it."
    )
