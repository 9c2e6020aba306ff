"""One job of a sweep, and the record of what became of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn.errors import UserError
from dqn.storage.run_dir import final_score, read_summary
from dqn.training.resume_rules import Request, finished_notice, is_finished


@dataclass(frozen=True)
class Record:
    label: str
    status: str  # "not started", "in use", or one of a run's
    folder: str | None = None
    score: float | None = None  # of the final evaluation
    error: str | None = None


@dataclass(frozen=True)
class Job:
    label: str  # its swept settings
    request: Request
    environment: dict[str, str]

    @property
    def run_dir(self) -> Path:
        return self.request.config.run_dir

    def record(self, status: str, score: float | None = None, error: str | None = None) -> Record:
        return Record(self.label, status, str(self.run_dir), score, error)

    def finished(self, summary: dict[str, Any]) -> Record:
        return self.record("finished", final_score(summary))

    def skip(self) -> Record | None:
        """Its record, if its folder already holds the run, or one that it cannot continue."""
        try:
            if not is_finished(self.request):
                return None
            say(self.label, finished_notice(self.request))
            return self.finished(read_summary(self.run_dir))
        except UserError as error:
            say(self.label, f"Error: {error}")
            return self.record("failed", error=str(error))


def say(label: str, text: str) -> None:
    # One write, so that jobs do not mix their lines.
    print("".join(f"[{label}] {line}\n" for line in text.splitlines()), end="", flush=True)
