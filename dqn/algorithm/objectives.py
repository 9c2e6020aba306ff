"""What an agent is trained towards. Two choices make it, and any sensible pair of them combines.

A *bootstrap* says what the next state is worth: DQN's, Double DQN's or Munchausen's. An *objective*
makes targets and losses of that for one kind of head: scalar, categorical or quantile.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from torch import Tensor

from dqn.algorithm import losses
from dqn.algorithm.losses import of_actions
from dqn.config.settings import AgentConfig, NetworkConfig
from dqn.networks import custom
from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions

Predict = Callable[[Tensor], Prediction]


class Backup(NamedTuple):
    returns: Tensor  # [B]
    discounts: Tensor  # [B]
    next_outputs: Tensor  # [B] or [B, N], by the target network
    support: Tensor | None  # as in `Prediction`


Bootstrap = Callable[[Transitions, Predict, Predict], Backup]  # takes online, then target


def make_bootstrap(config: AgentConfig) -> Bootstrap:
    if config.munchausen:
        return partial(_munchausen, config=config)
    return _double if config.double else _greedy


def _greedy(batch: Transitions, online: Predict, target: Predict) -> Backup:
    after = target(batch.next_observations)
    return _following(batch, after, after.q_values.argmax(dim=1))


def _double(batch: Transitions, online: Predict, target: Predict) -> Backup:
    """The online network chooses, and the target network values (van Hasselt et al. 2016)."""
    after = target(batch.next_observations)
    return _following(batch, after, online(batch.next_observations).q_values.argmax(dim=1))


def _following(batch: Transitions, after: Prediction, actions: Tensor) -> Backup:
    return Backup(batch.returns, batch.discounts, of_actions(after.outputs, actions), after.support)


def _munchausen(
    batch: Transitions, online: Predict, target: Predict, config: AgentConfig
) -> Backup:
    temperature, floor = config.munchausen_temperature, config.munchausen_floor
    before = (online if config.munchausen_online else target)(batch.observations)
    after = target(batch.next_observations)
    bonus = losses.munchausen_bonus(before.q_values, batch.actions, temperature, floor)
    next_outputs = losses.soft_values(after.q_values, after.outputs, temperature)
    returns = batch.returns + config.munchausen_scale * bonus
    return Backup(returns, batch.discounts, next_outputs, after.support)


class Objective(Protocol):
    def targets(self, backup: Backup) -> Tensor:
        """[B] or [B, N]."""
        return losses.td_targets(backup.returns, backup.discounts, backup.next_outputs)

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        """[B]."""

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        """[B], for prioritized replay."""


def make_objective(
    config: AgentConfig, network: NetworkConfig, own_loss: custom.Loss | None = None
) -> Objective:
    objective: Objective = _Quantile()
    if network.head == "scalar":
        objective = _Scalar(losses.huber_loss if config.loss == "huber" else losses.mse_loss)
    elif network.head == "c51":
        objective = _Categorical()
    return objective if own_loss is None else _WithOwnLoss(objective, own_loss)


class _WithOwnLoss(Objective):
    def __init__(self, usual: Objective, loss: custom.Loss) -> None:
        self._usual, self._loss = usual, loss

    def targets(self, backup: Backup) -> Tensor:
        return self._usual.targets(backup)

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return self._loss.forward(prediction, actions, targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return self._usual.priorities(q_taken, targets, losses)


class _Scalar(Objective):
    def __init__(self, loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        self._loss = loss

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return self._loss(of_actions(prediction.outputs, actions), targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return (targets - q_taken).abs()


class _Categorical(Objective):
    def targets(self, backup: Backup) -> Tensor:
        atoms = backup.support
        assert atoms is not None
        values = losses.td_targets(backup.returns, backup.discounts, atoms[None])
        return losses.project(values, backup.next_outputs.softmax(dim=1), atoms)

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return losses.categorical_loss(of_actions(prediction.outputs, actions), targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return losses.clamp(max=100)  # as dqn_zoo's Rainbow


class _Quantile(Objective):
    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        assert prediction.support is not None
        quantiles = of_actions(prediction.outputs, actions)
        return losses.quantile_loss(quantiles, prediction.support, targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return losses
