"""Targets and losses, as pure functions of tensors. Each loss is [B], one for each transition."""

import torch
import torch.nn.functional as F
from torch import Tensor


def of_actions(outputs: Tensor, actions: Tensor) -> Tensor:
    """From outputs [B, actions] or [B, actions, N], those [B] or [B, N] of actions int64 [B]."""
    index = actions.view(-1, *[1] * (outputs.ndim - 1)).expand(-1, 1, *outputs.shape[2:])
    return outputs.gather(1, index).squeeze(1)


def td_targets(returns: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """y = return + discount * next value. The first two are [B], and the last is [B] or [B, N]."""
    _check_alike(returns, discounts)
    shape = (-1, *[1] * (next_values.ndim - 1))
    return returns.view(shape) + discounts.view(shape) * next_values


def huber_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The paper's error clipping: each gradient is the TD error clipped to [-1, 1]."""
    _check_alike(predictions, targets)
    return F.huber_loss(predictions, targets, reduction="none", delta=1.0)


def mse_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The squared TD error, not halved."""
    _check_alike(predictions, targets)
    return F.mse_loss(predictions, targets, reduction="none")


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Moves the `probabilities` [B, N] of `values` [B, N] onto evenly spaced `atoms` [N].

    Equation 7 of Bellemare et al. 2017, as written. Its algorithm, with floor and ceiling, drops
    the mass of a value that lands exactly on an atom.
    """
    _check_alike(values, probabilities, ndim=2)
    clamped = values.clamp(atoms[0], atoms[-1])
    distances = (clamped[:, None] - atoms[:, None]).abs_()  # [B, to, from]
    shares = distances.div_(atoms[0] - atoms[1]).add_(1).clamp_min_(0)
    return (shares @ probabilities[..., None]).squeeze(2)


def categorical_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy of logits [B, N] against probabilities [B, N]."""
    _check_alike(logits, targets, ndim=2)
    return -(targets * logits.log_softmax(dim=1)).sum(dim=1)


def quantile_loss(quantiles: Tensor, levels: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss at kappa 1, summed over the quantiles and averaged over the targets.

    `quantiles` [B, N] are at `levels` [N] or [B, N], and `targets` are [B, M].
    """
    _check_alike(quantiles[..., 0], targets[..., 0])
    _check_alike(quantiles[0], torch.atleast_2d(levels)[0])
    quantiles, targets = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None])
    weights = torch.where(targets < quantiles, 1 - levels[..., None], levels[..., None])
    return (weights * F.huber_loss(quantiles, targets, reduction="none")).mean(dim=2).sum(dim=1)


def munchausen_bonus(q_values: Tensor, actions: Tensor, temperature: float, floor: float) -> Tensor:
    """temperature * log pi(action), and no less than `floor` (Vieillard et al. 2020): [B]."""
    log_policy = (q_values / temperature).log_softmax(dim=1)
    return (temperature * of_actions(log_policy, actions)).clamp(min=floor)


def soft_values(q_values: Tensor, outputs: Tensor, temperature: float) -> Tensor:
    """The mean, under pi, of output - temperature * log pi: [B], or [B, N] for quantiles."""
    log_policy = (q_values / temperature).log_softmax(dim=1)
    log_policy = log_policy.view(*q_values.shape, *[1] * (outputs.ndim - 2))
    return (log_policy.exp() * (outputs - temperature * log_policy)).sum(dim=1)


def _check_alike(*tensors: Tensor, ndim: int = 1) -> None:
    # A column minus a vector broadcasts to a matrix without complaint, and still trains, badly.
    shapes = [tuple(tensor.shape) for tensor in tensors]
    if len(shapes[0]) != ndim or any(shape != shapes[0] for shape in shapes):
        raise ValueError(f"expected {ndim}-dimensional tensors of one shape, got shapes {shapes}")
