"""An agent joined to its replay buffer, as a run needs it. `accel/` has the faster subclasses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dqn.algorithm.agent import Agent
from dqn.config.settings import TrainConfig
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Transitions


class Learner(Agent):
    def __init__(self, network: QNetwork, replay: Replay, config: TrainConfig) -> None:
        super().__init__(network, config)
        self._replay = replay

    def act(self, indices: Tensor) -> Tensor:
        """The greedy actions int64 [E], on the host, for the observations at indices int64 [E]."""
        return self.greedy_actions(self._replay.observations(indices).to(self.device)).cpu()

    def learn_from(self, indices: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """As `learn`, for the transitions that start at indices int64 [N]."""
        columns = (weights, *self._replay.transitions(indices))
        return self.learn(*(column.to(self.device) for column in columns))

    def sample(self, count: int, rng: np.random.Generator) -> Transitions:
        """Uniformly, on the networks' device, for uses other than an update."""
        batch = self._replay.transitions(self._replay.draw(count, rng).to(self._replay.device))
        return Transitions(*(column.to(self.device) for column in batch))

    def lend(self) -> Agent:
        """The networks and optimizer, up to date, for others to read or change."""
        return self

    def take_back(self) -> None:
        """Takes their changes, in a subclass that computes on other copies of the weights."""

    def policy_weights(self) -> dict[str, Tensor]:
        return self.online.state_dict()

    def state_dict(self) -> dict[str, Any]:
        """The same for every subclass, so that a run can move between them."""
        state = {key: module.state_dict() for key, module in self._saved_modules().items()}
        weights = self._trained_weights().items()
        return state | {"optimizer": {name: self.optimizer.state[each] for name, each in weights}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, module in self._saved_modules().items():
            stored = state.get(key, {})
            module.load_state_dict({name: torch.as_tensor(stored[name]) for name in stored})
        for name, weight in self._trained_weights().items():
            for key, array in state["optimizer"][name].items():
                self.optimizer.state[weight][key].copy_(torch.as_tensor(array))

    def _saved_modules(self) -> dict[str, nn.Module]:
        return {"online": self.online, "target": self.target, **self.objective.saved_modules()}

    def _trained_weights(self) -> dict[str, Tensor]:
        return dict(self.online.named_parameters())
