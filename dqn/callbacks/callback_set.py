"""Makes a run's callbacks, and describes as settings those that were made in Python."""

import inspect
import math
from collections.abc import Mapping, Sequence, Set
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from dqn.callbacks.callback import Callback, overrides
from dqn.config.settings import OBJECT, TARGET, TrainConfig
from dqn.config.targets import bound
from dqn.errors import UserError
from dqn.system.seeding import RngStream, draw_seed, generator

UNNAMED = "<object>"
_MAX_NUMBERS = 64  # in an array that is written into the settings


def name_objects(callbacks: Sequence[Callback]) -> dict[str, Callback]:
    """By the names under which they are stored."""
    named: dict[str, Callback] = {}
    for callback in callbacks:
        _check(callback, "callbacks")
        name = type(callback).__name__
        named[f"{name}_{len(named)}" if name in named else name] = callback
    return named


def describe(callback: Callback) -> dict[str, Any]:
    """Its class and its constructor's arguments, with `UNNAMED` for any that text cannot hold."""
    kind, (positional, keywords) = type(callback), callback._arguments
    constructor = (lambda _: None) if kind.__init__ is object.__init__ else kind.__init__
    call = inspect.signature(constructor).bind_partial(callback, *positional, **keywords)
    call.apply_defaults()
    node: dict[str, Any] = {OBJECT: f"{kind.__module__}.{kind.__name__}"}
    for name, value in list(call.arguments.items())[1:]:
        node[name] = _as_setting(value)
        kept = getattr(callback, name, value)  # which may have been set since
        if _is_plain(kept) and _as_setting(kept) != node[name]:
            node[f"{name}_attribute"] = _as_setting(kept)
    for name, value in vars(callback).items():  # settings whose defaults are the class's
        is_setting = name not in (*node, "capturable") and not name.startswith("_")
        default = getattr(kind, name, value)
        if is_setting and _is_plain([value, default]) and value != default:
            node[name] = _as_setting(value)
    return node


def check_can_be_named(nodes: Mapping[str, Mapping[str, Any]]) -> None:
    for name, node in nodes.items():
        for key in (key for key, value in node.items() if UNNAMED in str(value)):
            raise UserError(
                f"{name} was given an object as `{key}`, which cannot be part of a folder's name. "
                "Two experiments could then share one folder, so give a run_dir: "
                "overrides={'run_dir': 'runs/mine'}"
            )


def _as_setting(value: Any) -> Any:
    """Numbers, text and lists of them stay as they are. A dict becomes its text."""
    if isinstance(value, np.generic | np.ndarray | torch.Tensor):
        return _as_setting(value.tolist()) if math.prod(value.shape) <= _MAX_NUMBERS else UNNAMED
    if isinstance(value, Enum | PurePath | torch.dtype | torch.device | range):
        return str(value)
    if isinstance(value, Mapping):
        return repr(
            sorted(([_as_setting(each) for each in pair] for pair in value.items()), key=repr)
        )
    if isinstance(value, Set):
        return sorted(map(_as_setting, value), key=repr)
    if isinstance(value, list | tuple):
        return [_as_setting(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if _is_plain(value) else UNNAMED


def make_callbacks(config: TrainConfig, objects: Mapping[str, Callback]) -> dict[str, Callback]:
    """Those that the settings name, in their order, and then any others of the `objects`."""
    made = {}
    if config.callbacks:  # for any layers that their constructors make
        torch.default_generator.manual_seed(draw_seed(generator(config.seed, RngStream.CALLBACKS)))
    for name, node in config.callbacks.items():
        if OBJECT not in node:
            key = f"callbacks.{name}.{TARGET}={node[TARGET]}"
            made[name] = _check(bound(node, key)(), key)
        elif name not in objects:
            raise UserError(
                f"This run was given a {node[OBJECT]} in Python. To continue the run, call "
                "dqn.Trainer with the same callback in callbacks=[...]."
            )
    return made | dict(objects)


def _check(callback: object, name: str) -> Callback:
    if not isinstance(callback, Callback):
        raise UserError(f"{name}: {callback!r} is not an instance of a subclass of dqn.Callback.")
    kind = type(callback).__name__
    hooks = [each for each in vars(Callback) if each.startswith("on_")]
    for method, _ in inspect.getmembers(type(callback), inspect.isfunction):
        if method.startswith("on_") and method not in hooks:
            raise UserError(f"{kind}.{method} would never be called. Use {', '.join(hooks)}.")
    if overrides(callback, "state_dict") != overrides(callback, "load_state_dict"):
        raise UserError(f"{kind} needs both state_dict and load_state_dict, or neither.")
    changes_updates = overrides(callback, "transform_batch", "loss", "extra_loss")
    if not callback.affects_result and (changes_updates or callback.sequence_steps > 1):
        raise UserError(f"{kind} changes the updates, so its affects_result cannot be False.")
    return callback


def _is_plain(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str)
