"""The targets and losses of later agents, as pure functions. Each loss is [B]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from dqn.algorithm.objective import check_same_shape, gather_actions


def td_targets(returns: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """y = return + discount * next value. The first two are [B], and the last is [B] or [B, N]."""
    check_same_shape(returns, discounts)
    shape = (-1, *[1] * (next_values.ndim - 1))
    return returns.view(shape) + discounts.view(shape) * next_values


def lambda_returns(
    rewards: Tensor, discounts: Tensor, next_values: Tensor, ended: Tensor, q_lambda: float
) -> Tensor:
    """Peng's Q(lambda) returns over T steps of E environments. Every tensor is [T, E].

        G_t = r_t + discount_t * ((1 - lambda) * V(s_t+1) + lambda * G_t+1)

    The discount is 0 after a terminal step. Where an episode `ended` otherwise, and at the last
    step, there is no G_t+1, and V(s_t+1) takes its place.
    """
    check_same_shape(rewards, discounts, next_values, ended, ndim=2)
    returns = torch.empty_like(rewards)
    for t in reversed(range(len(rewards))):
        is_last = t == len(rewards) - 1
        later = next_values[t] if is_last else torch.where(ended[t], next_values[t], returns[t + 1])
        returns[t] = rewards[t] + discounts[t] * next_values[t].lerp(later, q_lambda)
    return returns


def mse_loss(predictions: Tensor, targets: Tensor) -> Tensor:
    """The squared TD error, not halved."""
    check_same_shape(predictions, targets)
    return F.mse_loss(predictions, targets, reduction="none")


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Moves the `probabilities` [B, N] of `values` [B, N] onto evenly spaced `atoms` [N].

    Equation 7 of Bellemare et al. 2017, as written. Its algorithm, with floor and ceiling, drops
    the mass of a value that lands exactly on an atom.
    """
    check_same_shape(values, probabilities, ndim=2)
    clamped = values.clamp(atoms[0], atoms[-1])
    distances = (clamped[:, None] - atoms[:, None]).abs_()  # [B, to, from]
    shares = distances.div_(atoms[0] - atoms[1]).add_(1).clamp_min_(0)
    return (shares @ probabilities[..., None]).squeeze(2)


def categorical_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy of logits [B, N] against probabilities [B, N]."""
    check_same_shape(logits, targets, ndim=2)
    return -(targets * logits.log_softmax(dim=1)).sum(dim=1)


def quantile_loss(quantiles: Tensor, fractions: Tensor, targets: Tensor) -> Tensor:
    """The quantile Huber loss at kappa 1, summed over the quantiles and averaged over the targets.

    `quantiles` [B, N] are at the quantile `fractions` tau, [N] or [B, N].
    The `targets` are [B, M].
    """
    check_same_shape(quantiles[..., 0], targets[..., 0])
    check_same_shape(quantiles[0], torch.atleast_2d(fractions)[0])
    quantiles, targets = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None])
    weights = torch.where(targets < quantiles, 1 - fractions[..., None], fractions[..., None])
    return (weights * F.huber_loss(quantiles, targets, reduction="none")).mean(dim=2).sum(dim=1)


def munchausen_bonus(q_values: Tensor, actions: Tensor, temperature: float, floor: float) -> Tensor:
    """temperature * log pi(action), and no less than `floor` (Vieillard et al. 2020): [B]."""
    log_policy = (q_values / temperature).log_softmax(dim=1)
    return (temperature * gather_actions(log_policy, actions)).clamp(min=floor)


def soft_values(q_values: Tensor, outputs: Tensor, temperature: float) -> Tensor:
    """The mean, under pi, of output - temperature * log pi: [B], or [B, N] for quantiles."""
    log_policy = (q_values / temperature).log_softmax(dim=1)
    log_policy = log_policy.view(*q_values.shape, *[1] * (outputs.ndim - 2))
    return (log_policy.exp() * (outputs - temperature * log_policy)).sum(dim=1)
