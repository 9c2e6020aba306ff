"""The online and target networks, and the gradient step."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor, nn

from dqn.algorithm.backend import Backend
from dqn.algorithm.extensions.objectives import make_objective
from dqn.algorithm.extensions.own_optimizer import OwnOptimizer
from dqn.algorithm.objective import Predict, gather_actions
from dqn.callbacks.callback import Callback
from dqn.callbacks.user_code import UserCode
from dqn.config.settings import TrainConfig
from dqn.networks.edits import frozen_copy
from dqn.networks.layers import separate_noise
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions
from dqn.system.transfers import download

MakeBackend = Callable[[QNetwork, QNetwork, Replay, TrainConfig], Backend]


class Agent:
    """Q and its target network. The `backend` does their arithmetic; `user` calls any callbacks."""

    def __init__(
        self,
        network: QNetwork,
        replay: Replay,
        config: TrainConfig,
        backend: MakeBackend = Backend,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.device, self.replay = torch.device(config.device), replay
        self.online = network.to(self.device)
        self.target = frozen_copy(self.online) if config.agent.has_target else self.online
        self.extras = nn.ModuleList()  # what callbacks train beside the network
        self.backend = backend(self.online, self.target, replay, config)
        # For Nature DQN, this is `objective.Objective`.
        self.objective = make_objective(config, self.backend.quantile_loss)
        if not (callbacks or config.optimizer.custom):
            self.backend.lay_out_for_speed()
        own = config.optimizer.custom and partial(OwnOptimizer, config=config.optimizer)
        self.optimizer = (own or self.backend.make_optimizer)(list(self.trained_weights().values()))
        self.user = UserCode(self, callbacks, config)
        self.backend.is_watched = self.user.sees_updates
        self._batch_size = config.agent.batch_size
        is_random = config.network.noisy or config.network.head == "iqn" or config.network.custom
        self._is_target_online = config.agent.target_tau == 1 and not is_random

    def q_values(self, indices: Tensor, after_step: bool = False) -> Tensor:
        """Q_online(s, .) for acting, float32 [E, actions] on the host.

        s is at indices int64 [E] of the replay buffer, or is what the steps from there led to.
        """
        if after_step:
            observations = self.backend.transitions(indices).next_observations
        else:
            observations = self.backend.observations(indices)
        return download(self.backend.run(self._q_values, observations))

    def learn(
        self, indices: Tensor, weights: Tensor, returns: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As `update`, on the transitions at indices int64 [N] of the replay buffer.

        `returns` [N] replace their rewards, and leave nothing to bootstrap. PQN gives those.
        """
        batch = self.backend.transitions(indices)
        if returns is not None:
            batch = batch._replace(returns=returns, discounts=torch.zeros_like(batch.discounts))
        sequences = None
        if self.user.sees_updates:
            sequences = self.backend.sequences(indices, self.user.sequence_steps)
        extras = self.replay.extras_of(indices)
        return self.backend.run(self.update, batch, weights, sequences, extras, learns=True)

    def update(
        self,
        batch: Transitions,
        weights: Tensor,
        sequences: Sequences | None = None,
        extras: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Splits N transitions into minibatches of B, and takes a gradient step on each.

        `weights` [N] are their shares of a minibatch's loss: 1 / B, unless replay is prioritized.
        Returns float32 [2], the loss and the mean Q(s, a), each summed over the updates; and the
        transitions' new priorities [N]. It reads nothing back, so a CUDA graph can capture it.
        """
        batch = self.user.transform_batch(batch, extras)
        # The target network is frozen between syncs, so one pass serves all the minibatches.
        targets = self.targets(batch)

        results = []
        for start in range(0, len(weights), self._batch_size):
            rows = slice(start, start + self._batch_size)
            following = sequences and sequences.rows(rows)
            minibatch = (batch.rows(rows), targets[rows], weights[rows], following)
            is_last = rows.stop >= len(weights)
            results.append(self.fit(*minibatch, is_last))

        losses, q_values = (torch.cat(column) for column in zip(*results, strict=True))
        q_taken = gather_actions(q_values, batch.actions)
        sums = torch.stack([losses.dot(weights), q_taken.mean() * len(results)])
        return sums, self.objective.priorities(q_taken, targets, losses)

    @torch.no_grad()
    def targets(self, batch: Transitions) -> Tensor:
        """y for each transition: [B], or [B, N] for a distribution."""
        online: Predict = partial(self.backend.predict, self.online)
        target: Predict = partial(self.backend.predict, self.target)
        if self._is_target_online and not self.user.has_access:  # as in DrQ
            online = target = cache(target)  # so Double DQN needs no second pass
        with self.user.acting():
            return self.objective.targets(batch, online, target)

    def fit(
        self,
        batch: Transitions,
        targets: Tensor,
        weights: Tensor,
        sequences: Sequences | None,
        is_last: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """One gradient step on a minibatch. Returns the losses [B] and Q-values [B, actions]."""
        with self.user.predicting():
            prediction = self.backend.predict(self.online, batch.observations)
        losses = self.objective.losses(prediction, batch.actions, targets)
        update = self.user.describe_update(batch, sequences, prediction, targets, losses)
        losses = self.user.replace_losses(losses, update)
        total = self.user.add_extra_losses(losses, update)

        self.optimizer.zero_grad()
        total.backward(weights)  # the gradient of sum(weights * total)
        if is_last:  # of its vector step; no log sees the others' norms
            self.user.note_gradient_norm()
        self.optimizer.step()

        self.user.after_update(update)
        return losses.detach(), prediction.q_values.detach()

    def sync_target(self) -> None:
        """theta_target = theta_online."""
        self.backend.move_target(tau=1)

    def trained_weights(self) -> dict[str, Tensor]:
        """By their names in the training state."""
        weights: dict[str, Tensor] = dict(self.online.named_parameters())
        for key, module in {"extras": self.extras, **self.objective.saved_modules()}.items():
            weights |= dict(module.named_parameters(key))
        return dict(sorted(weights.items()))  # since pruning reorders a layer's weights

    @torch.no_grad()
    def _q_values(self, observations: Tensor) -> Tensor:
        with self.user.acting(), separate_noise(self.online, len(observations)):
            return self.backend.predict(self.online, observations).q_values
