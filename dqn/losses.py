"""Targets and losses, as pure functions of tensors."""

from collections.abc import Callable

import torch.nn.functional as F
from torch import Tensor


def td_targets(
    returns: Tensor, discounts: Tensor, next_q_values: Tensor, next_q_choosing: Tensor
) -> Tensor:
    """y = return + discount * Q(s', argmax Q_choosing(s', .)), as float32 [B].

    `returns` and `discounts` are [B], the others [B, actions]. The target network gives
    `next_q_values`. In DQN it also chooses, which makes this its maximum; in Double DQN (van
    Hasselt et al. 2016) the online network chooses.
    """
    next_values = of_actions(next_q_values, next_q_choosing.argmax(dim=1))
    _check_vectors(returns, discounts, next_values)
    return returns + discounts * next_values


def of_actions(q_values: Tensor, actions: Tensor) -> Tensor:
    """From Q-values [B, actions], those [B] of actions int64 [B]."""
    return q_values.gather(1, actions[:, None]).squeeze(1)


def huber_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The paper's error clipping: each gradient is the TD error clipped to [-1, 1], over B."""
    _check_vectors(predictions, targets)
    return F.huber_loss(predictions, targets, delta=1.0)


def mse_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean squared TD error, not halved."""
    _check_vectors(predictions, targets)
    return F.mse_loss(predictions, targets)


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"huber": huber_loss, "mse": mse_loss}


def _check_vectors(*tensors: Tensor) -> None:
    # A column minus a vector broadcasts to a matrix without complaint, and still trains, badly.
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != 1 or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected vectors of one length, got shapes {shapes}")
