"""Makes a policy of other people's weights. What a file does not say is asked for, or printed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from dqn.config import games
from dqn.config.settings import ConvertConfig, GameRules, GameSetup, NetworkConfig, PreprocessConfig
from dqn.conversion import layers
from dqn.conversion.reading import Source, Unsupported, read_source
from dqn.environments.non_atari import fit_to_game
from dqn.environments.spec import probe
from dqn.errors import UserError
from dqn.policies.policy import EvalProtocol, Policy, PolicyInfo, make_policy
from dqn.preprocessing import presets

_SUPPORTED = (
    "dqn.convert reads the networks of Mnih et al. 2013 and 2015, and for vectors, two hidden "
    "layers of one width."
)
_RULES = GameRules(sticky=0, noop_max=30, max_episode_frames=108_000)  # of NoFrameskip-v4


def import_policy(config: ConvertConfig, game: str) -> tuple[Policy, list[str]]:
    """Also returns what was assumed."""
    try:
        return _as_policy(read_source(config.source), config, game)
    except Unsupported as reason:
        message = f"source={config.source} is not supported: {reason}. {_SUPPORTED}"
        raise UserError(message) from None


def _as_policy(source: Source, config: ConvertConfig, game: str) -> tuple[Policy, list[str]]:
    tensors = layers.choose_network(source.tensors, config.part)
    names = layers.our_names(tensors)
    weights = {
        f"{ours}.{kind}": tensors[f"{theirs}.{kind}"].float()
        for theirs, ours in names.items()
        for kind in ("weight", "bias")
    }
    if not all(each.isfinite().all() for each in weights.values()):
        raise Unsupported("not all of its weights are finite")
    is_convolved = "conv1.weight" in weights
    if is_convolved != games.is_atari(game):
        kind = "images" if is_convolved else "vectors"
        raise Unsupported(f"its network takes {kind}, which game={game} does not give")
    if is_convolved:
        preprocess = _preprocessing(source, config, channels=weights["conv1.weight"].shape[1])
    else:
        preprocess = presets.load(source.library or "standard", stack=1)
    setup = fit_to_game(GameSetup(game, preprocess, _RULES), ())
    spaces, outputs = probe(setup), len(weights["head.output.bias"])
    if outputs != spaces.num_actions:
        raise UserError(
            f"game={games.title(game)} has {spaces.num_actions} actions, but this network has "
            f"{outputs} outputs. Name the game that it was trained on."
        )
    # Our networks divide bytes by 255. Other people's do so with images, and not with vectors.
    pixel_max = config.pixel_max or (1 if is_convolved else 255)
    if spaces.dtype == "uint8":
        first = "conv1.weight" if is_convolved else "dense.weight"
        weights[first] = weights[first] * pixel_max

    protocol = EvalProtocol(**vars(setup.env), epsilon=source.epsilon)
    info = PolicyInfo(game, spaces, source.steps, setup.preprocess, _network(weights), protocol)
    try:
        policy = make_policy(info, weights, torch.device("cpu"))
    except RuntimeError:
        size = f", which do not fit size={list(preprocess.size)}" * is_convolved
        raise Unsupported(f"{layers.describe(tensors)}{size}") from None
    return policy, _assumptions(info, list(names), pixel_max)


def _preprocessing(source: Source, config: ConvertConfig, channels: int) -> PreprocessConfig:
    if not (preset := config.preprocess or source.library):
        raise UserError(
            f"{config.source} does not say how its frames were made. Add one of "
            f"preprocess={', '.join(presets.of_screens())}. Choose sb3 for the wrappers of "
            "Stable-Baselines3 or OpenAI Baselines, and standard for Gymnasium's."
        )
    if channels % 3 == 0 and config.color is None:
        raise UserError(
            f"This network takes {channels} channels: a stack of {channels} grey frames, or of "
            f"{channels // 3} in colour. Say which, with color=grey or color=rgb."
        )
    options: dict[str, Any] = {"stack": channels}
    if config.color == "rgb":
        if channels % 3:
            raise UserError(f"color=rgb does not fit {channels} input channels. Leave it out.")
        options = {"stack": channels // 3, "color": "rgb"}
    if size := config.size or source.size:
        options["size"] = size
    return presets.load(preset, **options)


def _network(weights: Mapping[str, Tensor]) -> NetworkConfig:
    first, second, third = (len(weights.get(f"conv{index}.bias", [0])) for index in (1, 2, 3))
    return NetworkConfig(
        channels=(first, second, third),
        hidden_units=len(weights["head.hidden.bias"]),
        padding="valid",
        init="fan_in",
        standardize_pixels=False,
        dueling=False,
        trunk="mnih2013" if "conv2.bias" in weights and "conv3.bias" not in weights else "nature",
    )


def _assumptions(info: PolicyInfo, names: list[str], pixel_max: int) -> list[str]:
    preprocess = info.preprocess
    lines = [f"its layers run in the order {', '.join(names)}, with a ReLU between them"]
    if not games.is_atari(info.game):
        return [*lines, "it takes one observation, unscaled"]
    kind = "RGB" if preprocess.color == "rgb" else "grey"
    height, width = info.spaces.frame_shape[:2]
    return [
        *lines,
        "its convolutions have the paper's strides, and no padding",
        f"it takes a stack of {preprocess.stack} {kind} frames of {height}x{width}, oldest first",
        f"its first layer takes pixels from 0 to {pixel_max} (pixel_max={pixel_max})",
        f"it was trained under preprocess={preprocess.name}, with no sticky actions",
    ]
