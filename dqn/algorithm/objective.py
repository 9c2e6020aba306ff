"""What DQN learns: the TD target, and the loss that draws the Q-values towards it."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor, nn

from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions

Predict = Callable[[Tensor], Prediction]  # a network, from observations


class Objective:
    """Nature DQN's target and loss. Later agents override them in `extensions/objectives.py`."""

    def targets(self, batch: Transitions, online: Predict, target: Predict) -> Tensor:
        """The TD targets [B]:

            y = r + gamma * max_a' Q_target(s', a')

        `batch.returns` is r, and `batch.discounts` is gamma, or 0 where the step was terminal. A
        truncated episode could have gone on, so its last step keeps its gamma.
        """
        next_values = target(batch.next_observations).q_values.amax(dim=1)
        check_same_shape(batch.returns, batch.discounts, next_values)
        return batch.returns + batch.discounts * next_values

    def losses(self, prediction: Prediction, actions: Tensor, targets: Tensor) -> Tensor:
        """The Huber loss [B] of each TD error, d = y - Q_online(s, a):

            L = d**2 / 2 if |d| <= 1, else |d| - 1/2

        Its slope is d clipped to [-1, 1], which is the paper's "error clipping".
        """
        q_taken = gather_actions(prediction.q_values, actions)
        check_same_shape(q_taken, targets)
        return F.huber_loss(q_taken, targets, reduction="none", delta=1.0)

    def priorities(self, q_taken: Tensor, targets: Tensor, losses: Tensor) -> Tensor:
        """|d| [B], which only prioritized replay uses."""
        return (targets - q_taken).abs()

    def saved_modules(self) -> dict[str, nn.Module]:
        """Modules with a state of their own, by their keys in a checkpoint."""
        return {}


def gather_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """From outputs [B, actions] or [B, actions, N], those [B] or [B, N] of actions int64 [B]."""
    index = actions.view(-1, *[1] * (outputs.ndim - 1)).expand(-1, 1, *outputs.shape[2:])
    return outputs.gather(1, index).squeeze(1)


def check_same_shape(*tensors: Tensor, ndim: int = 1) -> None:
    # A column minus a vector broadcasts to a matrix without complaint, and still trains, badly.
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != ndim or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected {ndim}-dimensional tensors of one shape, got shapes {shapes}")
