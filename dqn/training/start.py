"""Starts the run that a command asks for, or resumes it, or finds it finished."""

import errno
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from dqn.callbacks.callback import Callback
from dqn.callbacks.callback_set import make_callbacks
from dqn.callbacks.controls import Controls
from dqn.config.differences import ignored_keys
from dqn.config.settings import SHARES_OF_STEPS, TrainConfig
from dqn.config.validation import dotted, parse
from dqn.errors import DISK_ERRORS, UserError
from dqn.storage import run_dir
from dqn.storage.folder import Folder
from dqn.system import devices
from dqn.system.job_resources import current_resources
from dqn.system.seeding import TORCH_GENERATOR
from dqn.system.signals import StopRequest, stop_requests
from dqn.training import build, metrics, offline, own_code
from dqn.training.checkpoint import read_state
from dqn.training.launch import Launch
from dqn.training.paths import choose_path
from dqn.training.resume_rules import (
    Request,
    continue_settings,
    finished_notice,
    is_finished,
    left_open,
    may_shrink,
    refuse_changes,
)


def train(
    request: Request, trainer: Controls | None = None, owns_process: bool = False
) -> dict[str, Any]:
    """Returns the finished run's summary."""
    path = request.config.run_dir
    _say(request.notes)
    if is_finished(request):
        print(finished_notice(request))
        return run_dir.read_summary(path)
    with stop_requests(owns_process) as stop:
        stop.check()
        with run_dir.claim(path) as folder:
            try:
                summary = (_resume if _has_begun(request) else _begin)(
                    request, folder, stop, trainer or Controls()
                )
            except torch.OutOfMemoryError:
                raise UserError(
                    "The GPU ran out of memory. The last checkpoint is intact. Free the GPU, or "
                    "add replay.on_host=true to the same command to continue from it. A new run "
                    "needs less with a lower env.num_envs or agent.batch_size."
                ) from None
            except OSError as error:
                raise _explained(error, folder) from None
        stop.check()
    return summary


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Note: {note}")


def _explained(error: OSError, folder: Folder) -> Exception:
    if error.errno in (errno.ENOENT, errno.ESTALE) and folder.has_moved:
        return UserError(
            f"{folder.path} was deleted, or moved to another disk, while the run trained. If you "
            "have a copy, give that as run_dir to continue from its last save."
        )
    if error.errno in DISK_ERRORS:
        return UserError(
            f"Cannot write to {folder.path}: {error.strerror}. The last checkpoint is intact. "
            "Make room or fix the disk, then run the same command to continue from it."
        )
    return error


def _has_begun(request: Request) -> bool:
    """A run killed before its first save has not, and has nothing to lose."""
    path = request.config.run_dir
    return (path / run_dir.STATE).exists() or run_dir.read_summary(path).get("steps", 0) > 0


def _begin(
    request: Request, folder: Folder, stop: StopRequest, trainer: Controls
) -> dict[str, Any]:
    with ExitStack() as opened:
        with TORCH_GENERATOR:
            callbacks = make_callbacks(request.config, request.callbacks)
            config = offline.fit_to_source(request.config, callbacks.values())
            config = build.resolve(config, callbacks.values())
            loop = build.build_loop(config, callbacks=callbacks.values())
            opened.callback(loop.envs.close)
            launch = Launch(loop, folder, stop, left_open(request.config), callbacks, trainer)
            opened.callback(launch.close)
        return launch.execute()


def _resume(
    request: Request, folder: Folder, stop: StopRequest, trainer: Controls
) -> dict[str, Any]:
    with ExitStack() as opened:
        with TORCH_GENERATOR:
            state = read_state(request.config.run_dir)
            config, callbacks = _settings_to_continue(request, state)
            launches, first_open = state["sitting"], state["origin"]["left_open"]
            loop = build.build_loop(config, launches_before=launches, callbacks=callbacks.values())
            opened.callback(loop.envs.close)
            launch = Launch(loop, folder, stop, first_open, callbacks, trainer)
            opened.callback(launch.close)
            launch.load_state_dict(state)
        state.clear()  # or its arrays would stay in memory for the whole run
        return launch.execute()


