"""A sweep from start to end: its checks, its jobs, its table and its exit status."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from dqn.config.settings import TrainConfig
from dqn.errors import UserError
from dqn.sweeping import resources, table
from dqn.sweeping.defaults import apply_defaults
from dqn.sweeping.job import Job, Record, say
from dqn.sweeping.local import LocalLauncher
from dqn.sweeping.planning import Planner
from dqn.system.job_resources import JobResources

_TRIALS_AT_ONCE_ON_SUBMITIT = 4


def run_sweep(master: DictConfig, loader: ConfigLoader) -> None:
    sweeper, launcher = master.hydra.sweeper.chosen, resources.launcher_kind(master.hydra.launcher)
    if launcher == "SlurmLauncher" and not shutil.which("srun"):
        raise UserError(
            "hydra/launcher=submitit_slurm: Slurm's srun is not installed here. Run this on a "
            "cluster's login node, or use hydra/launcher=joblib."
        )
    apply_defaults(master, loader)
    (_run_search if sweeper == "OptunaSweeper" else _run_grid)(master, Planner(master, loader))


def _run_grid(master: DictConfig, planner: Planner) -> None:
    jobs = planner.grid()
    configs = [job.request.config for job in jobs if isinstance(job, Job)]
    sweep = _Sweep(master, configs, count=len(configs) or 1)
    pace = "" if sweep.on_submitit else f", {sweep.jobs_at_once} at a time"
    print(f"Sweeping {len(jobs)} job{'s' * (len(jobs) > 1)}{pace}.", flush=True)
    try:
        records = sweep.run(jobs, master.hydra.sweeper.max_batch_size)
    finally:
        print(table.summary(sweep.records.values(), None), flush=True)
    if unfinished := sum(record.status != "finished" for record in records):
        raise UserError(f"{unfinished} of {len(records)} jobs did not finish.")


def _run_search(master: DictConfig, planner: Planner) -> None:
    from dqn.sweeping.search import Search, check_search  # Optuna is an extra

    settings, common = master.hydra.sweeper, check_search(master, planner)
    sweep = _Sweep(master, [common], count=settings.n_jobs or settings.n_trials or 1)
    search = Search(settings, planner, common)
    at_once = _TRIALS_AT_ONCE_ON_SUBMITIT if sweep.on_submitit else sweep.jobs_at_once
    try:
        search.optimize(sweep.run, settings.n_jobs or at_once)
    finally:
        print(table.summary(sweep.records.values(), search.best()), flush=True)
    # Some trials are bound to diverge, so a search fails only if they all do.
    if not search.best():
        raise UserError("No trial gave a score.")
    search.write_best(Path(master.hydra.sweep.dir) / "optimization_results.yaml")


class _Sweep:
    def __init__(self, master: DictConfig, configs: list[TrainConfig], count: int) -> None:
        """For up to `count` jobs at a time, with settings like `configs`."""
        launcher, folder = master.hydra.launcher, Path(master.hydra.sweep.dir).absolute()
        self.on_submitit = "submitit_folder" in launcher
        self.jobs_at_once = at_once = resources.fit_launcher(launcher, configs, count)
        self.records: dict[int, Record] = {}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            OmegaConf.save(master, folder / "multirun.yaml")
        except OSError as error:
            raise UserError(
                f"hydra.sweep.dir={folder}: cannot write there ({error.strerror}). "
                "Give a folder that you may write to."
            ) from None
        lock_file = str(folder / "memory.lock")
        slots = [JobResources(at_once, slot, lock_file) for slot in range(at_once)]
        if self.on_submitit:
            from dqn.sweeping.cluster import SubmititLauncher  # submitit is an extra

            self._launch = SubmititLauncher(launcher, slots).launch
        else:
            self._launch = LocalLauncher(launcher, slots).launch

    def run(self, jobs: Sequence[Job | Record], batch_size: int | None = None) -> list[Record]:
        numbered, waiting = dict(enumerate(jobs, len(self.records))), {}
        for number, job in numbered.items():
            if isinstance(job, Record):
                self.records[number] = job
                say(job.label, f"Error: {job.error}")
            else:
                self.records[number], waiting[number] = job.record("not started"), job
        while waiting:
            batch: dict[int, Job] = {}
            for number, job in list(waiting.items()):
                # A search may draw a trial twice at once. The second waits, and takes its score.
                is_duplicate = any(job.run_dir == other.run_dir for other in batch.values())
                if is_duplicate or len(batch) == batch_size:
                    continue
                if record := waiting.pop(number).skip():
                    self.records[number] = record
                else:
                    batch[number] = job
            if batch:
                self._launch(batch, self.records)
        return [self.records[number] for number in numbered]
