"""Policy files: weights, with all else that playing them takes (docs/formats.md)."""

import json
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from torch import Tensor

from dqn.accel.space_to_depth import accelerate
from dqn.config import games
from dqn.config.settings import (
    TARGET,
    VARIANT_KEYS,
    GameRules,
    GameSetup,
    NetworkConfig,
    PreprocessConfig,
)
from dqn.config.targets import resolve
from dqn.config.validation import Count, Probability, Settings, parse, to_plain
from dqn.environments import factory
from dqn.environments.observation_spaces import MIN_CONVOLVED_SIDE, can_convolve
from dqn.environments.spec import Spaces, probe
from dqn.errors import UserError
from dqn.networks.edits import load_weights
from dqn.networks.q_network import QNetwork
from dqn.storage.atomic import check_version, write_whole
from dqn.storage.finding import find_policy
from dqn.system import devices
from dqn.system.arrays import Array
from dqn.system.torch_state import EXACT_CUDA
from dqn.wrappers import Env

FORMAT_VERSION = 1
# One entry holds everything: safetensors writes several in a random order, and then equal
# policies would not be equal files.
_METADATA_KEY = "dqn"

# A Q-value's last bits depend on the batch size, and one flipped action changes a whole episode.
# So the network only ever sees batches of this size, padded where need be.
BATCH_SIZE = 8

Edit = Callable[[QNetwork], object]  # makes a callback's changes to a network's layers again


@dataclass(frozen=True)
class EvalProtocol(GameRules):
    """The conditions under which a policy is scored."""

    epsilon: Probability

    def to_plain(self) -> dict[str, Any]:
        """With a mode, a difficulty, the full action set or wrappers only where it has them."""
        values = to_plain(self).items()
        usual = {key: each for key, each in values if key not in VARIANT_KEYS and each != []}
        return usual | self.variant


@dataclass(frozen=True)
class PolicyInfo(Settings):
    game: str
    spaces: Spaces
    steps: Count | None  # of training; an imported file may not say
    preprocess: PreprocessConfig
    network: NetworkConfig
    protocol: EvalProtocol
    edits: tuple[str, ...] = ()  # what a callback had done to the network's layers, in words

    @property
    def setup(self) -> GameSetup:
        return GameSetup(self.game, self.preprocess, self.protocol)


class Policy:
    """A network in evaluation mode, with the game and the preprocessing that it plays under."""

    def __init__(self, info: PolicyInfo, network: QNetwork, device: torch.device) -> None:
        self.info, self.network, self.device = info, network, device
        self.named_wrappers: Collection[str] = ()  # the wrappers that the user lets it import
        self._stack_shape = shape = (info.preprocess.stack, *info.spaces.frame_shape)
        self.observation_shape = (math.prod(shape),) if info.preprocess.flatten else shape

    def q_values(self, observations: ArrayLike) -> NDArray[np.float32]:
        """Observations [N, *observation_shape], as `make_env` gives them, to [N, actions]."""
        return self._q_values(self._as_stacks(np.asarray(observations)))

    def act(self, observation: ArrayLike) -> int:
        """The action with the highest Q-value, for one observation."""
        return int(self.q_values(np.asarray(observation)[None]).argmax())

    def make_env(self, *, render_mode: str | None = None, game: str | None = None) -> Env:
        """The environment that it is scored in. A `module:Name-v0` game must be named again."""
        self.check_game(game)
        # Clipping is for learning: whoever sums these rewards wants the score.
        preprocess = replace(self.info.preprocess, clip_reward="none")
        return factory.observation_env(replace(self.info.setup, preprocess=preprocess), render_mode)

    def check_game(self, named: str | None) -> None:
        """Refuses to import a module that only the file names, or to play what does not fit."""
        game = self.info.game
        if named is None and games.imports_code(game):
            raise UserError(
                "This policy's environment comes from a Python module, and a file alone may not "
                f"import code. If you trust that module, name it again: game={game}"
            )
        if named is not None and games.identify(named) != game:
            raise UserError(f"game={named}: this policy was trained on {games.title(game)}.")
        wrappers = [each[TARGET] for each in self.info.protocol.wrappers]
        if not set(wrappers) <= set(self.named_wrappers):
            raise UserError(
                "This policy plays under wrappers from a Python module, and a file alone may not "
                f"import code. If you trust them, name them again: wrappers=[{','.join(wrappers)}]"
            )
        if (spaces := probe(self.info.setup)) != self.info.spaces:
            raise UserError(
                f"The policy was trained with {self.info.spaces}, but {game} now has {spaces}. "
                "Use the version of the environment that it was trained with."
            )

    def _q_values(self, observations: Array) -> NDArray[np.float32]:
        with torch.no_grad(), EXACT_CUDA if self.device.type == "cuda" else nullcontext():
            q_values = [self.network(batch.to(self.device)) for batch in in_batches(observations)]
        return torch.cat(q_values)[: len(observations)].cpu().numpy()

    def _as_stacks(self, observations: Array) -> Array:
        spaces = self.info.spaces
        if observations.shape[1:] != self.observation_shape:
            raise ValueError(
                f"expected a batch of observations of shape {self.observation_shape}, "
                f"got an array of shape {observations.shape}"
            )
        if spaces.dtype == "uint8" and observations.dtype != np.uint8:
            is_scaled = observations.dtype.kind == "f" and (observations.clip(0, 1) == observations)
            if not np.all(is_scaled):
                raise ValueError(
                    f"expected uint8 frames, or floats in [0, 1], got {observations.dtype} "
                    f"from {observations.min()} to {observations.max()}"
                )
        return spaces.as_stored(observations).reshape(-1, *self._stack_shape)

    def save(self, path: Path) -> None:
        write_whole(path, policy_bytes(self.info, self.network.state_dict()))


