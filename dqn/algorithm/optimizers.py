"""The paper's centred RMSProp, Adam and AdamW. A CUDA graph can capture the step of each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

from dqn.config.settings import OptimizerConfig


class Optimizer(ABC):
    """Not a `torch.optim.Optimizer`: making one imports torch's compiler, which takes seconds."""

    MOMENTS: tuple[str, str]  # the keys in `state` of the running means of g and g**2

    def __init__(self, weights: list[Tensor], config: OptimizerConfig) -> None:
        self._config = config
        self.state: dict[Tensor, dict[str, Tensor]] = {}
        self.add(weights)
        self._lr = config.lr
        # A graph would keep the value that a number had when it was captured.
        is_tensor = weights[0].is_cuda or config.final_lr is not None
        self._lr_tensor = torch.full((), config.lr, device=weights[0].device) if is_tensor else None

    @property
    def lr(self) -> float:
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr = float(value)
        if self._lr_tensor is not None:
            self._lr_tensor.fill_(self._lr)

    def add(self, weights: Iterable[Tensor]) -> None:
        self.state |= {each: self._first_state(each) for each in weights if each not in self.state}

    def reset(self, weight: Tensor | None = None, where: Tensor | None = None) -> None:
        """Forgets everything; or a weight's moments, all or `where` a mask that broadcasts."""
        if weight is None:
            torch._foreach_zero_([each for state in self.state.values() for each in state.values()])
            return
        for moment in (self.state[weight][key] for key in self.MOMENTS):
            moment.zero_() if where is None else moment.masked_fill_(where, 0)

    def zero_grad(self) -> None:
        for weight in self.state:
            weight.grad = None

    @torch.no_grad()
    def step(self) -> None:
        gradients = {weight: weight.grad for weight in self.state if weight.grad is not None}
        if (limit := self._config.max_gradient_norm) is not None:
            torch.nn.utils.clip_grad_norm_(list(gradients), limit)
        self._step(list(gradients), list(gradients.values()))

    def _states(self, weights: list[Tensor], key: str) -> list[Tensor]:
        return [self.state[weight][key] for weight in weights]

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {key: torch.zeros_like(weight) for key in self.MOMENTS}

    @abstractmethod
    def _step(self, weights: list[Tensor], gradients: list[Tensor]) -> None: ...


class CenteredRMSProp(Optimizer):
    """Steps by `lr * g / sqrt(v - m**2 + eps)`, with m and v running means of g and g**2.

    `torch.optim.RMSprop` adds its epsilon outside the root, and no value of it gives these steps.
    """

    MOMENTS = ("mean", "mean_square")

    def _step(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        config = self._config
        means, squares = self._states(weights, "mean"), self._states(weights, "mean_square")
        # Each `_foreach_` call does one operation on the tensors of all the layers.
        # m = decay * m + (1 - decay) * g, and v likewise of g**2
        torch._foreach_lerp_(means, gradients, 1 - config.gradient_decay)
        torch._foreach_mul_(squares, config.square_decay)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - config.square_decay)
        # scale = sqrt(v - m**2 + eps). Under a steady gradient, rounding can take v below m**2.
        scales = torch._foreach_addcmul(squares, means, means, -1)
        torch._foreach_clamp_min_(scales, 0)
        torch._foreach_add_(scales, config.eps)
        torch._foreach_sqrt_(scales)
        # theta = theta - lr * g / scale
        if self._lr_tensor is None:
            torch._foreach_addcdiv_(weights, gradients, scales, -self._lr)
        else:
            torch._foreach_addcdiv_(
                weights, torch._foreach_mul(gradients, self._lr_tensor), scales, -1
            )


class Adam(Optimizer):
    """torch's own fused kernel."""

    MOMENTS = ("exp_avg", "exp_avg_sq")

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        return {"step": torch.zeros((), device=weight.device), **super()._first_state(weight)}

    def _step(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        adam(
            weights,
            gradients,
            exp_avgs=self._states(weights, "exp_avg"),
            exp_avg_sqs=self._states(weights, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self._states(weights, "step"),
            lr=self._lr if self._lr_tensor is None else self._lr_tensor,
            beta1=self._config.gradient_decay,
            beta2=self._config.square_decay,
            eps=self._config.eps,
            fused=True,
            amsgrad=False,
            weight_decay=weight_decay_of(self._config),
            decoupled_weight_decay=True,
            maximize=False,
        )


def weight_decay_of(config: OptimizerConfig) -> float:
    """Each update multiplies the weights by 1 - lr * this (Loshchilov and Hutter 2019)."""
    return config.weight_decay if config.name == "adamw" else 0.0


def scheduled_lr(steps: int, config: OptimizerConfig) -> float:
    assert config.final_lr is not None
    progress = min(1, steps / max(1, int(config.decay_steps)))
    return config.lr + (config.final_lr - config.lr) * progress


def make_optimizer(weights: list[Tensor], config: OptimizerConfig) -> Optimizer:
    return (CenteredRMSProp if config.name == "rmsprop" else Adam)(weights, config)
