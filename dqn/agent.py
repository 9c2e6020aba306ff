"""The online and target networks, and how they learn."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dqn.config import AgentConfig, OptimizerConfig
from dqn.losses import LOSSES, of_actions, td_targets
from dqn.optimizers import make_optimizer
from dqn.replay import Transitions


class Agent:
    """Its methods read nothing back from the device, so that a CUDA graph can capture them."""

    def __init__(
        self,
        network: nn.Module,
        config: AgentConfig,
        optimizer: OptimizerConfig,
        device: torch.device,
        precision: str,
    ) -> None:
        self.device = device
        self.online = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.optimizer = make_optimizer(list(self.online.parameters()), optimizer)
        self._config = config
        self._loss = LOSSES[config.loss]
        self._bfloat16 = precision == "bfloat16"

    @torch.no_grad()
    def greedy_actions(self, stacks: Tensor) -> Tensor:
        """Stacks [E, stack, *picture_shape] to actions int64 [E]."""
        return self._q_values(self.online, stacks).argmax(dim=1)

    def learn(self, *transitions: Tensor) -> Tensor:
        """Makes one update from each `batch_size` of the `Transitions`, in order.

        Returns float32 [2]: the loss, and the mean Q-value of the actions taken, each summed over
        the updates.
        """
        batch = Transitions(*transitions)
        columns = (batch.stacks, batch.actions, self._targets(batch))
        minibatches = (column.split(self._config.batch_size) for column in columns)
        losses, predictions = [], []
        for stacks, actions, targets in zip(*minibatches, strict=True):
            predicted = of_actions(self._q_values(self.online, stacks), actions)
            loss = self._loss(predicted, targets)
            self.optimizer.zero_grad(set_to_none=True)
            loss.backward()
            self.optimizer.step()
            losses.append(loss.detach())
            predictions.append(predicted.detach())
        mean_q_values = torch.stack(predictions).mean(dim=1)
        return torch.stack([torch.stack(losses), mean_q_values]).sum(dim=1)

    def sync_target(self) -> None:
        # This copies in place, so captured graphs see the new weights.
        self.target.load_state_dict(self.online.state_dict())

    def state_dict(self) -> dict[str, Any]:
        weights = self.online.named_parameters()
        return {
            "online": self.online.state_dict(),
            "target": self.target.state_dict(),
            "optimizer": {name: self.optimizer.state[weight] for name, weight in weights},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Call it before any graph is captured: the optimizer gets new tensors."""
        for network, saved in ((self.online, state["online"]), (self.target, state["target"])):
            network.load_state_dict({name: torch.as_tensor(saved[name]) for name in saved})
        for name, weight in self.online.named_parameters():
            for key, array in state["optimizer"][name].items():
                value = torch.as_tensor(array).to(self.device, copy=True)
                # A fused step takes it on trust that moments are laid out as their weights are.
                moment = torch.empty_like(weight).copy_(value) if value.ndim else value
                self.optimizer.state[weight][key] = moment

    @torch.no_grad()
    def _targets(self, batch: Transitions) -> Tensor:
        """float32 [B]. The target network is frozen in a turn, so one pass serves every update."""
        next_q_values = self._q_values(self.target, batch.next_stacks)
        choosing = next_q_values
        if self._config.double:
            choosing = self._q_values(self.online, batch.next_stacks)
        return td_targets(batch.returns, batch.discounts, next_q_values, choosing)

    def _q_values(self, network: nn.Module, stacks: Tensor) -> Tensor:
        """[B, stack, *picture_shape] to float32 [B, actions]."""
        # Autocast's cache of converted weights must not outlive a graph capture.
        with torch.autocast(
            self.device.type, torch.bfloat16, enabled=self._bfloat16, cache_enabled=False
        ):
            q_values: Tensor = network(stacks)
        return q_values
