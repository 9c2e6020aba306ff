"""The online and target networks, and how they learn."""

import copy
from collections.abc import Mapping
from functools import partial
from itertools import starmap
from typing import Any

import torch
from torch import Tensor, nn

from dqn.algorithm.losses import of_actions
from dqn.algorithm.objectives import make_bootstrap, make_objective
from dqn.algorithm.optimizers import make_optimizer
from dqn.config.settings import TrainConfig
from dqn.networks import custom
from dqn.networks.heads import Prediction
from dqn.networks.layers import NoisyLinear, separate_noise
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Transitions


class Agent:
    """Its methods read nothing back from the device, so that a CUDA graph can capture them."""

    def __init__(self, network: QNetwork, config: TrainConfig) -> None:
        self.device = torch.device(config.device)
        self.online = network.to(self.device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = make_optimizer(list(self.online.parameters()), config.optimizer)
        self.bootstrap = make_bootstrap(config.agent)
        node = config.agent.custom_loss
        own_loss = custom.Loss(node, config.network.head).to(self.device) if node else None
        self.objective = make_objective(config.agent, config.network, own_loss)
        self._modules: dict[str, nn.Module] = {"online": self.online, "target": self.target}
        if own_loss is not None:
            self._modules["own_loss"] = own_loss
        self._noisy = [layer for layer in self.online.modules() if isinstance(layer, NoisyLinear)]
        self._batch_size = config.agent.batch_size
        self._bfloat16 = config.precision == "bfloat16"

    @torch.no_grad()
    def greedy_actions(self, stacks: Tensor) -> Tensor:
        """Stacks [E, stack, *picture_shape] to actions int64 [E]."""
        # Under one draw of the noise, the environments would all explore alike.
        with separate_noise(self._noisy, len(stacks)):
            return self._predict(self.online, stacks).q_values.argmax(dim=1)

    def learn(self, weights: Tensor, *transitions: Tensor) -> tuple[Tensor, Tensor]:
        """Makes one update from each `batch_size` of N `Transitions` and their weights, in order.

        Returns float32 [2], the loss and the mean Q-value of the actions taken, each summed over
        the updates; and the transitions' new priorities, float32 [N].
        """
        batch = Transitions(*transitions)
        targets = self._targets(batch)
        columns = (batch.observations, batch.actions, targets, weights)
        minibatches = zip(*(column.split(self._batch_size) for column in columns), strict=True)
        losses, q_values = map(torch.cat, zip(*starmap(self._update, minibatches), strict=True))
        q_taken = of_actions(q_values, batch.actions)
        sums = torch.stack([losses.dot(weights), q_taken.sum() / self._batch_size])
        return sums, self.objective.priorities(q_taken, targets, losses)

    def sync_target(self) -> None:
        # This copies in place, so captured graphs see the new weights.
        self.target.load_state_dict(self.online.state_dict())

    @torch.no_grad()
    def blend_target(self, tau: float) -> None:
        """Polyak averaging: target = (1 - tau) * target + tau * online."""
        torch._foreach_lerp_(list(self.target.parameters()), list(self.online.parameters()), tau)
        for old, new in zip(self.target.buffers(), self.online.buffers(), strict=True):
            old.copy_(new)

    def lend(self) -> "Agent":
        """For others to read or change, until `take_back`. A subclass has other copies."""
        return self

    def take_back(self) -> None:
        pass

    def policy_weights(self) -> dict[str, Tensor]:
        return self.online.state_dict()

    def state_dict(self) -> dict[str, Any]:
        weights = self._trained_weights().items()
        return {
            **{key: module.state_dict() for key, module in self._modules.items()},
            "optimizer": {name: self.optimizer.state[weight] for name, weight in weights},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, module in self._modules.items():
            stored = state.get(key, {})
            module.load_state_dict({name: torch.as_tensor(stored[name]) for name in stored})
        for name, weight in self._trained_weights().items():
            for key, array in state["optimizer"][name].items():
                self.optimizer.state[weight][key].copy_(torch.as_tensor(array))

    def _trained_weights(self) -> dict[str, Tensor]:
        return dict(self.online.named_parameters())

    @torch.no_grad()
    def _targets(self, batch: Transitions) -> Tensor:
        """[N], or [N, M] for a distribution. One pass serves all the updates of a turn."""
        online, target = (partial(self._predict, each) for each in (self.online, self.target))
        return self.objective.targets(self.bootstrap(batch, online, target))

    def _update(
        self, stacks: Tensor, actions: Tensor, targets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        """One gradient step on B rows. Returns the losses [B] and the Q-values [B, actions]."""
        prediction = self._predict(self.online, stacks)
        losses = self.objective.losses(prediction, actions, targets)
        self._descend(losses, weights)
        return losses.detach(), prediction.q_values.detach()

    def _descend(self, losses: Tensor, weights: Tensor) -> None:
        """One step down the gradient of the weighted sum of losses [B]."""
        self.optimizer.zero_grad()
        losses.backward(weights)
        self.optimizer.step()

    def _predict(self, network: QNetwork, stacks: Tensor) -> Prediction:
        # Autocast's cache of converted weights must not outlive a graph capture.
        with torch.autocast(
            self.device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False
        ):
            return network.predict(stacks)