def make_policy(
    info: PolicyInfo, weights: Mapping[str, Tensor], device: torch.device, edit: Edit | None = None
) -> Policy:
    """With a float32 network of its own, so that playing it leaves training untouched."""
    # Nothing is allocated on `meta`, whatever sizes a file claims, and nothing is drawn. A user's
    # network may keep tensors that are not in its weights, so it is really built.
    is_users = bool(info.network.custom or edit)
    with torch.device("cpu" if is_users else "meta"):
        network = QNetwork(info.network, info.preprocess, info.spaces)
    if edit:
        edit(network)
    if is_users:
        load_weights(network, weights)
    else:
        network.load_state_dict(copy_weights(weights), assign=True)
    network.to(device).eval()
    accelerate(network)
    return Policy(info, network, device)


def policy_bytes(info: PolicyInfo, weights: Mapping[str, Tensor]) -> bytes:
    metadata = {"format_version": FORMAT_VERSION, **to_plain(info)}
    if not info.edits:
        del metadata["edits"]
    if not info.protocol.wrappers:
        del metadata["protocol"]["wrappers"]
    # Copies, since safetensors refuses a layer that a user's network holds under two names.
    return safetensors.torch.save(copy_weights(weights), {_METADATA_KEY: json.dumps(metadata)})


def in_batches(rows: Array) -> tuple[Tensor, ...]:
    """[N, ...] as batches [BATCH_SIZE, ...], the last of them padded with zeros."""
    padding = np.zeros((-len(rows) % BATCH_SIZE, *rows.shape[1:]), rows.dtype)
    return torch.split(torch.from_numpy(np.concatenate([rows, padding])), BATCH_SIZE)


def copy_weights(weights: Mapping[str, Any]) -> dict[str, Tensor]:
    """As a policy file has them: contiguous, on the CPU, and with floats in float32."""
    copies = {}
    for name, each in weights.items():
        weight = torch.as_tensor(each)
        dtype = torch.float32 if weight.is_floating_point() else weight.dtype
        copies[name] = weight.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)
    return copies


