"""Finds a network's tensors in other people's files.

Most hold pickles. Only the tensors are read, by torch's restricted loader, and the objects that
Stable-Baselines3 embeds in its JSON are left as text.
"""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

# These change what the network computes, but not the names or the shapes of its weights.
_SB3_USUAL = {
    "activation_fn": r"\.ReLU'",
    "features_extractor_class": r"stable_baselines3.*\.(NatureCNN|FlattenExtractor)'",
    "normalize_images": "True",
}


class Unsupported(Exception):
    """Says why, as a clause."""


@dataclass(frozen=True)
class Source:
    tensors: dict[str, Tensor]  # of every state dict in the file, by their whole dotted names
    library: str | None = None  # the name of its preset too
    steps: int | None = None
    epsilon: float = 0.01  # at which CleanRL evaluates
    size: tuple[int, int] | None = None


def read_source(path: Path) -> Source:
    try:
        if path.suffix.lower() == ".safetensors":
            return Source(safetensors.torch.load_file(path))
        if zipfile.is_zipfile(path):  # as torch's own format is too
            with zipfile.ZipFile(path) as archive:
                for entry in map(PurePosixPath, archive.namelist()):
                    if entry.name == "policy.pth":
                        data = json.loads(archive.read(str(entry.with_name("data"))))
                        return _of_sb3(data, archive.read(str(entry)))
        tensors = _tensors(path.read_bytes())
    except (
        *(OSError, EOFError, LookupError, ValueError, RuntimeError),
        *(zipfile.BadZipFile, SafetensorError),
    ) as error:
        raise Unsupported(f"it is another kind of file, or it is cut off ({error})") from None
    cleanrls = {f"network.{n}.{kind}" for n in (0, 2, 4, 7, 9) for kind in ("weight", "bias")}
    return Source(tensors, "cleanrl" if tensors.keys() == cleanrls else None)


def _tensors(content: bytes) -> dict[str, Tensor]:
    if not content.startswith((b"PK\x03\x04", pickle.PROTO)):  # torch's two formats
        raise ValueError("it does not begin as torch's files do")
    try:
        loaded = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise Unsupported(
            "it holds pickled objects, which are never loaded. If you trust the file, load it "
            "yourself and save the weights alone, with torch.save(network.state_dict(), path)"
        ) from None
    if tensors := dict(_state_dicts(loaded, "")):
        return tensors
    keys = f", with the entries {', '.join(map(str, loaded))}" if type(loaded) is dict else ""
    raise Unsupported(f"it holds something other than a network's weights{keys}")


def _state_dicts(value: object, prefix: str) -> Iterator[tuple[str, Tensor]]:
    """At any depth. An optimizer's state has no tensor called a weight."""
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return
    items = [(f"{prefix}{key}", each) for key, each in value.items()]
    is_state_dict = any(name.endswith("weight") and torch.is_tensor(each) for name, each in items)
    for name, each in items:
        if isinstance(each, Tensor) and is_state_dict:
            yield name, each
        else:
            yield from _state_dicts(each, f"{name}.")


def _of_sb3(data: Mapping[str, Any], policy: bytes) -> Source:
    module = data["policy_class"].get("__module__")
    if module != "stable_baselines3.dqn.policies":
        raise Unsupported(f"its policy comes from {module}")
    for key, value in data["policy_kwargs"].items():
        if not re.search(_SB3_USUAL.get(key, ""), str(value)):
            raise Unsupported(f"it has {key}={value}")
    space = data["observation_space"]
    shape = [int(size) for size in re.findall(r"\d+", str(space.get("_shape", space.get("shape"))))]
    tensors = {name: each for name, each in _tensors(policy).items() if name.startswith("q_net.")}
    if len(shape) != 3:
        return Source(tensors, "sb3", int(data["num_timesteps"]), epsilon=0.0)
    if shape[1] != shape[2]:
        raise Unsupported(f"its observations, of shape {shape}, are not AtariWrapper's")
    # Its zoo evaluates Atari agents at the exploration rate that training ended with.
    epsilon = float(data["exploration_rate"])
    return Source(tensors, "sb3", int(data["num_timesteps"]), epsilon, (shape[1], shape[2]))
