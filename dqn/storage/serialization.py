"""Nested values with arrays in them, as checksummed, compressed bytes with no pickle.

The bytes are a Zstandard frame around a safetensors file. Each array is a tensor named by its path,
such as `loop/agent/online/conv1.weight`, and all else is JSON, in a tensor of bytes named `json`.
"""

import json
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
import safetensors.numpy
import zstandard
from safetensors import SafetensorError
from torch import Tensor

from dqn.system.arrays import Array

UNPACKING_ERRORS = (zstandard.ZstdError, SafetensorError, MemoryError, KeyError, ValueError)


def pack(tree: Mapping[str, Any]) -> bytes:
    arrays: dict[str, Array] = {}

    def without_arrays(value: Any, path: str) -> Any:
        if isinstance(value, Mapping):
            return {key: without_arrays(each, f"{path}{key}/") for key, each in value.items()}
        if isinstance(value, Tensor):
            value = value.detach().cpu().numpy()
        if isinstance(value, np.ndarray):
            arrays[path.removesuffix("/")] = np.asarray(value, order="C")
            return None
        return value

    text = json.dumps(without_arrays(tree, ""))
    content = safetensors.numpy.save(arrays | {"json": np.frombuffer(text.encode(), np.uint8)})
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(content)


def unpack(packed: bytes) -> dict[str, Any]:
    """Tensors come back as NumPy arrays."""
    arrays = safetensors.numpy.load(zstandard.decompress(packed))
    tree: dict[str, Any] = json.loads(arrays.pop("json").tobytes())
    for path, array in arrays.items():
        *groups, name = path.split("/")
        reduce(getitem, groups, tree)[name] = array
    return tree
