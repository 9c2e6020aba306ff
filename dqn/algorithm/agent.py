"""The online and target networks, and the gradient step."""

import copy
from functools import partial

import torch
from torch import Tensor

from dqn.algorithm.extensions.objectives import make_objective
from dqn.algorithm.objective import gather_actions
from dqn.algorithm.optimizers import Optimizer, make_optimizer
from dqn.config.settings import OptimizerConfig, TrainConfig
from dqn.networks.heads import Prediction
from dqn.networks.layers import separate_noise
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Transitions


class Agent:
    """Q and its target network. No method reads from the device, so a CUDA graph can capture it."""

    def __init__(self, network: QNetwork, config: TrainConfig) -> None:
        self.device = torch.device(config.device)
        self.online = network.to(self.device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = self._make_optimizer(list(self.online.parameters()), config.optimizer)
        self.objective = make_objective(config)  # for Nature DQN, `objective.Objective`
        self._batch_size = config.agent.batch_size
        self._bfloat16 = config.precision == "bfloat16"

    @torch.no_grad()
    def greedy_actions(self, observations: Tensor) -> Tensor:
        """a = argmax_a Q_online(s, a): observations [E, stack, *frame_shape] to int64 [E]."""
        with separate_noise(self.online, len(observations)):  # only a noisy network has any
            return self._predict(self.online, observations).q_values.argmax(dim=1)

    def learn(self, weights: Tensor, *transitions: Tensor) -> tuple[Tensor, Tensor]:
        """Splits N `Transitions` into minibatches of B, and takes a gradient step on each.

        `weights` [N] are their shares of a minibatch's loss: 1 / B, unless replay is prioritized.
        Returns float32 [2], the loss and the mean Q(s, a), each summed over the updates; and the
        transitions' new priorities [N].
        """
        batch = Transitions(*transitions)
        # The target network is frozen between syncs, so one pass serves all the minibatches.
        with torch.no_grad():
            online, target = (partial(self._predict, each) for each in (self.online, self.target))
            targets = self.objective.targets(batch, online, target)

        all_losses, all_q_values = [], []
        for start in range(0, len(weights), self._batch_size):
            rows = slice(start, start + self._batch_size)
            losses, q_values = self._update(
                batch.observations[rows], batch.actions[rows], targets[rows], weights[rows]
            )
            all_losses.append(losses)
            all_q_values.append(q_values)

        losses = torch.cat(all_losses)
        q_taken = gather_actions(torch.cat(all_q_values), batch.actions)
        sums = torch.stack([losses.dot(weights), q_taken.sum() / self._batch_size])
        return sums, self.objective.priorities(q_taken, targets, losses)

    def _update(
        self, observations: Tensor, actions: Tensor, targets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One gradient step on a minibatch. Returns the losses [B] and Q-values [B, actions]."""
        prediction = self._predict(self.online, observations)
        losses = self.objective.losses(prediction, actions, targets)
        self._descend(losses, weights)
        return losses.detach(), prediction.q_values.detach()

    def _descend(self, losses: Tensor, weights: Tensor) -> None:
        self.optimizer.zero_grad()
        losses.backward(weights)  # the gradient of sum(weights * losses)
        self.optimizer.step()

    def sync_target(self) -> None:
        """theta_target = theta_online."""
        self.target.load_state_dict(self.online.state_dict())

    @torch.no_grad()
    def blend_target(self, tau: float) -> None:
        """Polyak averaging: theta_target = (1 - tau) * theta_target + tau * theta_online."""
        torch._foreach_lerp_(list(self.target.parameters()), list(self.online.parameters()), tau)
        for old, new in zip(self.target.buffers(), self.online.buffers(), strict=True):
            old.copy_(new)

    def _make_optimizer(self, weights: list[Tensor], config: OptimizerConfig) -> Optimizer:
        return make_optimizer(weights, config)

    def _predict(self, network: QNetwork, observations: Tensor) -> Prediction:
        # Autocast's cache of converted weights must not outlive a graph capture.
        with torch.autocast(
            self.device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False
        ):
            return network.predict(observations)
