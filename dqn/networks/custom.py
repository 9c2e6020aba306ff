"""A network or a loss from the user's own file, named by `_target_` (docs/agents.md)."""

import inspect
import math
import pkgutil
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dqn.config.settings import TARGET, PreprocessConfig
from dqn.environments.spec import Spaces
from dqn.errors import UserError


class Network(nn.Module):
    """Gives the user's module observations in `make_env`'s shape, and checks what it returns."""

    def __init__(
        self, node: Mapping[str, Any], preprocess: PreprocessConfig, spaces: Spaces, each: int
    ) -> None:
        super().__init__()
        shape = (preprocess.stack, *spaces.picture_shape)
        self._shape = (math.prod(shape),) if preprocess.flatten else shape
        self._outputs = (spaces.num_actions,) if each == 1 else (spaces.num_actions, each)
        self._name = f"network.custom.{TARGET}={node[TARGET]}"
        self.module = _bound(node, self._name, "observation_shape", "num_actions")(
            self._shape, spaces.num_actions
        )
        if not isinstance(self.module, nn.Module):
            raise UserError(f"{self._name}: this must give a torch.nn.Module.")

    def forward(self, stacks: Tensor) -> Tensor:
        outputs: Tensor = self.module(stacks.reshape(-1, *self._shape))
        _check_shape(outputs, (stacks.shape[0], *self._outputs), self._name)
        return outputs.float().flatten(1)


class Loss(nn.Module):
    """A module, so that the buffers of a user's loss go to the device and are saved."""

    def __init__(self, node: Mapping[str, Any]) -> None:
        super().__init__()
        self._name = f"agent.custom_loss.{TARGET}={node[TARGET]}"
        if inspect.isclass(_resolve(node, self._name)):
            self.function = _bound(node, self._name)()
        else:
            self.function = _bound(node, self._name, "q_values", "actions", "targets")

    def forward(self, q_values: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """Q-values [B, actions], actions [B] and targets [B] to losses [B]."""
        losses: Tensor = self.function(q_values, actions, targets)
        _check_shape(losses, tuple(targets.shape), self._name)
        return losses


def _bound(node: Mapping[str, Any], name: str, *positional: str) -> Callable[..., Any]:
    """The target with the node's other keys as keywords, which stay data and import nothing."""
    target, keywords = _resolve(node, name), {k: v for k, v in node.items() if k != TARGET}
    try:
        inspect.signature(target).bind(*positional, **keywords)
    except TypeError as error:
        call = ", ".join([*positional, *(f"{key}={value!r}" for key, value in keywords.items())])
        raise UserError(f"{name}: it is called with ({call}), but: {error}.") from None
    return partial(target, **keywords)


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


def _check_shape(result: object, expected: tuple[int, ...], name: str) -> None:
    got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
    if got != list(expected):
        raise UserError(
            f"{name}: for a batch of {expected[0]}, it must return a tensor of shape "
            f"{list(expected)}, and it returned {got}."
        )
