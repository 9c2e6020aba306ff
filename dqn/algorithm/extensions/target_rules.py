"""What the next state is worth, for any head: a number, or a distribution of the return."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from dqn.algorithm.extensions import losses
from dqn.algorithm.objective import Predict, gather_actions
from dqn.config.settings import AgentConfig
from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions


class TargetTerms(NamedTuple):
    """Of y = returns + discounts * next_outputs."""

    returns: Tensor  # [B]
    discounts: Tensor  # [B]
    next_outputs: Tensor  # [B] or [B, N], by the target network
    support: Tensor | None  # as in `Prediction`


TargetRule = Callable[[Transitions, Predict, Predict], TargetTerms]  # takes online, then target


def make_target_rule(config: AgentConfig) -> TargetRule:
    if not config.has_target:
        return given
    if config.munchausen:
        return partial(munchausen, config=config)
    return double if config.double else greedy


def greedy(batch: Transitions, online: Predict, target: Predict) -> TargetTerms:
    """The target network chooses the next action, and values it, as in DQN."""
    after = target(batch.next_observations)
    return _terms(batch, after, after.q_values.argmax(dim=1))


def double(batch: Transitions, online: Predict, target: Predict) -> TargetTerms:
    """y = r + gamma * Q_target(s', argmax_a' Q_online(s', a')) (van Hasselt et al. 2016)."""
    after = target(batch.next_observations)
    return _terms(batch, after, online(batch.next_observations).q_values.argmax(dim=1))


def munchausen(
    batch: Transitions, online: Predict, target: Predict, config: AgentConfig
) -> TargetTerms:
    """y = r + alpha * tau * log pi(a | s) + gamma * V_soft(s') (Vieillard et al. 2020)."""
    temperature, floor = config.munchausen_temperature, config.munchausen_floor
    before = (online if config.munchausen_online else target)(batch.observations)
    after = target(batch.next_observations)
    bonus = losses.munchausen_bonus(before.q_values, batch.actions, temperature, floor)
    next_outputs = losses.soft_values(after.q_values, after.outputs, temperature)
    returns = batch.returns + config.munchausen_scale * bonus
    return TargetTerms(returns, batch.discounts, next_outputs, after.support)


def given(batch: Transitions, online: Predict, target: Predict) -> TargetTerms:
    """The returns are whole already, as those of a rollout are."""
    return TargetTerms(batch.returns, batch.discounts, torch.zeros_like(batch.returns), None)


def _terms(batch: Transitions, after: Prediction, next_actions: Tensor) -> TargetTerms:
    next_outputs = gather_actions(after.outputs, next_actions)
    return TargetTerms(batch.returns, batch.discounts, next_outputs, after.support)
