"""Draws in proportion to a million changing weights, on the device and with no read by the host.

The weights are integers, so sums are exact in any order, and a weight of zero is never drawn.
"""

from itertools import pairwise

import torch
from torch import Tensor

_FANOUT = 128  # wide, since a level costs a few kernels however many children it has


class SumTree:
    def __init__(self, size: int, device: torch.device) -> None:
        # Each level is [nodes, children]: the weights first, and last the root's one row.
        self._levels: list[Tensor] = []
        while size > 1 or not self._levels:
            size = -(-size // _FANOUT)
            self._levels.append(torch.zeros(size, _FANOUT, dtype=torch.int64, device=device))

    @property
    def weights(self) -> Tensor:
        """int64 [size or a few more]."""
        return self._levels[0].view(-1)

    def set(self, indices: Tensor, weights: Tensor) -> None:
        """Takes int64 [B] twice. An index that is given more than once gets its largest weight."""
        self.weights.scatter_reduce_(0, indices, weights, "amax", include_self=False)
        for children, parents in pairwise(self._levels):
            indices = indices // _FANOUT
            parents.view(-1).scatter_(0, indices, children.index_select(0, indices).sum(dim=1))

    def set_many(self, indices: Tensor, weights: Tensor) -> None:
        """As `set`, for so many different indices that it is quicker to add up every node."""
        self.weights[indices] = weights
        for children, parents in pairwise(self._levels):
            parents.view(-1)[: len(children)] = children.sum(dim=1)

    def find(self, randoms: Tensor) -> Tensor:
        """The indices int64 [B] that huge random numbers int64 [B] fall on."""
        rest = (randoms % self._levels[-1].sum())[:, None]
        indices = torch.zeros_like(randoms)
        for level in reversed(self._levels):
            weights = level.index_select(0, indices)
            ends = weights.cumsum(dim=1)
            child = torch.searchsorted(ends, rest, right=True)  # [B, 1]
            rest = rest - (ends - weights).gather(1, child)
            indices = indices * _FANOUT + child[:, 0]
        return indices
