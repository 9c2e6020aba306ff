"""The kernels of QR-DQN and IQN, as functions that torch can differentiate."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.accel.compiled import iqn, passes
from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.linear import transposed
from dqn.accel.compiled.pointers import Floats
from dqn.accel.compiled.team import Team
from dqn.accel.compiled.trunk import torch_gradients
from dqn.algorithm.extensions import losses
from dqn.algorithm.objective import check_same_shape
from dqn.networks.edits import hooks_of, plain_class
from dqn.networks.heads import Head, ImplicitQuantiles, Prediction


class QuantileLoss(torch.autograd.Function):
    """`losses.quantile_loss`, without its tensors of every pair of a quantile and a target."""

    @staticmethod
    def forward(ctx: Any, quantiles: Tensor, fractions: Tensor, targets: Tensor) -> Tensor:
        check_same_shape(quantiles[..., 0], targets[..., 0])
        terms, ctx.slopes = torch.empty(2, *quantiles.shape)
        arrays = (quantiles, fractions.expand_as(quantiles), targets, terms, ctx.slopes)
        compiled(passes.quantile_loss)(*map(_flat, arrays), len(quantiles))
        ctx.save_for_backward(quantiles, fractions, targets)
        return torch.sum(terms, dim=1)

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():  # for a second derivative, which the kernel does not have
            saved = ctx.saved_tensors
            return torch_gradients(losses.quantile_loss(*saved), saved, errors)
        return ctx.slopes * errors[:, None], None, None


def fits_iqn_kernels(head: Any) -> bool:
    """Whether this is IQN's usual head, with no hook on the layers that the kernels replace."""
    if type(head) is not ImplicitQuantiles or type(head.dense) is not Head:
        return False
    embedding, hidden = head.embedding, head.dense.hidden
    return (
        not any(map(hooks_of, (head, head.dense, embedding, hidden)))
        and all(_is_plain_linear(each) for each in (embedding, hidden))
        and embedding.weight.shape == (hidden.weight.shape[1], iqn.SIDE)
        and head.samples <= iqn.SIDE
        and len(hidden.weight) % iqn.TILE == 0
    )


def predict_iqn(head: Any, features: Tensor, team: Team, visits_zeros: bool) -> Prediction:
    """As the `ImplicitQuantiles` would, from float32 [B, features] that come from a ReLU.

    The ReLU discards the gradient of a feature of zero, so that is left out unless `visits_zeros`.
    """
    fractions, cosines = head.draw_fractions(features)
    embedding = torch.cat([head.embedding.weight, head.embedding.bias[:, None]], dim=1)
    weight, bias = head.dense.hidden.weight, head.dense.hidden.bias
    if features.shape[1] != len(embedding):
        raise ValueError(f"expected {len(embedding)} features, got {features.shape[1]}")
    cosines = cosines.expand(len(features), -1, -1)
    apply: Callable[..., Tensor] = _IqnHidden.apply
    sums = apply(features, cosines, embedding, weight, bias, team, visits_zeros)
    prediction: Prediction = head.read_out(head.dense.from_sums(sums), fractions)
    return prediction._replace(features=features)


class _IqnHidden(torch.autograd.Function):
    @staticmethod
    def plain(
        features: Tensor, cosines: Tensor, embedding: Tensor, weight: Tensor, bias: Tensor
    ) -> Tensor:
        embedded = F.relu(F.linear(cosines, embedding[:, :-1], embedding[:, -1]))
        return F.linear((features[:, None] * embedded).flatten(0, 1), weight, bias)

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        features, cosines, embedding, weight, bias, ctx.team, ctx.visits_zeros = arguments
        ctx.save_for_backward(*arguments[:5])
        (rows, samples, _), threads = cosines.shape, ctx.team.size
        by_cosine = F.pad(cosines.transpose(1, 2), (0, iqn.SIDE - samples))
        ctx.arrays = tuple(map(_flat, (features, by_cosine, embedding, _tiles(weight))))
        ctx.spare, ctx.sizes = _flat(torch.empty(threads, iqn.SPARE)), (rows, samples)
        sums: Tensor = bias.repeat(rows * samples, 1)
        ctx.team.run(passes.iqn_forward, *ctx.arrays, _flat(sums), ctx.spare, *ctx.sizes)
        return sums

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative, which the kernels do not have
            return *torch_gradients(_IqnHidden.plain(*saved), saved, errors), None, None
        features, cosines, embedding, weight, _ = saved
        by_tile = errors.reshape(*ctx.sizes, -1, iqn.TILE).transpose(1, 2)
        of_features, of_embedding = torch.zeros(features.shape), torch.zeros(embedding.shape)
        of_tiles = torch.zeros(len(weight) // iqn.TILE, len(embedding), iqn.TILE)
        arrays = map(_flat, (of_features, cosines, of_embedding, of_tiles, by_tile))
        settings = (ctx.spare, *ctx.sizes, ctx.visits_zeros)
        ctx.team.run(passes.iqn_backward, *ctx.arrays, *arrays, *settings)
        of_weight = transposed(of_tiles).flatten(0, 1)
        return of_features, None, of_embedding, of_weight, errors.sum(dim=0), None, None


def _is_plain_linear(layer: Any) -> bool:
    is_linear = plain_class(layer) is nn.Linear and layer.bias is not None
    return is_linear and layer.weight.dtype == torch.float32


def _tiles(weight: Tensor) -> Tensor:
    """[units, features] to [tiles, features, TILE]."""
    return transposed(weight.reshape(-1, iqn.TILE, weight.shape[1]))


def _flat(tensor: Tensor) -> Floats:
    """It shares the memory of a contiguous float32 tensor."""
    return tensor.detach().float().contiguous().numpy().ravel()
