"""`dqn.load_run`"""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal

import torch

from dqn.config.settings import TARGET, TrainConfig
from dqn.config.validation import read_only
from dqn.errors import UserError
from dqn.policies.policy import Edit, Policy, load_policy
from dqn.replay.buffer import Transitions
from dqn.storage import run_dir
from dqn.storage.finding import find_policy
from dqn.storage.tables import read_columns, read_metrics
from dqn.system.arrays import Array
from dqn.training import stored_replay
from dqn.training.score_table import COLUMNS, FRACTIONAL


class Run:
    """A run's folder. Each member reads it again, so it can follow a run that is training."""

    def __init__(self, path: Path, trusted: TrainConfig | None = None) -> None:
        """The code that the `trusted` settings name may be imported."""
        self.path = path.absolute()
        self._network = trusted and trusted.network.custom and trusted.network.custom[TARGET]
        self._wrappers = [each[TARGET] for each in trusted.env.wrappers] if trusted else []

    def __repr__(self) -> str:
        return f"dqn.load_run({str(self.path)!r})"

    @property
    def summary(self) -> dict[str, Any]:
        return run_dir.read_summary(self.path)

    @property
    def config(self) -> Any:
        return read_only(run_dir.read_config(self.path))

    @property
    def episodes(self) -> dict[str, Array]:
        """The columns of `episodes.csv`, as `pandas.DataFrame` takes them."""
        return self._table(run_dir.EPISODES)

    @property
    def evaluations(self) -> dict[str, Array]:
        return self._table(run_dir.EVALUATIONS)

    @property
    def metrics(self) -> dict[str, dict[str, Array]]:
        """By name, the columns `step` and `value`."""
        found = read_metrics(self.path, self._is_closed).items()
        return {
            name: {"step": steps.astype(int), "value": values} for name, (steps, values) in found
        }

    def policy(
        self,
        which: Literal["best", "last"] = "best",
        device: str | torch.device = "cpu",
        *,
        network: str | Edit | None = None,
        wrappers: Collection[str] = (),
    ) -> Policy:
        """The last two are as in `dqn.load_policy`. After `fit`, its own need not be named."""
        if which not in ("best", "last"):
            raise UserError(f"which={which!r}: give 'best' or 'last'.")
        path = self.path / run_dir.LAST_POLICY if which == "last" else self.path
        networks = [each for each in (network, self._network) if each]
        return load_policy(
            find_policy(path, "run"), device, network=networks, wrappers=wrappers or self._wrappers
        )

    def replay_episodes(self) -> Iterator[stored_replay.StoredEpisode]:
        """Those in the saved replay buffer, as they end. It is read a chunk at a time."""
        return stored_replay.episodes(self.path)

    def replay_transitions(self, chunk_size: int = 1024) -> Iterator[Transitions]:
        """The same as one-step transitions, at most `chunk_size` at a time."""
        return stored_replay.transitions(self.path, chunk_size)

    @property
    def _is_closed(self) -> bool:
        return self.summary.get("status") != "running"

    def _table(self, name: str) -> dict[str, Array]:
        columns = read_columns(self.path / name, COLUMNS[name], self._is_closed)
        pairs = zip(COLUMNS[name], columns, strict=True)
        return {key: each if key in FRACTIONAL else each.astype(int) for key, each in pairs}


def load_run(path: str | Path) -> Run:
    """It runs no code that the folder names."""
    path = Path(path).expanduser()
    if not run_dir.is_run(path):
        raise UserError(f"{path} is not a run. Give a folder with {run_dir.SUMMARY} in it.")
    run_dir.read_summary(path)  # refuses a newer format
    return Run(path)
