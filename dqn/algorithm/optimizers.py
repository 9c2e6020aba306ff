"""The paper's centred RMSProp, Adam, AdamW and RAdam. A CUDA graph can capture the step of each."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from dqn.config.settings import OptimizerConfig


class Optimizer:
    """Not a `torch.optim.Optimizer`: making one imports torch's compiler, which takes seconds."""

    def __init__(self, weights: list[Tensor], config: OptimizerConfig) -> None:
        self.config, self.rule = config, RULES[config.name]
        self._state: dict[Tensor, dict[str, Tensor]] = {}
        self.set_weights(weights)
        self.resets = 0
        self._lr = config.lr
        # A graph would keep the value that a number had when it was captured.
        is_tensor = weights[0].is_cuda or config.final_lr is not None
        self._lr_tensor = torch.full((), config.lr, device=weights[0].device) if is_tensor else None

    @property
    def state(self) -> dict[Tensor, dict[str, Tensor]]:
        """For each weight, its two moments, and its count of steps where the rule has one."""
        return self._state

    @property
    def lr(self) -> float:
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        self._lr = float(value)
        if self._lr_tensor is not None:
            self._lr_tensor.fill_(self._lr)

    @property
    def weight_decay(self) -> float:
        """Each update multiplies the weights by 1 - lr * this (Loshchilov and Hutter 2019)."""
        return self.config.weight_decay if self.rule.decays_weights else 0.0

    def set_weights(self, weights: Iterable[Tensor]) -> None:
        """It steps just these from now on. Those that it had before keep their state."""
        kept = {weight: state for weight, state in self._state.items() if _fits(state, weight)}
        self._state = {each: kept.get(each) or self._first_state(each) for each in weights}

    def reset(self, weight: Tensor | None = None, where: Tensor | None = None) -> None:
        """Forgets everything; or a weight's moments, all or `where` a mask that broadcasts."""
        self.resets += 1
        if weight is None:
            torch._foreach_zero_([each for state in self.state.values() for each in state.values()])
        elif weight in self.state:  # a layer that has just been put in has nothing to forget
            for moment in (self.state[weight][key] for key in self.rule.moments):
                moment.zero_() if where is None else moment.masked_fill_(where, 0)

    def zero_grad(self) -> None:
        for weight in self._state:
            weight.grad = None

    def gradients(self) -> dict[Tensor, Tensor]:
        """By weight. A frozen one has none, and takes no step."""
        return {weight: weight.grad for weight in self._state if weight.grad is not None}

    @torch.no_grad()
    def step(self) -> None:
        gradients = self.gradients()
        if (limit := self.config.max_gradient_norm) is not None:
            torch.nn.utils.clip_grad_norm_(list(gradients), limit)
        self._step(gradients)

    def _step(self, gradients: dict[Tensor, Tensor]) -> None:
        if gradients:
            self.rule.step(self, list(gradients), list(gradients.values()))

    def _states(self, weights: Iterable[Tensor], key: str) -> list[Tensor]:
        return [self._state[weight][key] for weight in weights]

    def _first_state(self, weight: Tensor) -> dict[str, Tensor]:
        count = {"step": torch.zeros((), device=weight.device)} if self.rule.has_momentum else {}
        return count | {key: torch.zeros_like(weight) for key in self.rule.moments}

    def _rmsprop(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        """Steps by `lr * g / sqrt(v - m**2 + eps)`, with m and v running means of g and g**2.

        `torch.optim.RMSprop` adds its epsilon outside the root, and no value of it gives this.
        """
        means, squares = self._update_moments(weights, gradients)
        # Under a steady gradient, rounding can take v below m**2.
        scales = torch._foreach_addcmul(squares, means, means, -1)
        torch._foreach_clamp_min_(scales, 0)
        torch._foreach_add_(scales, self.config.eps)
        torch._foreach_sqrt_(scales)
        self._descend(weights, gradients, scales)

    def _adam(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        """torch's own fused kernel."""
        adam(
            weights,
            gradients,
            exp_avgs=self._states(weights, "exp_avg"),
            exp_avg_sqs=self._states(weights, "exp_avg_sq"),
            max_exp_avg_sqs=[],
            state_steps=self._states(weights, "step"),
            lr=self._lr if self._lr_tensor is None else self._lr_tensor,
            beta1=self.config.gradient_decay,
            beta2=self.config.square_decay,
            eps=self.config.eps,
            fused=True,
            amsgrad=False,
            weight_decay=self.weight_decay,
            decoupled_weight_decay=True,
            maximize=False,
        )

    def _radam(self, weights: list[Tensor], gradients: list[Tensor]) -> None:
        """As `torch.optim.RAdam` (Liu et al. 2020), which reads its count of steps on the host."""
        means, squares = self._update_moments(weights, gradients)
        counts = self._states(weights, "step")
        torch._foreach_add_(counts, 1)
        root_gains, offsets = radam_terms(torch.stack(counts), self.config)
        scales = torch._foreach_sqrt(squares)
        for scale, root_gain, offset in zip(scales, root_gains, offsets, strict=True):
            torch.addcmul(offset, scale, root_gain, out=scale)
        self._descend(weights, means, scales)

    def _update_moments(
        self, weights: list[Tensor], gradients: list[Tensor]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """m = decay * m + (1 - decay) * g, and v likewise of g**2."""
        config = self.config
        means, squares = (self._states(weights, key) for key in self.rule.moments)
        # Each `_foreach_` call does one operation on the tensors of all the layers.
        torch._foreach_lerp_(means, gradients, 1 - config.gradient_decay)
        torch._foreach_mul_(squares, config.square_decay)
        torch._foreach_addcmul_(squares, gradients, gradients, 1 - config.square_decay)
        return means, squares

    def _descend(
        self, weights: list[Tensor], directions: list[Tensor], scales: Iterable[Tensor]
    ) -> None:
        """theta = theta - lr * direction / scale."""
        if self._lr_tensor is None:
            torch._foreach_addcdiv_(weights, directions, list(scales), -self._lr)
        else:
            steps = torch._foreach_mul(directions, self._lr_tensor)
            torch._foreach_addcdiv_(weights, steps, list(scales), -1)


class Rule(NamedTuple):
    """An optimizer's step, and what the kernels in `accel/` need to know to take the same one."""

    step: Callable[[Optimizer, list[Tensor], list[Tensor]], None]
    moments: tuple[str, str] = ("exp_avg", "exp_avg_sq")  # the running means of g and g**2
    has_momentum: bool = True  # it steps along m, with bias corrections, and not along g
    is_rectified: bool = False
    decays_weights: bool = False


RULES = {
    "rmsprop": Rule(Optimizer._rmsprop, moments=("mean", "mean_square"), has_momentum=False),
    "adam": Rule(Optimizer._adam),
    "adamw": Rule(Optimizer._adam, decays_weights=True),
    "radam": Rule(Optimizer._radam, is_rectified=True),
}


def radam_terms(counts: Tensor, config: OptimizerConfig) -> tuple[Tensor, Tensor]:
    """For each count of steps, a and b such that RAdam steps by `lr * m / (a * sqrt(v) + b)`.

    Until v rests on more than about five gradients, a is 0: the step is plain momentum.
    """
    first, second = (
        -torch.expm1(counts * (math.log(decay) if decay else -math.inf))  # 1 - decay**count
        for decay in (config.gradient_decay, config.square_decay)
    )
    limit = 2 / (1 - config.square_decay) - 1
    samples = limit - 2 * counts * (1 - second) / second  # the paper's rho
    rectifier = (samples - 4) * (samples - 2) * limit / ((limit - 4) * (limit - 2) * samples)
    gain, is_adaptive = first * (rectifier * second).rsqrt(), samples > 5
    return gain.where(is_adaptive, 0), torch.where(is_adaptive, gain * config.eps, first)


def _fits(state: dict[str, Tensor], weight: Tensor) -> bool:
    """It does not, once a user has given the weight data of another shape."""
    return all(each.shape == weight.shape for key, each in state.items() if key != "step")
