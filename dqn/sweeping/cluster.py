"""Runs a sweep's jobs through submitit. They outlive the command, and are requeued at a time limit.

Hydra's launcher for submitit gives up at the first job that leaves no result, as a cancelled one
does, so only its settings are used.
"""

import os
import signal
import time
from contextlib import suppress
from itertools import cycle
from typing import Any

import submitit
from omegaconf import DictConfig
from submitit.core.utils import FailedJobError, UncompletedJobError

from dqn.config.validation import as_dict
from dqn.errors import UserError
from dqn.storage.run_dir import read_summary
from dqn.sweeping import resources, table
from dqn.sweeping.child import run_in_child
from dqn.sweeping.job import Job, Record
from dqn.system.job_resources import JobResources
from dqn.system.signals import STOP_SIGNALS

_POLL_SECONDS = 2.0
_UNDER_WAY = ("running", "interrupted")
# submitit takes any other parameter only with the executor's name before it.
_SHARED = {"name", "timeout_min", "mem_gb", "nodes", "stderr_to_stdout"}
_SHARED |= {"cpus_per_task", "gpus_per_node", "tasks_per_node"}
_GPUS = "CUDA_VISIBLE_DEVICES"


class SubmititLauncher:
    def __init__(self, launcher: DictConfig, slots: list[JobResources]) -> None:
        self._slots = cycle(slots)
        cluster = "slurm" if resources.launcher_kind(launcher) == "SlurmLauncher" else "local"
        settings = as_dict(launcher, resolve=True)
        del settings["_target_"]
        folder, requeues = settings.pop("submitit_folder"), settings.pop("max_num_timeout", 0)
        self._executor = submitit.AutoExecutor(folder, cluster, slurm_max_num_timeout=requeues)
        names = {key: key if key in _SHARED else f"{cluster}_{key}" for key in settings}
        self._executor.update_parameters(**{names[key]: settings[key] for key in settings})
        # The local executor numbers the GPUs from 0, whichever ones the user has allowed.
        keeps_gpus = cluster == "local" and launcher.gpus_per_node and _GPUS in os.environ
        self._environment = {_GPUS: os.environ[_GPUS]} if keeps_gpus else {}
        print(f"The jobs' output is in {folder.removesuffix('/%j')}", flush=True)

    def launch(self, jobs: dict[int, Job], records: dict[int, Record]) -> None:
        for job in jobs.values():
            job.environment.update(self._environment)
        try:
            array = self._executor.map_array(_Task(), jobs.values(), self._slots)
            _watch(jobs, dict(zip(jobs, array, strict=True)), records)
        except FailedJobError as error:
            raise UserError(f"submitit reports: {' '.join(str(error).split())[:400]}") from None
        except KeyboardInterrupt:
            print("The jobs in Slurm's queue keep running. Use scancel to stop them.")
            raise


def _watch(jobs: dict[int, Job], pending: dict[int, Any], records: dict[int, Record]) -> None:
    """Prints each change of status, since the jobs' own output goes to files."""
    while pending:
        time.sleep(_POLL_SECONDS)
        for number in list(pending):
            job, record = jobs[number], records[number]
            with suppress(UserError, OSError):  # the job will report that
                if (status := read_summary(job.run_dir).get("status")) in _UNDER_WAY:
                    record = job.record(status)
            if pending[number].done():
                record = _result(job, pending.pop(number))
            if record != records[number]:
                records[number] = record
                print(table.news(record), flush=True)


def _result(job: Job, submitted: submitit.Job[Record]) -> Record:
    try:
        return submitted.results()[0]
    except (FailedJobError, UncompletedJobError):
        cause = f"it was cancelled, killed or out of requeues. Its log is {submitted.paths.stdout}"
        return job.skip() or job.record("failed", error=cause)  # it may have finished first


class _Task:
    def checkpoint(self, *arguments: object) -> submitit.helpers.DelayedSubmission:
        return submitit.helpers.DelayedSubmission(self, *arguments)  # requeues the same call

    def __call__(self, job: Job, slot: JobResources) -> Record:
        """submitit's handlers are called as they would have been, but only once the run is saved.

        That of SIGUSR2 requeues the job and exits. That of SIGTERM returns, since Slurm's first
        warning of a pre-emption may be all that comes, and then the run goes on.
        """
        received: list[int] = []
        while True:
            handlers = {
                number: signal.signal(number, lambda number, _: received.append(number))
                for number in STOP_SIGNALS
            }
            record = run_in_child(job, slot, lambda: bool(received), should_kill=lambda: False)
            for number, handler in handlers.items():
                signal.signal(number, handler)
            if record.status != "interrupted" or not received:
                return record
            while received:
                signal.raise_signal(received.pop(0))
