"""Policy files: weights, with all else that playing them takes (docs/formats.md)."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dqn.config import (
    Count,
    GameRules,
    NetworkConfig,
    PositiveCount,
    PreprocessConfig,
    Probability,
    Settings,
    parse,
    to_plain,
)
from dqn.errors import UserError
from dqn.files import write_whole
from dqn.games import rom_id
from dqn.network import QNetwork

FORMAT_VERSION = 1
# One entry holds everything: safetensors writes several in a random order, and then equal
# policies would not be equal files.
_METADATA_KEY = "dqn"

# A Q-value's last bits depend on the batch size, and one flipped action changes a whole game. So
# the network only ever sees batches of this size, padded where need be.
BATCH_SIZE = 8


@dataclass(frozen=True)
class Protocol(GameRules):
    """The conditions under which a policy is scored."""

    epsilon: Probability


@dataclass(frozen=True)
class PolicyInfo(Settings):
    game: str
    num_actions: PositiveCount
    steps: Count  # of training
    preprocess: PreprocessConfig
    network: NetworkConfig
    protocol: Protocol


class Policy:
    """A float32 network of its own, so that playing it leaves training untouched."""

    def __init__(self, info: PolicyInfo, weights: dict[str, Tensor], device: torch.device) -> None:
        self.info = info
        self.device = device
        # Nothing is allocated on `meta`, whatever sizes a file claims, and nothing is drawn.
        with torch.device("meta"):
            stack_shape = (info.preprocess.stack, *info.preprocess.size)
            self.network = QNetwork(info.network, stack_shape, info.num_actions)
        self.network.load_state_dict(
            {name: _copy(weight, device) for name, weight in weights.items()}, assign=True
        )
        self.network.requires_grad_(False)

    def q_values(self, stacks: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Stacks [N, stack, H, W] to Q-values [N, actions]."""
        padding = np.zeros((-len(stacks) % BATCH_SIZE, *stacks.shape[1:]), np.uint8)
        padded = torch.from_numpy(np.concatenate([stacks, padding])).to(self.device)
        q_values = torch.cat([self.network(batch) for batch in padded.split(BATCH_SIZE)])
        return q_values[: len(stacks)].cpu().numpy()

    def save(self, path: Path) -> None:
        metadata = {"format_version": FORMAT_VERSION, **to_plain(self.info)}
        weights = {name: weight.cpu() for name, weight in self.network.state_dict().items()}
        write_whole(path, safetensors.torch.save(weights, {_METADATA_KEY: json.dumps(metadata)}))


def _copy(weight: Tensor, device: torch.device) -> Tensor:
    dtype = torch.float32 if weight.is_floating_point() else weight.dtype
    return weight.to(device, dtype, copy=True, memory_format=torch.contiguous_format)


def load_policy(path: Path, device: torch.device) -> Policy:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
            weights = file.get_tensors()
        version = int(metadata.pop("format_version"))
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        raise UserError(
            f"{path} is not a policy file, or it is cut off ({error}). "
            "Give a .safetensors file that dqn.train wrote."
        ) from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade dqn to play it."
        )
    try:
        info = parse(PolicyInfo, metadata)
        if rom_id(info.game) != info.game:
            raise UserError(f"game={info.game}: should be a ROM id.")
        return Policy(info, weights, device)
    except (UserError, RuntimeError) as error:
        raise UserError(f"{path} is damaged; use another copy of it.\n{error}") from None
