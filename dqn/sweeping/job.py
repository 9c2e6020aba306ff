"""One job of a sweep, wherever its launcher has put it. Whatever befalls it goes in the ledger."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dqn.cli.compose import training_request
from dqn.errors import UserError
from dqn.storage import run_dir as folder
from dqn.sweeping.child import IN_USE, run_in_child
from dqn.sweeping.ledger import KILL, STOP, Ledger, Record
from dqn.system.job_resources import Share
from dqn.system.signals import STOP_SIGNALS, Stopped
from dqn.training.resume_rules import Request, finished_notice, is_finished


def run_job(composed: DictConfig) -> float | None:
    """Returns the final evaluation's mean score, which a search maximises."""
    return _Job(HydraConfig.get()).run(composed)


class _Job:
    def __init__(self, hydra: HydraConf) -> None:
        self._hydra, self._number = hydra, hydra.job.num
        self._ledger = Ledger(Path(hydra.sweep.dir))
        self._terms = self._ledger.terms()
        self._label = self._terms.label(hydra.overrides.task)
        self._folder: Path | None = None
        self._last_line = self._refusal = ""
        self._signals: list[int] = []  # that were meant for submitit

    def run(self, composed: DictConfig) -> float | None:
        if (planned := self._ledger.read(self._number)) and planned.status == "failed":
            return None  # refused, and reported, before any job began
        if not self._terms.on_submitit and os.getpid() != self._terms.supervisor_pid:
            for number in STOP_SIGNALS:  # if one of joblib's workers dies, it kills the others
                signal.signal(number, signal.SIG_IGN)
        with self._ledger.share(self._terms.jobs_at_once) as share:
            score = None if self._is_stopping() else self._attempt(composed, share)
        if self._is_stopping():
            self._ledger.wait_for_running_jobs()  # an exception makes joblib kill them
            raise Stopped(signal.SIGINT)
        return score

    def _attempt(self, composed: DictConfig, share: Share) -> float | None:
        try:
            request = training_request(composed, self._hydra)
            self._folder = request.config.run_dir
            with self._ledger.sole_use_of(self._folder):
                return self._finish(request, share)
        except UserError as error:
            self._say(f"Error: {error}")
            self._record("failed", error=str(error))
            return None

    def _finish(self, request: Request, share: Share) -> float | None:
        if is_finished(request):
            self._say(finished_notice(request))
            return self._record_finished(folder.read_summary(request.config.run_dir))
        train = self._train_on_submitit if self._terms.on_submitit else self._train
        if train(request, share) != 0:
            return None
        return self._record_finished(
            json.loads(self._ledger.summary_file(self._number).read_bytes())
        )

    def _train(self, request: Request, share: Share) -> int:
        self._record("running")
        status = run_in_child(
            request,
            self._ledger.summary_file(self._number),
            share.as_environment() | self._terms.environment,
            on_line=self._relay,
            should_stop=lambda: bool(self._signals) or self._is_stopping(),
            should_kill=lambda: self._ledger.is_marked(KILL),
        )
        if status - 128 in STOP_SIGNALS or (status < 0 and self._is_stopping()):
            self._record("interrupted")
        elif status < 0:
            self._record_kill(request.config.run_dir, signal.Signals(-status))
        elif status == IN_USE:
            self._say(f"{request.config.run_dir} is in use by another process, and is left to it.")
            self._record("in use", error="by another process")
        elif status > 0:
            self._record("failed", error=self._refusal or self._last_line)
        return status

    def _train_on_submitit(self, request: Request, share: Share) -> int:
        """submitit's handlers are called as they would have been, but only once the run is saved.

        That of SIGUSR2 requeues the job and exits. That of SIGTERM returns, since Slurm's first
        warning of a pre-emption may be all that comes, and then the run goes on.
        """
        while True:
            handlers = {
                number: signal.signal(number, lambda number, _: self._signals.append(number))
                for number in STOP_SIGNALS
            }
            try:
                status = self._train(request, share)
            finally:
                for number, handler in handlers.items():
                    signal.signal(number, handler)
            if status - 128 not in STOP_SIGNALS or not self._signals:
                return status
            while self._signals:
                signal.raise_signal(self._signals.pop(0))

    def _is_stopping(self) -> bool:
        if self._terms.on_submitit:  # its jobs outlive the command that submitted them
            return False
        return self._ledger.is_marked(STOP) or not psutil.pid_exists(self._terms.supervisor_pid)

    def _record_finished(self, summary: dict[str, Any]) -> float | None:
        last_eval = summary["last_eval"]  # an old one, if the run was extended without evaluation
        is_final = last_eval and last_eval["step"] == summary["steps"]
        score: float | None = last_eval["mean"] if is_final else None
        self._record("finished", score=score)
        return score

    def _record_kill(self, run_dir: Path, number: signal.Signals) -> None:
        error = f"killed by {number.name}" + ", perhaps for lack of memory" * (number == 9)
        self._say(f"Error: {error}. The same command continues it from its last save.")
        self._record("failed", error=error)
        with suppress(UserError, OSError), folder.claim(run_dir) as held:
            if (summary := folder.read_summary(run_dir)).get("status") == "running":
                folder.write_summary(held, summary | {"status": "failed", "error": error})

    def _record(self, status: str, score: float | None = None, error: str | None = None) -> None:
        place = str(self._folder) if self._folder else None
        self._ledger.write(self._number, Record(self._label, status, place, score, error))

    def _relay(self, line: str) -> None:
        self._last_line = line.rstrip()
        if line.startswith("Error: "):
            self._refusal = self._last_line.removeprefix("Error: ")
        self._say(self._last_line)

    def _say(self, text: str) -> None:
        # One write, so that jobs do not mix their lines.
        lines = "".join(f"[{self._label}] {line}\n" for line in text.splitlines())
        with suppress(OSError):  # in joblib's workers, whose reader may have gone
            print(lines, end="", flush=True)
