"""Starts the run that a command asks for, or resumes it, or finds it finished."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from dqn.algorithm.loop import TrainingLoop
from dqn.callbacks.callback import Callback
from dqn.callbacks.callback_set import make_callbacks
from dqn.callbacks.controls import Controls
from dqn.config.settings import TrainConfig
from dqn.config.validation import dotted, override, parse
from dqn.errors import DISK_ERRORS, UserError
from dqn.storage import run_dir
from dqn.storage.folder import Folder
from dqn.system import devices
from dqn.system.seeding import TORCH_LOCK
from dqn.system.signals import StopRequest, stop_requests
from dqn.training import build, metrics, offline, own_code
from dqn.training.checkpoint import read_state
from dqn.training.launch import Launch
from dqn.training.paths import choose_path
from dqn.training.resume_rules import (
    Request,
    auto_settings,
    continue_settings,
    finished_notice,
    is_finished,
    percentage_schedules,
    refuse_changes,
)
from dqn.training.upgrade import upgrade


def train(
    request: Request, trainer: Controls | None = None, owns_process: bool = False
) -> dict[str, Any]:
    """Returns the finished run's summary."""
    path = request.config.run_dir
    for note in request.notes:
        print(f"Note: {note}")
    if is_finished(request):
        print(finished_notice(request))
        return run_dir.read_summary(path)
    with stop_requests(owns_process) as stop:
        stop.check()
        with run_dir.claim(path) as folder:
            try:
                summary = _launch(request, folder, stop, trainer)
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


def _launch(
    request: Request, folder: Folder, stop: StopRequest, trainer: Controls | None
) -> dict[str, Any]:
    path, state = request.config.run_dir, {}
    # A run that was killed before its first save has nothing to lose, and starts again.
    if (path / run_dir.STATE).exists() or run_dir.read_summary(path).get("steps", 0) > 0:
        upgrade(state := read_state(path), folder)
    with ExitStack() as opened:
        with TORCH_LOCK:
            loop, callbacks = _stored_loop(request, state) if state else _new_loop(request)
            if loop.agent.device.type == "cuda":
                opened.enter_context(TORCH_LOCK)  # until the run ends
            opened.callback(loop.envs.close)
            auto = state["origin"]["left_open"] if state else auto_settings(request.config)
            launch = Launch(loop, folder, stop, auto, callbacks, trainer)
            opened.callback(launch.close)
            if state:
                launch.load_state_dict(state)
        del state  # or its arrays would stay in memory for the whole run
        return launch.execute()


def _new_loop(request: Request) -> tuple[TrainingLoop, dict[str, Callback]]:
    config, source_state = request.config, None
    callbacks = make_callbacks(config, request.callbacks)
    if source := config.offline.source:
        config, source_state = offline.open_source(source, config, callbacks.values())
    config = build.resolve(config, callbacks.values())
    loop = build.build_loop(config, callbacks=callbacks.values(), source_state=source_state)
    return loop, callbacks


def _stored_loop(
    request: Request, state: Mapping[str, Any]
) -> tuple[TrainingLoop, dict[str, Callback]]:
    """Built from the run's own settings, and still without its state."""
    path, origin = request.config.run_dir, state["origin"]
    stored = replace(run_dir.read_config(path), run_dir=path)
    device = devices.pick_device(request.config.device, trains=True)
    moved = _hardware(origin["hardware"]) != _hardware(devices.describe(device))
    moved |= torch.device(state["config"]["device"]).type != device.type  # as from a Mac's GPU
    config = continue_settings(request, stored, origin, moved)
    own_code.check_stored_code(config, own_code.named_alike(request.config, config))
    callbacks = make_callbacks(config, request.callbacks)
    config = build.resolve(config, callbacks.values())

    saved = replace(parse(TrainConfig, state["config"]), run_dir=path)
    if saved.offline.source:  # its buffer has the size of its data
        config = override(config, {"replay.capacity": saved.replay.capacity})
    edited = dotted(replace(config, precision=saved.precision))
    refuse_changes(dotted(saved), edited, f"The edited {run_dir.CONFIG}", may_shrink=True)
    # The replay buffer is sized by `steps`, and has to hold all that was saved.
    config = replace(config, steps=max(config.steps, state["loop"]["steps"]))
    for note in _notes(saved, config, origin, choose_path(config, callbacks.values()).name):
        print(f"Note: {note}")
    if change := own_code.changed_code(path, config, request.callbacks):
        print(f"Note: {change}. The run continues with the new code, and keeps a copy of it too.")
    loop = build.build_loop(config, launches_before=state["sitting"], callbacks=callbacks.values())
    return loop, callbacks


def _notes(
    saved: TrainConfig, config: TrainConfig, origin: Mapping[str, Any], path: str
) -> Iterator[str]:
    """On whatever may make the result differ from that of an uninterrupted run."""
    if config.replay.capacity < saved.replay.capacity:
        yield (
            f"replay.capacity was {saved.replay.capacity} and is {config.replay.capacity}. "
            "The oldest transitions are dropped, so results will differ from an unchanged run's."
        )
    old = _platform(saved, origin["hardware"], origin["versions"], origin["path"])
    new = _platform(config, devices.describe(torch.device(config.device)), metrics.versions(), path)
    changed = [key for key in new if key in old and old[key] != new[key]]
    if changes := "; ".join(f"{key} was {old[key]} and is {new[key]}" for key in changed):
        yield f"{changes}. The run continues, but results may differ from an uninterrupted run."
    schedules = percentage_schedules(dotted(config), origin["left_open"])
    if config.steps != saved.steps and schedules:
        yield (
            f"{' and '.join(f'{key}={value}' for key, value in schedules.items())} came from the "
            "steps that this run began with, and will stay as it is. For schedules that fit the "
            "new steps, give a new run_dir."
        )


def _platform(
    config: TrainConfig, machine: Mapping[str, Any], versions: Mapping[str, str], path: str
) -> dict[str, Any]:
    """What the last bits of a result depend on, beside the experiment's own settings."""
    platform = {key: getattr(config, key) for key in ("learner", "precision", "threads")}
    platform |= {"device": torch.device(config.device).type, **_hardware(machine), **versions}
    del platform["cores"]  # only the number of threads matters
    if path == "fused":  # whose results are the same on any number of threads
        del platform["threads"]
    if config.learner == "compiled":
        return platform | {"the compiled learner's path": path}
    return {key: value for key, value in platform.items() if key != "numba"}


def _hardware(machine: Mapping[str, Any]) -> dict[str, Any]:
    """An upgraded operating system changes no result."""
    return {key: value for key, value in machine.items() if key != "system"}
