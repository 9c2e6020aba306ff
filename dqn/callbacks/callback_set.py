"""A run's callbacks: making them, calling them, and saving their state."""

import inspect
import math
from collections.abc import Mapping, Sequence, Set
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from dqn.callbacks.callback import Callback, arguments_of, overrides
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
    kind = type(callback)
    node: dict[str, Any] = {OBJECT: f"{kind.__module__}.{kind.__name__}"}
    for name, value in arguments_of(callback).items():
        node[name] = _as_setting(value)
        kept = getattr(callback, name, value)  # which may have been set since
        if _is_plain(kept) and _as_setting(kept) != node[name]:
            node[f"{name}_attribute"] = _as_setting(kept)
    for name, value in vars(callback).items():  # settings whose defaults are the class's
        default = value if name in (*node, "capturable") else getattr(kind, name, value)
        if (
            not name.startswith("_")
            and _is_plain(value)
            and _is_plain(default)
            and value != default
        ):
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
                f"This run was given a {node[OBJECT]} in Python. Continue it from there, with "
                "that in callbacks=[...] again."
            )
    return made | dict(objects)


def states_of(callbacks: Mapping[str, Callback]) -> dict[str, Any]:
    return {name: encode(each.state_dict(), name) for name, each in callbacks.items()}


def load_state(callback: Callback, state: Mapping[str, Any], device: torch.device) -> None:
    callback.load_state_dict(decode(state, device))


def _check(callback: object, name: str) -> Callback:
    if not isinstance(callback, Callback):
        raise UserError(f"{name}: {callback!r} is not an instance of a subclass of dqn.Callback.")
    kind = type(callback).__name__
    hooks = [each for each in vars(Callback) if each.startswith("on_")]
    for method, _ in inspect.getmembers(type(callback), inspect.isfunction):
        if method.startswith("on_") and method not in hooks:
            raise UserError(f"{kind}.{method} would never be called. There are {', '.join(hooks)}.")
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


def encode(value: Any, owner: str) -> dict[str, Any]:
    """As `serialization` takes it: arrays only in dicts, under plain names."""
    if isinstance(value, Mapping):
        return {"dict": encode([list(item) for item in value.items()], owner)}
    if isinstance(value, list | tuple):
        items = {str(index): encode(each, owner) for index, each in enumerate(value)}
        return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, torch.Tensor):
        return {"tensor" if value.is_cpu else "device_tensor": value}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"value": value if isinstance(value, np.ndarray) else value.item()}
    if _is_plain(value):
        return {"value": value}
    raise UserError(
        f"The state_dict of {owner} holds a {type(value).__name__}, which would need pickle. Keep "
        "to numbers, text, tensors and arrays, in dicts, lists and tuples."
    )


def decode(node: Mapping[str, Any], device: torch.device) -> Any:
    [(kind, content)] = node.items()
    if kind == "dict":
        return dict(decode(content, device))
    if kind in ("list", "tuple"):
        items = [decode(each, device) for each in content.values()]
        return items if kind == "list" else tuple(items)
    if kind == "value":
        return content
    return torch.tensor(content, device="cpu" if kind == "tensor" else device)
