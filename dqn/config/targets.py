"""Code of the user's own that a setting names by `_target_`, with its keyword arguments."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from dqn.config.settings import TARGET
from dqn.errors import UserError


def resolve(node: Mapping[str, Any], name: str) -> Any:
    """Imports it. `name` is the setting, for messages."""
    module, _, attribute = node[TARGET].rpartition(".")
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except (ModuleNotFoundError, AttributeError, ValueError) as error:
        raise UserError(
            f"{name}: cannot import it ({error}). Write it as module.Name, and run from the "
            "module's folder or put that on PYTHONPATH."
        ) from None


def bound(node: Mapping[str, Any], name: str, *positional: str) -> Callable[..., Any]:
    """The target with the node's other keys as keywords, which stay data and import nothing."""
    target, keywords = resolve(node, name), {k: v for k, v in node.items() if k != TARGET}
    check_call(target, name, positional, keywords)
    return partial(target, **keywords)


def check_call(
    target: Any, name: str, positional: Sequence[str], keywords: Mapping[str, Any]
) -> None:
    if inspect.isclass(target):  # whose `__new__` may take anything, as a callback's does
        has_init = target.__init__ is not object.__init__
        target = partial(target.__init__, None) if has_init else lambda: None
    try:
        inspect.signature(target).bind(*positional, **keywords)
    except TypeError as error:
        call = ", ".join([*positional, *(f"{key}={value!r}" for key, value in keywords.items())])
        raise UserError(f"{name}: it cannot be called with ({call}): {error}.") from None
