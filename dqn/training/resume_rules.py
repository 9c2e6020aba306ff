"""What a command asks for, and what that means for a run that has already begun.

A run resumes from its own settings, not from today's recipes. Only the user's overrides are
compared with them, so a run can still resume after its recipe is retuned.
"""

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
    overrides = _overrides(request, stored, summary["left_open"])
    refuse_changes(dotted(stored), overrides, "This command")
    return True


def finished_notice(request: Request) -> str:
    path = request.config.run_dir
    steps, asked = run_dir.read_summary(path)["steps"], request.config.steps
    stored = run_dir.read_config(path)
    more = f"add the recipe's steps={asked}" if asked > stored.steps else "give a larger steps"
    notice = (
        f"The run in {path} is already finished, at step {steps:,}, and is left as it is. "
        f"To extend it, {more}."
    )
    if change := changed_code(path, stored, request.callbacks):
        notice += f"\nNote: {change}. To train with the new code, give a new run_dir."
    return notice


def auto_settings(config: TrainConfig) -> dict[str, str]:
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
    old, auto = dotted(stored), origin["left_open"]
    overrides = _overrides(request, stored, auto)
    if moved:
        old["precision"] = overrides.get("precision", old["precision"])
    refuse_changes(old, overrides, "This command", may_shrink=True)
    accepted = {
        key: value
        for key, value in overrides.items()
        if is_result_independent(key) or key in ("precision", "replay.capacity")
    }

    asked = request.config
    changes = {"run_dir": asked.run_dir, "device": asked.device, "env.workers": "auto"}
    if "learner" in request.overrides:
        changes["learner"] = asked.learner
    elif moved or stored.learner != "torch":  # auto keeps the same kernels, wherever they can run
        changes["learner"] = "auto"
    if "threads" in auto and origin["path"] == "fused":
        changes["threads"] = "auto"  # no result depends on them
    if moved:
        if stored.precision == "bfloat16":  # emulated, it would be several times slower
            changes["precision"] = "fastest"
        changes |= {key: auto[key] for key in ("precision", "threads") if key in auto}
    return override(stored, changes | accepted)


def _overrides(request: Request, stored: TrainConfig, auto: Mapping[str, str]) -> dict[str, Any]:
    """The values that the user gave, to compare with the run's. A removed key's is None."""
    asked, old = dotted(request.config), dotted(stored)
    if not request.names_folder and request.config.steps != stored.steps:
        new = asked | shares_in_steps(request.config)
        if lines := _differences(old, {key: new[key] for key in percentage_schedules(old, auto)}):
            raise UserError(
                f"The run in {stored.run_dir} has schedules that are percentages of the steps that "
                f"it began with:{lines}\nGive a new run_dir to start a run with the new schedules. "
                f"Or add run_dir={stored.run_dir} to extend that run, with its old schedules."
            )
    # A run that names fewer of a Python callback's arguments is from before it recorded them all.
    made_in_python = tuple(key.removesuffix(OBJECT) for key in old if key.endswith(OBJECT))
    known = old.keys() | {key for key in asked if not key.startswith(made_in_python)}
    return {
        key: asked.get(key)
        for key in sorted(known.intersection(request.overrides) - {"callbacks"})
        if asked.get(key) not in ("auto", auto.get(key, "auto"))
    }


def percentage_schedules(values: Mapping[str, Any], auto: Mapping[str, str]) -> dict[str, int]:
    """The lengths in steps of the schedules that a run was first given as percentages."""
    keys = auto.keys() - ignored_keys(values)
    return {key: values[key] for key in SHARES_OF_STEPS if key in keys}


def refuse_changes(
    old: Mapping[str, Any], new: Mapping[str, Any], culprit: str, may_shrink: bool = False
) -> None:
    """Only result-independent and ignored settings may differ, and perhaps a smaller replay."""
    allowed = ignored_keys(old) | set(filter(is_result_independent, new))
    if may_shrink and new.get("replay.capacity", 0) <= old["replay.capacity"]:
        allowed.add("replay.capacity")  # it cannot grow back, since the transitions are dropped
    if lines := _differences(old, {key: new[key] for key in new if key not in allowed}):
        raise UserError(
            f"{culprit} would change the result of the run in {old['run_dir']}:{lines}\n"
            "Go back to the run's values to continue it, or give a new run_dir for a separate run."
        )


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    changed = (key for key in new if new[key] != old.get(key))
    return "".join(f"\n  {key}: {old.get(key)} in the run, {new[key]} now" for key in changed)
