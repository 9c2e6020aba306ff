"""Reads a Stable-Baselines3 or CleanRL file into a policy with that library's preprocessing.

Both hold pickles. Only the tensors are read, by torch's restricted loader, and the objects that
Stable-Baselines3 embeds in its JSON are left as text.
"""

import io
import json
import pickle
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dqn.config import games
from dqn.config.settings import GameRules, GameSetup, NetworkConfig, PreprocessConfig
from dqn.environments.non_atari import fit_to_game
from dqn.environments.spec import probe
from dqn.errors import UserError
from dqn.policies.policy import Policy, PolicyInfo, Protocol
from dqn.preprocessing import presets

_CONVOLUTIONAL = ("conv1", "conv2", "conv3", "head.hidden", "head.output")
_DENSE = ("dense", "head.hidden", "head.output")
_SB3_CNN = [f"q_net.features_extractor.{name}" for name in ("cnn.0", "cnn.2", "cnn.4", "linear.0")]
# For each library, the networks that are supported: its names for their layers, and ours.
_LAYOUTS = {
    "sb3": [
        dict(zip([*_SB3_CNN, "q_net.q_net.0"], _CONVOLUTIONAL, strict=True)),
        dict(zip([f"q_net.q_net.{index}" for index in (0, 2, 4)], _DENSE, strict=True)),
    ],
    "cleanrl": [
        dict(zip([f"network.{index}" for index in (0, 2, 4, 7, 9)], _CONVOLUTIONAL, strict=True))
    ],
}
_SUPPORTED = (
    "dqn.convert reads Stable-Baselines3's DQN (CnnPolicy, or MlpPolicy with two hidden layers of "
    "one width) and CleanRL's dqn_atari.py."
)
_RULES = GameRules(sticky=0, noop_max=30, max_episode_frames=108_000)  # of NoFrameskip-v4 there


@dataclass(frozen=True)
class _Model:
    library: str  # the name of its preset too
    weights: Mapping[str, Tensor]
    steps: int | None = None
    epsilon: float = 0.01  # at which CleanRL evaluates
    options: dict[str, Any] = field(default_factory=dict)  # of the preset


class _Unsupported(Exception):
    pass


def import_policy(path: Path, game: str) -> Policy:
    try:
        return _as_policy(_read(path), game)
    except _Unsupported as reason:
        raise UserError(f"source={path} is not supported: {reason}. {_SUPPORTED}") from None


def _read(path: Path) -> _Model:
    try:
        with zipfile.ZipFile(path) as archive:  # torch's own format is a zip file too
            if "policy.pth" not in archive.namelist():
                return _Model("cleanrl", _tensors(path.read_bytes()))
            return _sb3_model(json.loads(archive.read("data")), archive.read("policy.pth"))
    except (OSError, zipfile.BadZipFile, KeyError, ValueError, RuntimeError) as error:
        raise _Unsupported(f"it is another kind of file, or it is cut off ({error})") from None


def _tensors(content: bytes) -> dict[str, Tensor]:
    try:
        loaded = torch.load(io.BytesIO(content), "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise _Unsupported("it holds pickled objects, which are never loaded") from None
    if not isinstance(loaded, dict) or not all(map(torch.is_tensor, loaded.values())):
        keys = f", with the entries {', '.join(map(str, loaded))}" if type(loaded) is dict else ""
        raise _Unsupported(f"it holds something other than a network's weights{keys}")
    return loaded


def _sb3_model(data: Mapping[str, Any], policy: bytes) -> _Model:
    module = data["policy_class"].get("__module__")
    if module != "stable_baselines3.dqn.policies":
        raise _Unsupported(f"its policy comes from {module}")
    # These change what the network computes, but not the names or the shapes of its weights.
    usual = {
        "activation_fn": r"\.ReLU'",
        "features_extractor_class": r"stable_baselines3.*\.(NatureCNN|FlattenExtractor)'",
        "normalize_images": "True",
    }
    for key, value in data["policy_kwargs"].items():
        if not re.search(usual.get(key, ""), str(value)):
            raise _Unsupported(f"it has {key}={value}")
    space = data["observation_space"]
    shape = [int(size) for size in re.findall(r"\d+", str(space.get("_shape", space.get("shape"))))]
    if len(shape) == 3 and shape[1] != shape[2]:
        raise _Unsupported(f"its observations, of shape {shape}, are not AtariWrapper's")
    options = {"stack": shape[0], "size": shape[1:]} if len(shape) == 3 else {"stack": 1}
    weights = {name: each for name, each in _tensors(policy).items() if name.startswith("q_net.")}
    # Its zoo evaluates Atari agents at the exploration rate that training ended with.
    epsilon = float(data["exploration_rate"]) if len(shape) == 3 else 0.0
    return _Model("sb3", weights, int(data["num_timesteps"]), epsilon, options)


def _as_policy(model: _Model, game: str) -> Policy:
    weights = _renamed(model)
    if ("conv1.weight" in weights) != games.is_atari(game):
        kind = "pictures" if "conv1.weight" in weights else "vectors"
        raise _Unsupported(f"its network takes {kind}, which does not go with game={game}")
    setup = fit_to_game(GameSetup(game, presets.load(model.library, **model.options), _RULES), ())
    spaces, outputs = probe(setup), len(weights["head.output.bias"])
    if outputs != spaces.num_actions:
        raise UserError(
            f"game={games.title(game)} has {spaces.num_actions} actions, but this network has "
            f"{outputs} outputs. Name the game that it was trained on."
        )
    if "dense.weight" in weights and spaces.dtype == "uint8":
        weights["dense.weight"] = weights["dense.weight"] * 255  # it scales no bytes but pictures
    protocol = Protocol(**vars(setup.env), epsilon=model.epsilon)
    info = PolicyInfo(game, spaces, model.steps, setup.preprocess, _network(weights), protocol)
    try:
        return Policy(info, weights, torch.device("cpu"))
    except RuntimeError:
        raise _Unsupported(f"{_describe(model.weights)}{_expected(setup.preprocess)}") from None


def _renamed(model: _Model) -> dict[str, Tensor]:
    for layers in _LAYOUTS[model.library]:
        names = {
            f"{theirs}.{part}": f"{ours}.{part}"
            for theirs, ours in layers.items()
            for part in ("weight", "bias")
        }
        if set(names) == set(model.weights):
            return {names[name]: weight for name, weight in model.weights.items()}
    raise _Unsupported(_describe(model.weights))


def _network(weights: Mapping[str, Tensor]) -> NetworkConfig:
    first, second, third = (len(weights.get(f"conv{index}.bias", [0])) for index in (1, 2, 3))
    return NetworkConfig(
        channels=(first, second, third),
        hidden_units=len(weights["head.hidden.bias"]),
        padding="valid",
        init="fan_in",
        standardize_pixels=False,
        dueling=False,
    )


def _describe(weights: Mapping[str, Tensor]) -> str:
    layers = [f"{name} {list(each.shape)}" for name, each in weights.items() if "bias" not in name]
    return f"its layers are {', '.join(layers[:12])}{', ...' * (len(layers) > 12)}"


def _expected(config: PreprocessConfig) -> str:
    return "" if config.flatten else f", for {config.stack} pictures of {list(config.size)}"
