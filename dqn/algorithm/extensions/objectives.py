"""The objectives of later agents. Each takes a target rule, and any sensible pair combines."""

from collections.abc import Callable

from torch import Tensor, nn

from dqn.algorithm.extensions import losses, target_rules
from dqn.algorithm.objective import Objective, Predict, gather_actions
from dqn.config.settings import TrainConfig
from dqn.networks import custom
from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions

QuantileLoss = Callable[[Tensor, Tensor, Tensor], Tensor]


def make_objective(
    config: TrainConfig, quantile_loss: QuantileLoss = losses.quantile_loss
) -> Objective:
    agent, head = config.agent, config.network.head
    rule = target_rules.make_target_rule(agent)
    objective: Objective
    if head != "scalar":
        objective = Categorical(rule) if head == "c51" else Quantile(rule, quantile_loss)
    elif agent.loss != "huber":
        objective = SquaredError(rule, scale={"mse": 1.0, "half_mse": 0.5}[agent.loss])
    else:
        objective = Objective() if rule is target_rules.greedy else WithTargetRule(rule)
    if agent.custom_loss:
        return WithOwnLoss(objective, custom.Loss(agent.custom_loss, head).to(config.device))
    return objective


class WithTargetRule(Objective):
    def __init__(self, rule: target_rules.TargetRule) -> None:
        self.rule = rule

    def targets(self, batch: Transitions, online: Predict, target: Predict) -> Tensor:
        """[B], or [B, N] for quantiles."""
        terms = self.rule(batch, online, target)
        return losses.td_targets(terms.returns, terms.discounts, terms.next_outputs)


class SquaredError(WithTargetRule):
    def __init__(self, rule: target_rules.TargetRule, scale: float = 1.0) -> None:
        super().__init__(rule)
        self._scale = scale

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return self._scale * losses.mse_loss(gather_actions(prediction.q_values, actions), targets)


class Categorical(WithTargetRule):
    """C51 (Bellemare et al. 2017)."""

    def targets(self, batch: Transitions, online: Predict, target: Predict) -> Tensor:
        """The probabilities [B, N] of the atoms."""
        returns, discounts, next_logits, atoms = self.rule(batch, online, target)
        assert atoms is not None
        values = losses.td_targets(returns, discounts, atoms[None])
        return losses.project(values, next_logits.softmax(dim=1), atoms)

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return losses.categorical_loss(gather_actions(prediction.outputs, actions), targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return losses.clamp(max=100)  # as dqn_zoo's Rainbow


class Quantile(WithTargetRule):
    """QR-DQN and IQN (Dabney et al. 2018)."""

    def __init__(
        self, rule: target_rules.TargetRule, loss: QuantileLoss = losses.quantile_loss
    ) -> None:
        super().__init__(rule)
        self._loss = loss

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        assert prediction.support is not None
        quantiles = gather_actions(prediction.outputs, actions)
        return self._loss(quantiles, prediction.support, targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return losses


class WithOwnLoss(Objective):
    """Another objective's targets and priorities, with a loss from the user's own file."""

    def __init__(self, usual: Objective, loss: custom.Loss) -> None:
        self._usual, self._loss = usual, loss

    def targets(self, batch: Transitions, online: Predict, target: Predict) -> Tensor:
        return self._usual.targets(batch, online, target)

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        return self._loss.forward(prediction, actions, targets)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        return self._usual.priorities(q_taken, targets, losses)

    def saved_modules(self) -> dict[str, nn.Module]:
        return {"own_loss": self._loss}
