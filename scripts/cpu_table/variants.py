"""Two details of the published agents that the recipes, which follow the papers, do not have."""

import torch.nn.functional as F
from torch import Tensor

from dqn.augmentation import RandomShift


def huber_loss(q_values: Tensor, actions: Tensor, targets: Tensor, delta: float) -> Tensor:
    """Q-values [B, actions], actions [B] and targets [B], to losses [B]."""
    taken = q_values.gather(1, actions[:, None]).squeeze(1)
    return F.huber_loss(taken, targets, reduction="none", delta=delta)


class OneShift(RandomShift):
    """One shift for the whole minibatch, as Dopamine's DrQ had in 2021."""

    def __call__(self, observations: Tensor) -> Tensor:
        as_one_stack = observations.flatten(0, 1)[None]
        shifted = RandomShift(self.pixels, intensity=0)(as_one_stack).view_as(observations)
        return RandomShift(pixels=0, intensity=self.intensity)(shifted)
