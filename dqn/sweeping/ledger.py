"""What a sweep's processes tell each other, through files in its folder.

Hydra's launchers hand back results only once every job has ended, and none after a Ctrl-C.
"""

import hashlib
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from dqn.storage.atomic import write_json
from dqn.system.job_resources import Share
from dqn.system.locks import hold_lock


@dataclass(frozen=True)
class Terms:
    """What every job needs to know of its sweep."""

    swept_keys: list[str]
    jobs_at_once: int  # on one machine
    on_submitit: bool
    supervisor_pid: int
    environment: dict[str, str]  # variables that the launcher would lose

    def label(self, overrides: Sequence[str]) -> str:
        swept = (each for each in overrides if each.partition("=")[0] in self.swept_keys)
        return " ".join(swept) or "job"


@dataclass(frozen=True)
class Record:
    label: str
    status: str  # "not started", "in use", or one of a run's
    folder: str | None = None
    score: float | None = None  # of the final evaluation
    error: str | None = None


class Ledger:
    def __init__(self, sweep_dir: Path) -> None:
        self._folder = sweep_dir / ".ledger"

    def open(self, terms: Terms) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)  # where `hydra.sweep.dir` is used again
        self._folder.mkdir(parents=True)
        write_json(self._folder / "terms.json", asdict(terms))

    def terms(self) -> Terms:
        return Terms(**json.loads((self._folder / "terms.json").read_bytes()))

    def write(self, job: int, record: Record) -> None:
        write_json(self._folder / f"job-{job}.json", asdict(record))

    def read(self, job: int) -> Record | None:
        with suppress(FileNotFoundError):
            return Record(**json.loads((self._folder / f"job-{job}.json").read_bytes()))
        return None

    def records(self) -> dict[int, Record]:
        jobs = sorted(int(file.stem.removeprefix("job-")) for file in self._folder.glob("job-*"))
        return {job: record for job in jobs if (record := self.read(job))}

    def summary_file(self, job: int) -> Path:
        return self._folder / f"summary-{job}.json"

    def mark(self, name: str) -> None:
        (self._folder / name).touch()

    def is_marked(self, name: str) -> bool:
        return (self._folder / name).exists()

    @contextmanager
    def share(self, jobs_at_once: int) -> Iterator[Share]:
        """Takes the lowest slot that no running job has."""
        if jobs_at_once == 1:
            yield Share()
            return
        for slot in itertools.count():
            with suppress(FileExistsError):  # a file and not the lock, which a share may lack
                (taken := self._folder / f"taken-{slot}").touch(exist_ok=False)
                break
        try:
            with hold_lock(self._folder / f"slot-{slot}", wait=True):
                yield Share(jobs_at_once, slot, str((self._folder / "memory").absolute()))
        finally:
            taken.unlink(missing_ok=True)

    def sole_use_of(self, run_dir: Path) -> AbstractContextManager[object]:
        """A search may draw the same trial twice at once. The second waits, and takes its score."""
        name = f"run-{hashlib.sha256(bytes(run_dir)).hexdigest()}"
        return hold_lock(self._folder / name, wait=True)

    def wait_for_running_jobs(self) -> None:
        for file in self._folder.glob("slot-*"):
            with hold_lock(file, wait=True):
                pass


STOP = "stop"  # every job is to save and end, and no other is to begin
KILL = "kill"  # a second Ctrl-C