def load_policy(
    path: str | Path,
    device: str | torch.device = "cpu",
    *,
    network: str | Edit | list[str | Edit] | None = None,
    wrappers: Collection[str] = (),
) -> Policy:
    """Opens a policy file, or a run's best. It unpickles nothing.

    If the network is a user's own, its module is imported only if `network` names it again. If a
    callback changed its layers, `network` is a function that makes the same changes, or its name.
    Its environment is made only if `wrappers` names any `env.wrappers` again.
    """
    file = find_policy(Path(path).expanduser(), "path")
    networks = network if isinstance(network, list) else [network] if network else []
    # A tensor's device has its index, so that the policy stays put if the current GPU changes.
    place = torch.empty(0, device=devices.pick_device(str(device))).device
    policy = open_policy(file, place, networks)
    policy.named_wrappers = [wrappers] if isinstance(wrappers, str) else wrappers
    return policy


def open_policy(path: Path, device: torch.device, networks: Collection[str | Edit]) -> Policy:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = json.loads((file.metadata() or {})[_METADATA_KEY])
            weights = file.get_tensors()
        version = int(metadata.pop("format_version"))
    except (OSError, SafetensorError, KeyError, ValueError, TypeError) as error:
        refuse_lfs_pointer(path)
        raise UserError(
            f"{path} is not a policy file, or it is cut off ({error}). Give a .safetensors file "
            "that dqn.train wrote. To use weights from another library, run dqn.convert on them."
        ) from None
    check_version(path, version, FORMAT_VERSION)
    damaged = f"{path} is damaged; use another copy of it."
    try:
        info = _checked(parse(PolicyInfo, metadata))
    except UserError as error:
        raise UserError(f"{damaged}\n{error}") from None
    if info.network.custom:
        if (target := info.network.custom[TARGET]) not in networks:
            raise UserError(
                f"The network of {path} comes from a Python module, and a file alone may not "
                f"import code. If you trust that module, name it again: network={target}"
            )
        damaged = f"{path} does not fit {target}. Use the code that it was trained with."
    edit = _edit_for(path, info, networks) if info.edits else None
    if edit:
        damaged = f"{path} does not fit the network. In training, {' and '.join(info.edits)}."
    try:
        policy = make_policy(info, weights, torch.device("cpu"), edit)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{damaged}\n{error}") from None
    # It is moved only now, since an error of the GPU's would say nothing about the file.
    return Policy(info, policy.network.to(device), device)


def _edit_for(path: Path, info: PolicyInfo, networks: Collection[str | Edit]) -> Edit:
    own = info.network.custom[TARGET] if info.network.custom else None
    given = [each for each in networks if each != own]
    if len(given) != 1:
        raise UserError(
            f"A callback changed the network of {path}: {' and '.join(info.edits)}. A file cannot "
            "hold that. Write one function that takes the network and makes the same changes, and "
            "name it: network=module.function"
        )
    [edit] = given
    return edit if callable(edit) else resolve({TARGET: edit.replace(":", ".")}, f"network={edit}")


def is_policy_file(path: Path) -> bool:
    """Not just any safetensors file."""
    try:
        with safe_open(path, framework="pt") as file:
            return _METADATA_KEY in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def refuse_lfs_pointer(path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        if file.read(30).startswith(b"version https://git-lfs"):
            raise UserError(f"{path} is a Git LFS pointer, not the file itself. Run git lfs pull.")


def check_frames(network: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
    is_convolved = not (preprocess.flatten or network.custom or network.trunk == "grid")
    if is_convolved and not can_convolve(spaces.frame_shape):
        key = "stride" if preprocess.resize == "stride" else "size"
        raise UserError(
            f"Frames of shape {list(spaces.frame_shape)} do not fit the convolutions, which "
            f"need {MIN_CONVOLVED_SIDE} pixels each way. Change preprocess.{key}, or use "
            "preprocess.flatten=true for a network without them."
        )


def _checked(info: PolicyInfo) -> PolicyInfo:
    # A Gymnasium id is not looked up, since the script that registers it may not have run.
    if not games.gym_suffix(info.game) and games.identify(info.game) != info.game:
        raise UserError(f"game={info.game}: this is neither a ROM id nor a Gymnasium id.")
    check_frames(info.network, info.preprocess, info.spaces)
    return info
