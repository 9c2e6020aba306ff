"""Recognises a DQN in a state dict by the shapes of its layers, whatever their names."""

import re
from collections.abc import Mapping
from itertools import takewhile

from torch import Tensor

from dqn.conversion.reading import Unsupported
from dqn.errors import UserError

_HEAD = ["head.hidden", "head.output"]
# Our names for the layers, by the size of each one's kernel. A linear layer has none.
_NETWORKS: dict[tuple[tuple[int, ...], ...], list[str]] = {
    ((8, 8), (4, 4), (3, 3), (), ()): ["conv1", "conv2", "conv3", *_HEAD],
    ((8, 8), (4, 4), (), ()): ["conv1", "conv2", *_HEAD],
    ((), (), ()): ["dense", *_HEAD],
}


def choose_network(tensors: Mapping[str, Tensor], part: str | None) -> dict[str, Tensor]:
    """From a file with several networks, the `part` named, or else the online network."""
    networks = _split(tensors)
    if part is not None:
        networks = {part: _under(tensors, f"{part.removesuffix('.')}.")}
        if not networks[part]:
            raise UserError(f"part={part}: the file has no such part; {describe(tensors)}.")
    online = [name for name in networks if not re.search("target|tgt", name, re.IGNORECASE)]
    if len(networks) > 1 and len(online) != 1:
        choices = " or ".join(f"part={name}" for name in networks)
        raise UserError(f"The file holds {len(networks)} networks. Choose one, with {choices}.")
    return networks[(online or list(networks))[0]]


def our_names(tensors: Mapping[str, Tensor]) -> dict[str, str]:
    """Our name for each layer, by its name in the file, in the order in which they run."""
    weights = {name[:-7]: each for name, each in tensors.items() if name.endswith(".weight")}
    expected = {f"{layer}.{kind}" for layer in weights for kind in ("weight", "bias")}
    # Files are not always in order: safetensors sorts by name.
    layers = sorted(weights, key=lambda name: [-size for size in weights[name].shape[2:]] or [0])
    if len(layers) > 3 and len(weights[layers[-2]]) not in weights[layers[-1]].shape[1:]:
        layers[-2:] = layers[-1], layers[-2]
    kernels = tuple(tuple(weights[name].shape[2:]) for name in layers)
    is_plain = tensors.keys() == expected and all(each.ndim > 1 for each in weights.values())
    if kernels not in _NETWORKS or not is_plain:
        raise Unsupported(describe(tensors))
    return dict(zip(layers, _NETWORKS[kernels], strict=True))


def describe(tensors: Mapping[str, Tensor]) -> str:
    layers = [f"{name} {list(each.shape)}" for name, each in tensors.items() if "bias" not in name]
    return f"its layers are {', '.join(layers[:12])}{', ...' * (len(layers) > 12)}"


def _split(tensors: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    """The networks by their prefixes. If some group is no network, all the tensors are one."""
    columns = zip(*(name.split(".") for name in tensors), strict=False)
    shared = "".join(f"{each[0]}." for each in takewhile(lambda each: len(set(each)) == 1, columns))
    prefixes = dict.fromkeys(shared + name.removeprefix(shared).split(".")[0] for name in tensors)
    groups = {prefix: _under(tensors, f"{prefix}.") for prefix in prefixes}
    try:
        for group in groups.values():
            our_names(group)
    except Unsupported:
        return {"": dict(tensors)}
    return groups


def _under(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name: each for name, each in tensors.items() if name.startswith(prefix)}
