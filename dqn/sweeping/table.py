"""How a sweep's jobs are reported."""

import os
from collections.abc import Collection
from pathlib import Path

from tabulate import tabulate

from dqn.sweeping.job import Record
from dqn.system.shell import path_argument


def news(record: Record) -> str:
    score = "" if record.score is None else f", with a score of {record.score:.2f}"
    colon = ":" * (record.status == "failed")
    cause = f"{colon} {record.error}" if record.error else ""
    return f"[{record.label}] {record.status}{score}{cause}"


def summary(records: Collection[Record], best_trial: str | None) -> str:
    rows = [
        {
            "job": record.label,
            "status": record.status,
            "score": "-" if record.score is None else f"{record.score:.2f}",
            "folder": record.folder if record.folder and Path(record.folder).is_dir() else "-",
        }
        for record in records
    ]
    lines = [news(record) for record in records if record.error]
    if rows:
        align = ("left", "left", "right", "left")
        lines = ["", tabulate(rows, "keys", disable_numparse=True, colalign=align), "", *lines]
    if best_trial:
        lines.append(best_trial)
    if any(record.status in ("not started", "running", "interrupted") for record in records):
        lines.append("The same command continues the sweep.")
    if parents := [Path(row["folder"]).absolute().parent for row in rows if row["folder"] != "-"]:
        lines.append(f"Compare the runs with: python -m dqn.report {_runs(parents)} out=report")
    return "\n".join(lines)


def _runs(parents: list[Path]) -> str:
    root = Path(os.path.commonpath(parents))
    return path_argument(
        "runs", root.relative_to(Path.cwd()) if root.is_relative_to(Path.cwd()) else root
    )
