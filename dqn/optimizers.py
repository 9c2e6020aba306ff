"""The paper's centred RMSProp, and Adam. A CUDA graph can capture the step of either."""

from collections.abc import Iterable

import torch
from torch import Tensor

from dqn.config import OptimizerConfig


class CenteredRMSProp(torch.optim.Optimizer):
    """Steps by `lr * g / sqrt(v - m**2 + eps)`, with m and v running means of g and g**2.

    `torch.optim.RMSprop` adds its epsilon outside the root, and no value of it gives these steps.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: float,
        eps: float,
        gradient_decay: float,
        square_decay: float,
    ) -> None:
        decays = {"gradient_decay": gradient_decay, "square_decay": square_decay}
        super().__init__(parameters, {"lr": lr, "eps": eps, **decays})
        for group in self.param_groups:
            for weight in group["params"]:
                self.state[weight] = {
                    "mean": torch.zeros_like(weight),
                    "mean_square": torch.zeros_like(weight),
                }

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]  # takes no closure
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            gradients = [weight.grad for weight in weights]
            means = [self.state[weight]["mean"] for weight in weights]
            squares = [self.state[weight]["mean_square"] for weight in weights]

            torch._foreach_lerp_(means, gradients, 1 - group["gradient_decay"])
            torch._foreach_mul_(squares, group["square_decay"])
            torch._foreach_addcmul_(squares, gradients, gradients, 1 - group["square_decay"])
            scales = torch._foreach_addcmul(squares, means, means, -1)
            # Under a large, steady gradient, rounding can take the variance below zero.
            torch._foreach_clamp_min_(scales, 0)
            torch._foreach_add_(scales, group["eps"])
            torch._foreach_sqrt_(scales)
            torch._foreach_addcdiv_(weights, gradients, scales, -group["lr"])


def make_optimizer(weights: list[Tensor], config: OptimizerConfig) -> torch.optim.Optimizer:
    decays = (config.gradient_decay, config.square_decay)
    optimizer: torch.optim.Optimizer
    if config.name == "rmsprop":
        optimizer = CenteredRMSProp(weights, config.lr, config.eps, *decays)
    else:
        optimizer = torch.optim.Adam(
            weights, config.lr, decays, config.eps, fused=True, capturable=weights[0].is_cuda
        )
    if (limit := config.max_gradient_norm) is not None:

        def clip(*_: object) -> None:
            torch.nn.utils.clip_grad_norm_(weights, limit)

        optimizer.register_step_pre_hook(clip)
    return optimizer
