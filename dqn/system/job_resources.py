"""This process's part of a machine on which a sweep runs several jobs at once."""

import json
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

from dqn.system.cgroups import usable_cores
from dqn.system.locks import hold_lock

_VARIABLE = "DQN_JOB_RESOURCES"


@dataclass(frozen=True)
class JobResources:
    jobs: int = 1  # that run at once
    slot: int = 0  # no other running job has the same
    lock_file: str = ""

    @property
    def cores(self) -> int:
        each, left_over = divmod(usable_cores(), self.jobs)
        return max(1, each + (self.slot < left_over))

    @property
    def threads(self) -> int:
        """The same in every slot, since a result's last bits depend on it."""
        return max(1, usable_cores() // self.jobs)

    def one_at_a_time(self) -> AbstractContextManager[object]:
        return hold_lock(Path(self.lock_file), wait=True) if self.jobs > 1 else nullcontext()

    def as_environment(self) -> dict[str, str]:
        threads = {"OMP_NUM_THREADS": str(self.threads)} if self.jobs > 1 else {}
        return {_VARIABLE: json.dumps(asdict(self)), **threads}


def current_resources() -> JobResources:
    return JobResources(**json.loads(os.environ.get(_VARIABLE, "{}")))
