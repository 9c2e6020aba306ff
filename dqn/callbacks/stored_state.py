"""The `state_dict` of a user's callback or optimizer, in the form that a checkpoint can hold.

`serialization` keeps arrays only in dicts with text keys, and returns tensors as arrays. A user's
state has to come back with its own types, so here each value is tagged with its type.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dqn.errors import UserError


def encode(value: Any, owner: str) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {"dict": encode([list(item) for item in value.items()], owner)}
    if isinstance(value, list | tuple):
        items = {str(index): encode(each, owner) for index, each in enumerate(value)}
        return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:  # which NumPy lacks
        return {"bfloat16": encode(value.float(), owner)}
    if isinstance(value, torch.Tensor):
        return {"tensor" if value.is_cpu else "device_tensor": value}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"value": value if isinstance(value, np.ndarray) else value.item()}
    if value is None or isinstance(value, int | float | str):
        return {"value": value}
    raise UserError(
        f"The state_dict of {owner} holds a {type(value).__name__}, which cannot be saved. Use "
        "only numbers, text, tensors and arrays, in dicts, lists and tuples."
    )


def decode(node: Mapping[str, Any], device: torch.device) -> Any:
    [(kind, content)] = node.items()
    if kind == "dict":
        return dict(decode(content, device))
    if kind in ("list", "tuple"):
        items = [decode(each, device) for each in content.values()]
        return items if kind == "list" else tuple(items)
    if kind == "bfloat16":
        return decode(content, device).bfloat16()
    if kind == "value":
        return content
    return torch.tensor(content, device="cpu" if kind == "tensor" else device)
