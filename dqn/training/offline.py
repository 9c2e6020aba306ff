"""Takes a stored run's replay buffer as the data of an offline run."""

from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from dqn.callbacks.callback import Callback, overrides
from dqn.config.settings import VARIANT_KEYS, TrainConfig
from dqn.config.validation import as_override, dotted, override
from dqn.errors import UserError
from dqn.replay.buffer import Replay
from dqn.replay.layout import steps_ahead
from dqn.storage import run_dir
from dqn.storage.folder import Folder
from dqn.training.checkpoint import read_state, restore_replay

_IMMATERIAL = ("preprocess.name", "preprocess.info_frames")
_OF_THE_GAME = ("game", "env.wrappers", *(f"env.{key}" for key in VARIANT_KEYS))


def open_source(
    path: Path, config: TrainConfig, callbacks: Collection[Callback]
) -> tuple[TrainConfig, dict[str, Any]]:
    """The settings with the source's buffer size and episode rules, and the source's state."""
    for each in (it for it in callbacks if it.affects_result):
        if overrides(each, "choose_actions", "collect"):
            raise UserError(
                f"{type(each).__name__} chooses actions or collects steps, and an offline run has "
                "none. Use it in the source's run, or change the data in transform_batch."
            )
    source = _read_source(path, config)
    if source.callbacks:
        names = " and ".join(source.callbacks)
        print(f"Note: the source ran with {names}. Its buffer holds any rewards they changed.")
    state = read_state(path)
    saved, num_envs = state["replay"], int(source.env.num_envs)
    first = saved["chunks"][0][1] if saved["chunks"] else saved["start"]
    stop = saved["start"] + saved["tail"]["ages"].shape[1]
    # The oldest transition needs the frames before it, and the newest needs the steps after it.
    ahead = steps_ahead(config, [each.sequence_steps for each in callbacks])
    rows = stop - first - ahead - (config.preprocess.stack - 1 if first else 0)
    if rows < 1:
        raise UserError(f"offline.source={path}: its replay buffer has no whole transition yet.")
    most = (source.agent.rollout_steps or 0) * num_envs or source.replay.capacity
    taken = {"replay.capacity": min(rows * num_envs, most), "replay.warmup_steps": 0}
    for key in ("num_envs", "max_episode_frames", "terminal_on_life_loss"):
        taken[f"env.{key}"] = getattr(source.env, key)
    return override(config, taken), state


def load_source(replay: Replay, path: Path, state: Mapping[str, Any]) -> None:
    """The run then saves it with its own state, and no longer needs the source."""
    with closing(Folder(path)) as folder:
        restore_replay(replay, folder, state)
    replay.extras.declare_as_stored(state["loop"].get("extras", []))


def _read_source(path: Path, config: TrainConfig) -> TrainConfig:
    if not (path / run_dir.STATE).is_file():
        raise UserError(
            f"offline.source={path}: there is no {run_dir.STATE} here. Give the folder of a run "
            "that still has its training state."
        )
    source = run_dir.read_config(path)
    theirs, ours = dotted(source), dotted(config)
    keys = (key for key in ours if key in _OF_THE_GAME or key.startswith("preprocess."))
    if unlike := [key for key in keys if key not in _IMMATERIAL and ours[key] != theirs[key]]:
        lines = "".join(
            f"\n  {as_override(key, theirs[key])} there, {ours[key]} here" for key in unlike
        )
        raise UserError(
            f"offline.source={path} has another game or other preprocessing:{lines}\n"
            "Give this run the source's values."
        )
    return source
