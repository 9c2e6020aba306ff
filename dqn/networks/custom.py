"""A network or a loss from the user's own file, named by `_target_` (docs/agents.md)."""

import inspect
import math
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dqn.config.settings import TARGET, NetworkConfig, PreprocessConfig
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.heads import Prediction, outputs_per_action
from dqn.networks.layers import NoisyLinear


class Network(nn.Module):
    """Gives the user's module observations in `make_env`'s shape, and checks what it returns."""

    def __init__(self, config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
        super().__init__()
        assert config.custom
        shape = (preprocess.stack, *spaces.picture_shape)
        self._shape = (math.prod(shape),) if preprocess.flatten else shape
        self._takes_bytes = spaces.dtype == "uint8"
        self._name = f"network.custom.{TARGET}={config.custom[TARGET]}"
        arguments: dict[str, Any] = {"observation_shape": self._shape}
        self._outputs: tuple[int, ...] | None = None
        if config.is_wholly_custom:
            each, arguments["num_actions"] = outputs_per_action(config), spaces.num_actions
            self._outputs = (spaces.num_actions,) if each == 1 else (spaces.num_actions, each)
        self.module = bound(config.custom, self._name, *arguments)(*arguments.values())
        if not isinstance(self.module, nn.Module):
            raise UserError(f"{self._name}: this must give a torch.nn.Module.")
        if config.is_wholly_custom and config.noisy:
            self._add_noise(config.noise_scale)

    def forward(self, stacks: Tensor) -> Tensor:
        if self._takes_bytes and stacks.is_floating_point():
            stacks = 255 * stacks  # augmented pixels, on the scale that it expects
        outputs: Tensor = self.module(stacks.reshape(-1, *self._shape))
        if self._outputs:
            hint = " Or have it return features, with network.custom_part=trunk."
            check_shape(outputs, (stacks.shape[0], *self._outputs), self._name, hint)
        return outputs.float().flatten(1)

    def _add_noise(self, scale: float) -> None:
        """To each of its linear layers, which keep their first weights."""
        plain = {name: layer for name, layer in self.named_modules() if type(layer) is nn.Linear}
        if not plain:
            raise UserError(f"{self._name}: it has no nn.Linear that network.noisy could replace.")
        for name, layer in plain.items():
            noisy = NoisyLinear(layer.in_features, layer.out_features, scale)
            noisy.weight, noisy.bias = layer.weight, layer.bias
            self.set_submodule(name, noisy)


def make_trunk(
    config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces
) -> tuple[dict[str, nn.Module], int]:
    """Its one layer, and the number of features."""
    trunk = Network(config, preprocess, spaces)
    stack = torch.zeros(
        1, preprocess.stack, *spaces.picture_shape, dtype=getattr(torch, spaces.dtype)
    )
    with torch.no_grad():
        features = trunk.eval()(stack).shape[1]
    return {"custom": trunk.train()}, features


class Loss(nn.Module):
    """A module, so that the buffers of a user's loss go to the device and are saved."""

    def __init__(self, node: Mapping[str, Any], head: str) -> None:
        super().__init__()
        self._name = f"agent.custom_loss.{TARGET}={node[TARGET]}"
        names = ["outputs", "actions", "targets", "support"]
        names = ["q_values", *names[1:3]] if head == "scalar" else names
        if inspect.isclass(_resolve(node, self._name)):
            self.function = bound(node, self._name)()
            call = self.function.forward if isinstance(self.function, nn.Module) else self.function
            _check_call(call, self._name, names, {})
        else:
            self.function = bound(node, self._name, *names)

    def forward(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        """Takes actions [B], and targets [B] or [B, N]. Returns losses [B]."""
        support = [] if prediction.support is None else [prediction.support]
        losses: Tensor = self.function(prediction.outputs, actions, targets, *support)
        check_shape(losses, tuple(actions.shape), self._name)
        return losses


def bound(node: Mapping[str, Any], name: str, *positional: str) -> Callable[..., Any]:
    """The target with the node's other keys as keywords, which stay data and import nothing."""
    target, keywords = _resolve(node, name), {k: v for k, v in node.items() if k != TARGET}
    _check_call(target, name, positional, keywords)
    return partial(target, **keywords)


def _check_call(
    target: Any, name: str, positional: Sequence[str], keywords: Mapping[str, Any]
) -> None:
    try:
        inspect.signature(target).bind(*positional, **keywords)
    except TypeError as error:
        call = ", ".join([*positional, *(f"{key}={value!r}" for key, value in keywords.items())])
        raise UserError(f"{name}: it is called with ({call}), but: {error}.") from None


def _resolve(node: Mapping[str, Any], name: str) -> Any:
    module, _, attribute = node[TARGET].rpartition(".")
    try:
        # A user's module may make tensors as it is imported, whatever device is being built on.
        with torch.device("cpu"):
            return pkgutil.resolve_name(f"{module}:{attribute}")
    except (ModuleNotFoundError, AttributeError, ValueError) as error:
        raise UserError(
            f"{name}: cannot import it ({error}). Write it as module.Name, and run from the "
            "module's folder or put that on PYTHONPATH."
        ) from None


def check_shape(result: object, expected: tuple[int, ...], name: str, hint: str = "") -> None:
    got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if got != list(expected):
        raise UserError(
            f"{name}: for a batch of {expected[0]}, it must return a tensor of shape "
            f"{list(expected)}, and it returned {got}.{hint}"
        )
