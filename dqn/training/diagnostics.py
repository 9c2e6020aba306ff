"""Figures of a network's health, from one batch."""

import copy
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dqn.algorithm.agent import Agent
from dqn.algorithm.objective import Objective, gather_actions
from dqn.networks.modes import acting_mode
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Transitions

DORMANT_SHARE = 0.025  # of its layer's mean activation, up to which a unit is dormant


def diagnose(
    agent: Agent, online: QNetwork, batch: Transitions, is_categorical: bool
) -> dict[str, float]:
    """By TensorBoard tag. The gradient's norm is from before any clipping.

    With code of the user's own it is the last update's, and otherwise that of this batch's loss.
    """
    agent.backend.publish()
    has_target, norm = agent.target is not agent.online, agent.user.gradient_norm
    target = agent.target if has_target else online
    with acting_mode(online):
        with torch.no_grad():
            if not has_target:  # a rollout's objective takes whole returns: here, of one step
                returns = Objective().targets(batch, online.predict, target.predict)
                batch = batch._replace(returns=returns)
            targets = agent.objective.targets(batch, online.predict, target.predict)
        with _Activations() as layers, torch.set_grad_enabled(norm is None):
            prediction = online.predict(batch.observations)
    if norm is None:
        objective = copy.deepcopy(agent.objective)  # a user's loss may count its calls
        loss = objective.losses(prediction, batch.actions, targets).mean()
        gradients = torch.autograd.grad(loss, list(online.parameters()), materialize_grads=True)
        norm = torch.nn.utils.get_total_norm(gradients)

    if is_categorical:
        targets = targets @ prediction.support  # type: ignore[operator]
    values = targets.view(len(targets), -1).mean(dim=1)
    errors = values - gather_actions(prediction.q_values.detach(), batch.actions)
    found = {
        "train/gradient_norm": norm,
        "train/td_error": errors.abs().mean(),
    }
    if layers.means:  # Sokar et al. 2023
        dormant = [units <= DORMANT_SHARE * units.mean() for units in layers.means]
        found["train/dormant_share"] = torch.cat(dormant).float().mean()
    return {tag: float(value) for tag, value in found.items()}


class _Activations(TorchFunctionMode):
    """Notes each ReLU's mean output for each unit, or in a convolution for each channel."""

    def __init__(self) -> None:
        super().__init__()
        self.means: list[Tensor] = []

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if function in (F.relu, torch.relu, Tensor.relu):
            by_unit = result.detach().movedim(1 if result.ndim == 4 else -1, 0)
            self.means.append(by_unit.flatten(1).mean(dim=1))
        return result
