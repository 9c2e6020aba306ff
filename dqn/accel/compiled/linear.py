"""Large linear layers on the kernels, as a differentiable function of torch's own weights."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dqn.accel.compiled import passes
from dqn.accel.compiled.dense import COLUMNS, ROWS
from dqn.accel.compiled.layout import round_up
from dqn.accel.compiled.pointers import Floats
from dqn.accel.compiled.team import Team

MIN_WEIGHTS = 100_000  # below this, torch's own call is as fast


class LinearOnKernels(TorchFunctionMode):
    """Within this, `F.linear` uses the kernels where they fit, whichever layer calls it."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self._team = team

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function is not F.linear or kwargs or not _fits(*args[:2]):
            return function(*args, **(kwargs or {}))
        inputs, weight, *bias = args
        outputs = _Product.apply(self, inputs.reshape(-1, inputs.shape[-1]), weight)
        outputs = outputs.reshape(*inputs.shape[:-1], -1)
        return outputs + bias[0] if bias and bias[0] is not None else outputs

    def multiply(self, left: Floats, right: Floats) -> Tensor:
        """[M, K] @ [K, N], where M is a multiple of `ROWS`. `left` may be a transposed view."""
        columns = right.shape[1]
        if columns % COLUMNS:
            right = np.pad(right, [(0, 0), (0, round_up(columns, COLUMNS) - columns)])
        result = torch.empty(len(left), right.shape[1])
        down, across = (step // left.itemsize for step in left.strides)
        terms = np.empty(self._team.size * len(right), np.int64)
        flat = (left.ravel("K"), right.ravel(), result.numpy().ravel(), terms)
        self._team.run(passes.multiply, *flat, len(left), len(right), down, across)
        # autograd would copy a view, and takes a whole tensor as the gradient.
        return result if result.shape[1] == columns else result[:, :columns]


def _fits(inputs: Tensor, weight: Tensor) -> bool:
    return (
        weight.ndim == 2
        and weight.numel() >= MIN_WEIGHTS
        and not any(side % ROWS for side in weight.shape)
        and inputs.shape[-1] == weight.shape[1]
        and inputs.numel() > 0
        and inputs.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
    )


class _Product(torch.autograd.Function):
    """inputs [B, in_features] @ weight.T"""

    @staticmethod
    def forward(ctx: Any, mode: LinearOnKernels, inputs: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.mode = mode
        return transposed(mode.multiply(_array(weight), _array(transposed(inputs))))

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), (_, wants_inputs, wants_weight) = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():  # for a second derivative, which the kernels do not have
            return None, errors @ weight, errors.T @ inputs
        multiply, for_inputs = ctx.mode.multiply, None
        if wants_inputs:
            for_inputs = transposed(multiply(_array(weight).T, _array(transposed(errors))))
        for_weight = multiply(_array(errors).T, _array(inputs)) if wants_weight else None
        return None, for_inputs, for_weight


def _array(tensor: Tensor) -> Floats:
    return tensor.detach().contiguous().numpy()


def transposed(matrices: Tensor) -> Tensor:
    """A copy [..., N, M] of [..., M, N], which OpenCV makes four times as fast as NumPy or torch.

    It is in torch's memory, where a vector does not straddle two cache lines as it may in NumPy's.
    """
    *leading, rows, columns = matrices.shape
    results = torch.empty(*leading, columns, rows)
    sources, targets = _array(matrices), results.numpy()
    for index in np.ndindex(*leading):
        cv2.transpose(sources[index], targets[index])
    return results