def _settings_to_continue(
    request: Request, state: Mapping[str, Any]
) -> tuple[TrainConfig, dict[str, Callback]]:
    """Resolved, and with a note on whatever may change the result."""
    path = request.config.run_dir
    config = _settings(request, state["origin"])
    own_code.check_stored_code(config, own_code.named_alike(request.config, config))
    callbacks = make_callbacks(config, request.callbacks)
    config = build.resolve(config, callbacks.values())
    new_path = choose_path(config, callbacks.values()).name
    saved = replace(parse(TrainConfig, state["config"]), run_dir=path)
    if saved.offline.source:  # its buffer has the size of its data
        config = replace(config, replay=replace(config.replay, capacity=saved.replay.capacity))
    edited = dotted(replace(config, precision=saved.precision))
    may_shrink(old := dotted(saved), edited)
    refuse_changes(old, edited, f"The edited {run_dir.CONFIG}")
    if config.replay.capacity < saved.replay.capacity:
        print(
            f"Note: replay.capacity was {saved.replay.capacity} and is {config.replay.capacity}. "
            "The oldest transitions are dropped, so results will differ from an unchanged run's."
        )
    # The replay buffer is sized by `steps`, and has to hold all that was saved.
    config = replace(config, steps=max(config.steps, state["loop"]["steps"]))
    if changes := _platform_changes(saved, state["origin"], config, new_path):
        print(
            f"Note: {'; '.join(changes)}. The run continues, but results may differ from an "
            "uninterrupted run."
        )
    if config.steps != saved.steps and (schedules := _fixed_schedules(config, state["origin"])):
        print(
            f"Note: {' and '.join(schedules)} came from the steps that this run began with, and "
            "will not stretch. For schedules that fit the new steps, give a new run_dir."
        )
    if change := own_code.changed_code(path, config, request.callbacks):
        _say([f"{change}. It continues with today's code, and keeps a copy of that too."])
    share = current_resources()
    if new_path != "fused" and share.jobs > 1 and int(config.threads) > share.threads:
        print(
            f"Note: to continue exactly, it keeps threads={config.threads}, more than its share "
            f"of the cores. threads={share.threads} would be faster."
        )
    return config, callbacks


def _settings(request: Request, origin: dict[str, Any]) -> TrainConfig:
    stored = replace(run_dir.read_config(request.config.run_dir), run_dir=request.config.run_dir)
    device = devices.pick_device(request.config.device, trains=True)
    moved = _machine(origin["hardware"]) != _machine(devices.describe(device))
    return continue_settings(request, stored, origin, moved)


def _fixed_schedules(config: TrainConfig, origin: dict[str, Any]) -> list[str]:
    values = dotted(config)
    fixed = origin["left_open"].keys() - ignored_keys(values)
    return [f"{key}={values[key]}" for key in SHARES_OF_STEPS if key in fixed]


def _machine(description: dict[str, Any]) -> dict[str, Any]:
    """The hardware that a result depends on; an upgraded kernel changes nothing."""
    return {key: value for key, value in description.items() if key != "system"}


def _platform_changes(
    saved: TrainConfig, origin: dict[str, Any], config: TrainConfig, path: str
) -> list[str]:
    old = dotted(saved) | _machine(origin["hardware"]) | origin["versions"]
    new = {key: getattr(config, key) for key in ("device", "learner", "precision", "threads")}
    new |= _machine(devices.describe(torch.device(config.device))) | metrics.versions()
    del new["cores"]  # only the number of threads matters
    if path == "fused":
        del new["threads"]
    if config.learner != "compiled":
        del new["numba"]
    elif saved.learner == "compiled":
        old["its path"], new["its path"] = origin.get("path", "fused"), path
    old.setdefault("numba", new.get("numba"))  # which not every stored run names
    for each in (old, new):
        each["device"] = torch.device(each["device"]).type  # nor which of two identical GPUs it is
    return [f"{key} was {old[key]} and is {new[key]}" for key in new if old[key] != new[key]]
