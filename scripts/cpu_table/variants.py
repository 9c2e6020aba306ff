"""Two details of the published agents that the recipes, which follow the papers, do not have."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dqn.augmentation import RandomShift


def huber_loss(q_values: Tensor, actions: Tensor, targets: Tensor, delta: float) -> Tensor:
    """Q-values [B, actions], actions [B] and targets [B], to losses [B]."""
    taken = q_values.gather(1, actions[:, None]).squeeze(1)
    return F.huber_loss(taken, targets, reduction="none", delta=delta)


class OneShift(RandomShift):
    """One shift for the whole minibatch, as Dopamine's DrQ had in 2021."""

    def draw(self, count: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
        down, right, brightness = super().draw(count, device)
        return down[:1].expand(count), right[:1].expand(count), brightness
