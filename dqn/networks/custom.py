"""A network or a loss from the user's own file, named by `_target_` (docs/extending.md)."""

import inspect
import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dqn.config.settings import TARGET, NetworkConfig, PreprocessConfig
from dqn.config.targets import bound, check_call, resolve
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.heads import Prediction, make_head, make_readout, outputs_per_action
from dqn.networks.layers import NoisyLinear


class Own(nn.Module):
    """Holds a network or a loss of the user's own."""

    name: str  # the setting that names it, for messages
    capturable: bool  # whether it allows CUDA graphs, as `Callback.capturable` does


class Network(Own):
    """Gives the user's module observations in `make_env`'s shape, and checks what it returns."""

    def __init__(self, config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
        super().__init__()
        assert config.custom
        shape = (preprocess.stack, *spaces.frame_shape)
        self._shape = (math.prod(shape),) if preprocess.flatten else shape
        self._takes_bytes = spaces.dtype == "uint8"
        self.name = f"network.custom.{TARGET}={config.custom[TARGET]}"
        arguments: dict[str, Any] = {"observation_shape": self._shape}
        self._outputs: tuple[int, ...] | None = None
        if config.is_wholly_custom:
            each, arguments["num_actions"] = outputs_per_action(config), spaces.num_actions
            self._outputs = (spaces.num_actions,) if each == 1 else (spaces.num_actions, each)
        _resolve(config.custom, self.name)
        self.module = bound(config.custom, self.name, *arguments)(*arguments.values())
        if not isinstance(self.module, nn.Module):
            raise UserError(f"{self.name}: this must give a torch.nn.Module.")
        self.capturable = getattr(self.module, "capturable", False)
        if config.is_wholly_custom and config.noisy:
            self._add_noise(config.noise_scale)

    def forward(self, observations: Tensor) -> Tensor:
        if self._takes_bytes and observations.is_floating_point():
            observations = 255 * observations  # augmented pixels, on the scale that it expects
        outputs: Tensor = self.module(observations.reshape(-1, *self._shape))
        if self._outputs:
            hint = " Or have it return features, with network.custom_part=trunk."
            check_shape(outputs, (observations.shape[0], *self._outputs), self.name, hint)
        return outputs.float().flatten(1)

    def _add_noise(self, scale: float) -> None:
        """To each of its linear layers, which keep their initial weights."""
        plain = {name: layer for name, layer in self.named_modules() if type(layer) is nn.Linear}
        if not plain:
            raise UserError(f"{self.name}: it has no nn.Linear that network.noisy could replace.")
        for name, layer in plain.items():
            noisy = NoisyLinear(layer.in_features, layer.out_features, scale)
            noisy.weight, noisy.bias = layer.weight, layer.bias
            self.set_submodule(name, noisy)


def make_layers(
    config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces
) -> tuple[dict[str, nn.Module], int]:
    """As `q_network.make_layers`. A whole network of the user's own shows no features."""
    module = Network(config, preprocess, spaces)
    if config.is_wholly_custom:
        return {"custom": module, "readout": make_readout(config)}, 0
    stack = torch.zeros(
        1, preprocess.stack, *spaces.frame_shape, dtype=getattr(torch, spaces.dtype)
    )
    with torch.no_grad():
        features = module.eval()(stack).shape[1]
    return {"custom": module.train(), **make_head(config, features, spaces.num_actions)}, features


class Loss(Own):
    """A module, so that the weights of a user's loss go to the device, are trained and saved."""

    def __init__(self, node: Mapping[str, Any], head: str) -> None:
        super().__init__()
        self.name = f"agent.custom_loss.{TARGET}={node[TARGET]}"
        names = ["outputs", "actions", "targets", "support"]
        names = ["q_values", *names[1:3]] if head == "scalar" else names
        if inspect.isclass(_resolve(node, self.name)):
            self.function = bound(node, self.name)()
            call = self.function.forward if isinstance(self.function, nn.Module) else self.function
            check_call(call, self.name, names, {})
        else:
            self.function = bound(node, self.name, *names)
        own = self.function.func if isinstance(self.function, partial) else self.function
        self.capturable = getattr(own, "capturable", False)

    def forward(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        """Takes actions [B], and targets [B] or [B, N]. Returns losses [B]."""
        support = [] if prediction.support is None else [prediction.support]
        losses: Tensor = self.function(prediction.outputs, actions, targets, *support)
        check_shape(losses, tuple(actions.shape), self.name)
        return losses


def _resolve(node: Mapping[str, Any], name: str) -> Any:
    # A user's module may make tensors as it is imported, whatever device is being built on.
    with torch.device("cpu"):
        return resolve(node, name)


def check_shape(result: object, expected: tuple[int, ...], name: str, hint: str = "") -> None:
    got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if got != list(expected):
        raise UserError(
            f"{name}: for a batch of {expected[0]}, it must return a tensor of shape "
            f"{list(expected)}, and it returned {got}.{hint}"
        )
