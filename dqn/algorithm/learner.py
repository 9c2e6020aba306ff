"""What the training loop needs of an agent, however its arithmetic is done."""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor

from dqn.algorithm.agent import Agent
from dqn.algorithm.optimizers import Optimizer


class Learner(Protocol):
    """An `Agent` that reads from a replay buffer. `accel/` has the two: torch and compiled."""

    device: torch.device
    optimizer: Optimizer  # whose `lr` it steps by

    def act(self, slots: Tensor) -> Tensor:
        """The greedy actions int64 [E], on the host, for the stacks that end at slots int64 [E]."""

    def learn_from(self, slots: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """As `Agent.learn`, for the transitions that start at slots int64 [N]."""

    def sync_target(self) -> None:
        """Copies the online network's weights to the target network."""

    def blend_target(self, tau: float) -> None:
        """Moves the target network that share of the way to the online one."""

    def lend(self) -> Agent:
        """The torch networks and optimizer, up to date."""

    def take_back(self) -> None:
        """Takes whatever has been changed in those."""

    def policy_weights(self) -> dict[str, Tensor]:
        """The online network's state dict."""

    def state_dict(self) -> dict[str, Any]:
        """The same for every learner, so that a run can move between them."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
