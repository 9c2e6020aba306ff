"""Fills in what the training states of earlier releases lack, so that no other code has to."""

from importlib.metadata import version
from typing import Any

import numpy as np

from dqn.errors import UserError
from dqn.storage.folder import Folder
from dqn.storage.run_dir import EPISODES, EVALUATIONS
from dqn.storage.tables import salvage_columns
from dqn.system.arrays import Array
from dqn.training.score_table import COLUMNS, FRACTIONAL, csv_line, read_table


def upgrade(state: dict[str, Any], folder: Folder) -> None:
    config, loop, origin = state["config"], state["loop"], state["origin"]
    learner = config.get("learner", "torch")
    horizon = [config["agent"]["n_step"], config["agent"]["discount"]]
    _fill_in(state, callbacks={}, edits=[], harmless_hooks=[])
    _fill_in(state["metrics"], logged={}, stopped_short_of_steps=None)
    _fill_in(loop, lr=config["optimizer"]["lr"], horizon=horizon, extras=[])
    _fill_in(loop["agent"], own_loss={}, extras={}, frozen=None, gradient_norm=0)
    _fill_in(origin, path="fused" if learner == "compiled" else learner)
    _fill_in(origin["versions"], numba=version("numba"))
    if "tables" not in state:
        last_eval = state["policies"]["last_eval"] or {"step": 0}
        episodes = _table_from_file(folder, EPISODES, loop["steps"], state["metrics"]["episodes"])
        evaluations = _table_from_file(folder, EVALUATIONS, last_eval["step"])
        state["tables"] = {EPISODES: episodes, EVALUATIONS: evaluations}


def _fill_in(part: dict[str, Any], **defaults: Any) -> None:
    part |= defaults | part


def _table_from_file(folder: Folder, name: str, last_step: int, count: int | None = None) -> Array:
    """It should have `count` rows up to `last_step`, or if that is unknown, end at `last_step`."""
    try:
        rows = salvage_columns(read_table(folder, name), COLUMNS[name]).T
    except ValueError as error:
        raise UserError(
            f"{folder.path / name} is damaged ({error}). Nothing was changed. Put it back as it "
            "was, or delete it to go on without its rows."
        ) from None
    rows = rows[rows[:, 0] <= last_step]
    reached = int(rows[-1, 0]) if len(rows) else 0
    if reached < last_step if count is None else len(rows) < count:
        lacking = "rows" if count is None else f"{count - len(rows):,} of its {count:,} rows"
        print(
            f"Note: {folder.path / name} lacks {lacking}, which cannot be restored. It ends at "
            f"step {reached:,}, and the run had logged up to step {last_step:,}."
        )
    kinds = [float if column in FRACTIONAL else int for column in COLUMNS[name]]
    lines = (csv_line(kind(value) for kind, value in zip(kinds, row, strict=True)) for row in rows)
    return np.frombuffer(csv_line(COLUMNS[name]) + b"".join(lines), np.uint8)
