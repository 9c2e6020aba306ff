"""The optimizers of `algorithm/optimizers.py`, with a step of all the weights in one kernel.

torch's own kernels give each program 65,536 weights, which leaves most of a GPU idle.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from dqn.algorithm.optimizers import Adam, CenteredRMSProp, Optimizer, weight_decay_of
from dqn.config.settings import OptimizerConfig

_BLOCK = 1024  # weights for each program


def make_optimizer(weights: list[Tensor], config: OptimizerConfig) -> Optimizer:
    return (_RMSProp if config.name == "rmsprop" else _Adam)(weights, config)


class _OneKernel(Optimizer):
    def _launch(self, weights: list[Tensor], gradients: list[Tensor], steps: list[Tensor]) -> None:
        """Gradients and moments have their weights' layout, so each is read as a flat array."""
        config, sizes = self._config, tuple(weight.numel() for weight in weights)
        means, squares = (self._states(weights, key) for key in self.MOMENTS)
        decays = (config.gradient_decay, config.square_decay)
        _step[(sum(triton.cdiv(size, _BLOCK) for size in sizes),)](
            *map(tuple, (weights, gradients, means, squares, steps or weights)),
            sizes,
            self._lr_tensor,
            *(1 - decay for decay in decays),
            *(math.log(decay) if decay else -math.inf for decay in decays),
            float(config.eps),
            float(weight_decay_of(config)),
            IS_ADAM=bool(steps),
            BLOCK=_BLOCK,
            enable_fp_fusion=True,  # whose default depends on the version
        )


class _RMSProp(_OneKernel, CenteredRMSProp):
    def _step(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        self._launch(weights, gradients, steps=[])


class _Adam(_OneKernel, Adam):
    def _step(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        steps = self._states(weights, "step")
        torch._foreach_add_(steps, 1)
        self._launch(weights, gradients, steps)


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
            if IS_ADAM:
                step = tl.load(steps[each])
                scale = tl.sqrt(square / (1 - tl.exp(step * log_square_decay))) + eps
                change = mean / (1 - tl.exp(step * log_mean_decay)) / scale + weight_decay * weight
            else:
                change = gradient / tl.sqrt(tl.maximum(square - mean * mean, 0) + eps)
            tl.store(weights[each] + at, weight - lr * change, exists)
            tl.store(means[each] + at, mean, exists)
            tl.store(squares[each] + at, square, exists)
        block -= (sizes[each] + BLOCK - 1) // BLOCK
