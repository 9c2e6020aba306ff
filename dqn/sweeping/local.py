"""Runs a sweep's jobs on this machine. A stop signal saves them all."""

import signal
import threading

from joblib import Parallel, delayed
from omegaconf import DictConfig

from dqn.sweeping.child import run_in_child
from dqn.sweeping.job import Job, Record
from dqn.system.job_resources import JobResources
from dqn.system.signals import STOP_SIGNALS, StopRequest


class LocalLauncher:
    def __init__(self, settings: DictConfig, slots: list[JobResources]) -> None:
        # A thread only waits for its job's process, so joblib needs no processes of its own.
        options = {key: settings[key] for key in ("verbose", "timeout") if key in settings}
        self._parallel = Parallel(len(slots), backend="threading", **options)
        self._free, self._kill = slots, threading.Event()
        self._stop = StopRequest(on_second_ctrl_c=self._kill.set)
        for number in STOP_SIGNALS:
            signal.signal(number, self._stop.handle)

    def launch(self, jobs: dict[int, Job], records: dict[int, Record]) -> None:
        def run(number: int) -> None:
            resources = self._free.pop(0)  # there is one for each thread
            if not self._stop.number:
                records[number] = run_in_child(
                    jobs[number], resources, lambda: bool(self._stop.number), self._kill.is_set
                )
            self._free.append(resources)

        self._parallel(map(delayed(run), jobs))
        self._stop.check()
