"""What a command asks for, and what that means for a run that has already begun.

A run resumes from its own settings, not from today's recipes. Only the user's overrides are
compared with them, so a run can still resume after its recipe is retuned.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from dqn.config.differences import ignored_keys, is_result_independent
from dqn.config.settings import OBJECT, SHARES_OF_STEPS, TrainConfig, shares_in_steps
from dqn.config.validation import dotted, override
from dqn.environments.stored import refuse_changed_spaces
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.training.own_code import changed_code


@dataclass(frozen=True)
class Request:
    config: TrainConfig
    overrides: Collection[str] = ()  # dotted keys: typed, in the user's file, or unlike the recipe
    notes: Sequence[str] = ()  # for the user, on how it was understood
    callbacks: Mapping[str, Any] = field(default_factory=dict)  # made in Python, by name
    names_folder: bool = True  # the user gave a run_dir


def is_finished(request: Request) -> bool:
    """Whether its folder already holds the run that it asks for. It writes nothing."""
    path = request.config.run_dir
    refuse_changed_spaces(path, request.config.setup)
    summary = run_dir.read_summary(path) if run_dir.is_run(path) else {}
    if summary.get("status") != "finished":
        return False
    stored = replace(run_dir.read_config(path), run_dir=path)
    reached = stored.steps if summary.get("stopped_early") else summary["steps"]
    if (request.config if "steps" in request.overrides else stored).steps > reached:
        return False
    asked = continue_settings(request, stored, summary, moved=False)
    refuse_changes(dotted(stored), {"replay.capacity": asked.replay.capacity}, "This command")
    return True


def finished_notice(request: Request) -> str:
    path = request.config.run_dir
    steps, asked = run_dir.read_summary(path)["steps"], request.config.steps
    more = (
        f"Adding the recipe's steps={asked}"
        if asked > run_dir.read_config(path).steps
        else "A larger steps"
    )
    notice = (
        f"The run in {path} is already finished, at step {steps:,}, and is left as it is. "
        f"{more} extends it."
    )
    if change := changed_code(path, run_dir.read_config(path), request.callbacks):
        notice += f"\nNote: {change}. To train with today's code, give a new run_dir."
    return notice


def left_open(config: TrainConfig) -> dict[str, str]:
    """The settings that the machine or `steps` will decide: each `auto` and percentage."""
    values = dotted(config).items()
    return {
        key: value
        for key, value in values
        if value in ("auto", "fastest") or (key in SHARES_OF_STEPS and isinstance(value, str))
    }


def continue_settings(
    request: Request, stored: TrainConfig, origin: Mapping[str, Any], moved: bool
) -> TrainConfig:
    """The stored settings with what may change. `moved` says that the hardware has changed."""
    asked, old, first_open = dotted(request.config), dotted(stored), origin["left_open"]
    if not request.names_folder and request.config.steps != stored.steps:
        _refuse_other_schedules(request.config, old, first_open)
    # A run that names fewer of a Python callback's arguments is from before it recorded them all.
    made_in_python = tuple(key.removesuffix(OBJECT) for key in old if key.endswith(OBJECT))
    asked = {k: each for k, each in asked.items() if k in old or not k.startswith(made_in_python)}
    switched_off = (key for key in request.overrides if key in old and key not in asked)
    asked |= dict.fromkeys(switched_off)
    asked.pop("callbacks", None)
    overrides = {
        key: value
        for key, value in asked.items()
        if key in request.overrides and value not in ("auto", first_open.get(key, "auto"))
    }
    if moved:
        old["precision"] = overrides.get("precision", old["precision"])
    may_shrink(old, overrides)
    refuse_changes(old, overrides, "This command")
    accepted = {
        key: value
        for key, value in overrides.items()
        if is_result_independent(key) or key in ("precision", "replay.capacity")
    }

    changes = {key: asked[key] for key in ("run_dir", "device")} | {"env.workers": "auto"}
    if "learner" in request.overrides:
        changes["learner"] = asked["learner"]
    elif moved or stored.learner != "torch":  # which it stays, while its kernels can run
        changes["learner"] = "auto"
    is_fused = stored.learner == "compiled" and origin.get("path", "fused") == "fused"
    if is_fused and "threads" in first_open:  # no result depends on them
        changes["threads"] = "auto"
    if moved:
        if stored.precision == "bfloat16":  # emulated, it would be several times slower
            changes["precision"] = "fastest"
        changes |= {key: first_open[key] for key in ("precision", "threads") if key in first_open}
    return override(stored, changes | accepted)


def _refuse_other_schedules(
    config: TrainConfig, old: Mapping[str, Any], first_open: Mapping[str, str]
) -> None:
    """A run keeps the schedules of its first `steps`, and the command as typed has others."""
    new = dotted(config) | shares_in_steps(config)
    shares = first_open.keys() & set(SHARES_OF_STEPS) - ignored_keys(old)
    if changed := sorted(key for key in shares if new[key] != old[key]):
        lines = "".join(f"\n  {key}: {old[key]} in the run, {new[key]} now" for key in changed)
        raise UserError(
            f"The run in {old['run_dir']} took its schedules as shares of fewer or more steps:"
            f"{lines}\nGive a new run_dir for the run as typed. Or add run_dir={old['run_dir']} to "
            "extend that one, with the schedules that it has."
        )


def may_shrink(old: dict[str, Any], new: Mapping[str, Any]) -> None:
    """Lowers the `old` replay.capacity to the `new`. Dropped transitions cannot be restored."""
    old["replay.capacity"] = min(old["replay.capacity"], new.get("replay.capacity", math.inf))


def refuse_changes(old: Mapping[str, Any], new: Mapping[str, Any], culprit: str) -> None:
    """Only result-independent and ignored settings may differ."""
    ignored = ignored_keys(old)
    relevant = (key for key in new if key not in ignored and not is_result_independent(key))
    changed = [key for key in relevant if new[key] != old.get(key)]
    if changed:
        lines = "".join(f"\n  {key}: {old.get(key)} in the run, {new[key]} now" for key in changed)
        raise UserError(
            f"{culprit} would change the result of the run in {old['run_dir']}:{lines}\n"
            "Go back to the run's values to continue it, or give a new run_dir for a separate run."
        )
