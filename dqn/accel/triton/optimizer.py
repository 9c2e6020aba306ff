"""The optimizers of `algorithm/optimizers.py`, with a step of all the weights in one kernel.

torch's own kernels give each program 65,536 weights, which leaves most of a GPU idle.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from dqn.algorithm.optimizers import Optimizer

_BLOCK = 1024  # weights for each program


class TritonOptimizer(Optimizer):
    def _step(self, gradients: dict[Tensor, Tensor]) -> None:
        """The kernel reads flat arrays, so torch steps any that a user has laid out otherwise."""
        weights = [each for each, gradient in gradients.items() if _are_alike(each, gradient)]
        super()._step({each: gradients[each] for each in gradients if each not in set(weights)})
        if not weights:
            return
        config, sizes = self.config, tuple(weight.numel() for weight in weights)
        means, squares = (self._states(weights, key) for key in self.rule.moments)
        counts = self._states(weights, "step") if self.rule.has_momentum else weights
        if self.rule.has_momentum:
            torch._foreach_add_(counts, 1)
        decays = (config.gradient_decay, config.square_decay)
        _step[(sum(triton.cdiv(size, _BLOCK) for size in sizes),)](
            *map(tuple, (weights, map(gradients.get, weights), means, squares, counts)),
            sizes,
            self._lr_tensor,
            *(1 - decay for decay in decays),
            *(math.log(decay) if decay else -math.inf for decay in decays),
            float(config.eps),
            float(self.weight_decay),
            IS_ADAM=self.rule.has_momentum,
            IS_RECTIFIED=self.rule.is_rectified,
            BLOCK=_BLOCK,
            enable_fp_fusion=True,  # whose default depends on the version
        )


def _are_alike(weight: Tensor, gradient: Tensor) -> bool:
    is_dense = weight.is_contiguous() or weight.is_contiguous(memory_format=torch.channels_last)
    if gradient.is_sparse or not is_dense:
        return False
    sides = zip(weight.shape, weight.stride(), gradient.stride(), strict=True)
    return all(a == b for size, a, b in sides if size > 1)


@triton.jit
def _rectified(
    mean: tl.tensor, square: tl.tensor, step: tl.tensor, log_decay: tl.tensor, eps: tl.tensor
) -> tl.tensor:
    """RAdam's step from its corrected mean. Its first steps need float64 to count their samples."""
    log_decay = tl.cast(log_decay, tl.float64)
    step = step.to(tl.float64)
    second = 1 - tl.exp(step * log_decay)
    limit = 2 / (1 - tl.exp(log_decay)) - 1
    samples = limit - 2 * step * (1 - second) / second
    rectifier = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
    gain = tl.sqrt(tl.maximum(rectifier * second, 0).to(tl.float32))
    return tl.where(samples > 5, mean * gain / (tl.sqrt(square) + eps), mean)


@triton.jit
def _step(
    weights: tl.tuple,
    gradients: tl.tuple,
    means: tl.tuple,
    squares: tl.tuple,
    steps: tl.tuple,
    sizes: tl.tuple,
    lr_tensor: tl.tensor,
    mean_rate: tl.tensor,
    square_rate: tl.tensor,
    log_mean_decay: tl.tensor,
    log_square_decay: tl.tensor,
    eps: tl.tensor,
    weight_decay: tl.tensor,
    IS_ADAM: tl.constexpr,
    IS_RECTIFIED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The first six are tuples, with an entry for each tensor of weights."""
    block, lr = tl.program_id(0), tl.load(lr_tensor)
    for each in tl.static_range(len(weights)):
        if (block >= 0) & (block * BLOCK < sizes[each]):
            at = block * BLOCK + tl.arange(0, BLOCK)
            exists = at < sizes[each]
            weight = tl.load(weights[each] + at, exists)
            gradient = tl.load(gradients[each] + at, exists)
            mean = tl.load(means[each] + at, exists)
            square = tl.load(squares[each] + at, exists)
            mean += mean_rate * (gradient - mean)
            square += square_rate * (gradient * gradient - square)
            if IS_RECTIFIED:
                step = tl.load(steps[each])
                corrected = mean / (1 - tl.exp(step * log_mean_decay))
                change = _rectified(corrected, square, step, log_square_decay, eps)
            elif IS_ADAM:
                step = tl.load(steps[each])
                scale = tl.sqrt(square / (1 - tl.exp(step * log_square_decay))) + eps
                change = mean / (1 - tl.exp(step * log_mean_decay)) / scale + weight_decay * weight
            else:
                change = gradient / tl.sqrt(tl.maximum(square - mean * mean, 0) + eps)
            tl.store(weights[each] + at, weight - lr * change, exists)
            tl.store(means[each] + at, mean, exists)
            tl.store(squares[each] + at, square, exists)
        block -= (sizes[each] + BLOCK - 1) // BLOCK
