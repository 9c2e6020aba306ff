"""What the training loop needs of an agent, however its arithmetic is done."""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor


class Learner(Protocol):
    """An `Agent` that reads from a replay buffer. `accel/` has the two: torch and compiled."""

    device: torch.device

    def act(self, slots: Tensor) -> Tensor:
        """The greedy actions int64 [E] for the stacks that end at slots int64 [E]."""

    def learn_from(self, slots: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """As `Agent.learn`, for the transitions that start at slots int64 [N]."""

    def sync_target(self) -> None:
        """Copies the online network's weights to the target network."""

    def policy_weights(self) -> dict[str, Tensor]:
        """The online network's state dict."""

    def state_dict(self) -> dict[str, Any]:
        """The same for every learner, so that a run can move between them."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...
