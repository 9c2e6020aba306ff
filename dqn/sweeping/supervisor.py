"""The command's side of a sweep: its checks before the first job, its signals, and its ending."""

import os
import shutil
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from dqn.cli.common import as_message
from dqn.config.settings import TrainConfig
from dqn.errors import UserError
from dqn.sweeping import planning, resources, table
from dqn.sweeping.ledger import KILL, STOP, Ledger, Record, Terms
from dqn.system.signals import STOP_SIGNALS, Stopped, StopRequest

if TYPE_CHECKING:
    from dqn.sweeping.search import Search

_WATCH_SECONDS = 2.0
_sweeps: list["_Sweep"] = []  # Hydra sends its callbacks to the jobs, so they can hold no state


class SweepStart(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        try:
            _sweeps.append(_Sweep(config))
        except (UserError, HydraException) as error:
            sys.exit(
                as_message(error, TrainConfig)
            )  # Hydra would turn an exception into a warning, and go on
        except Exception as error:
            raise BaseException("The sweep could not be planned.") from error  # likewise


def supervise(main: Callable[[], object]) -> None:
    """Runs Hydra's entry point. If it was a sweep, ends it with a table, however it ended."""
    try:
        main()
    except (Exception, KeyboardInterrupt) as error:
        if not _sweeps:
            raise
        _sweeps.pop().end(error)
    if _sweeps:
        _sweeps.pop().end(None)


class _Sweep:
    def __init__(self, master: DictConfig) -> None:
        launcher, sweeper = master.hydra.launcher, master.hydra.sweeper
        self._search: Search | None = None
        if launcher._target_.endswith("SlurmLauncher") and not shutil.which("srun"):
            raise UserError(
                "hydra/launcher=submitit_slurm: there is no srun here. Run this on a cluster's "
                "login node, or use hydra/launcher=joblib."
            )
        if "optuna" in sweeper._target_:
            from dqn.sweeping import search

            jobs, configs = [], [search.check_search(master)]
            count = sweeper.n_jobs or sweeper.n_trials
        else:
            jobs = planning.plan_grid(master)
            configs = [job.config for job in jobs if job.config]
            count = len(configs) or 1
        overrides = planning.sweep_overrides(master)
        self._terms = terms = Terms(
            swept_keys=[each.get_key_element() for each in overrides if each.is_sweep_override()],
            jobs_at_once=resources.fit_launcher(launcher, configs, count),
            on_submitit="submitit" in launcher._target_,
            supervisor_pid=os.getpid(),
            environment=resources.kept_environment(launcher),
        )
        self._folder = Path(master.hydra.sweep.dir)
        self._ledger = Ledger(self._folder)
        try:
            self._ledger.open(terms)
        except OSError as error:
            raise UserError(
                f"hydra.sweep.dir={self._folder}: cannot write there ({error.strerror}). "
                "Give a folder that you may write to."
            ) from None
        if jobs:
            self._announce(jobs)
        else:
            sweeper.n_jobs = sweeper.n_jobs or (4 if terms.on_submitit else terms.jobs_at_once)
            self._search = search.Search(master, configs[0])

        self._stop = StopRequest(on_second_ctrl_c=lambda: self._ledger.mark(KILL))
        if terms.on_submitit:
            print(f"The jobs' output is in {self._folder / '.submitit'}", flush=True)
            threading.Thread(target=self._watch, daemon=True).start()
        else:
            for number in STOP_SIGNALS:
                signal.signal(number, self._on_signal)

    def end(self, error: Exception | KeyboardInterrupt | None) -> None:
        if error and type(error).__module__.startswith("submitit"):
            self._wait_for_other_jobs(error)
            error = UserError(f"submitit reports: {' '.join(str(error).split())[:400]}")
        records = self._ledger.records()
        best = self._search.best() if self._search else None
        print(table.summary(records.values(), best), flush=True)
        if isinstance(error, KeyboardInterrupt):
            if self._terms.on_submitit:
                print("Jobs that are in Slurm's queue go on, until scancel stops them.")
            raise Stopped(self._stop.number or signal.SIGINT) from None
        # Optuna's own complaint, when it has no best trial to name, is a plain ValueError.
        if self._search and not best and (error is None or type(error) is ValueError):
            raise UserError("No trial gave a score.")
        if error:
            raise error
        # Some of a search's trials are bound to diverge.
        unfinished = sum(record.status != "finished" for record in records.values())
        if unfinished and not self._search:
            raise UserError(f"{unfinished} of {len(records)} jobs did not finish.")

    def _wait_for_other_jobs(self, error: BaseException) -> None:
        """Hydra's launcher gives up at the first job that left no result, as a cancelled one does.

        It keeps its submitted jobs to itself, so they are taken from its frame.
        """
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        launch = next((each.f_locals for each in frames if each.f_code.co_name == "launch"), {})
        for number, job in enumerate(launch.get("jobs", ()), launch.get("initial_job_idx", 0)):
            job.wait()
            record = self._ledger.read(number)
            if record and record.status in ("not started", "running"):
                cause = f"it was cancelled or killed; its log is {job.paths.stdout}"
                self._ledger.write(number, replace(record, status="failed", error=cause))

    def _announce(self, jobs: list[planning.PlannedJob]) -> None:
        terms = self._terms
        pace = "" if terms.on_submitit else f", {terms.jobs_at_once} at a time"
        print(f"Sweeping {len(jobs)} job{'s' * (len(jobs) > 1)}{pace}.", flush=True)
        for number, job in enumerate(jobs):
            label = terms.label(job.overrides)
            if job.config:
                self._ledger.write(number, Record(label, "not started", str(job.config.run_dir)))
            else:
                self._ledger.write(number, Record(label, "failed", error=job.refusal))
                print(f"[{label}] Error: {job.refusal}", flush=True)

    def _on_signal(self, number: int, frame: object) -> None:
        self._ledger.mark(STOP)
        self._stop.handle(number, frame)

    def _watch(self) -> None:
        """Says what becomes of jobs whose own output goes to files."""
        known = self._ledger.records()
        while True:
            time.sleep(_WATCH_SECONDS)
            for job, record in self._ledger.records().items():
                if known.get(job) != record:
                    print(table.news(record), flush=True)
                    known[job] = record
