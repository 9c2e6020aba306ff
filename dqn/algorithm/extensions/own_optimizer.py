"""A `torch.optim` optimizer, or a user's own like it, in the place of the built-in ones."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from dqn.algorithm.optimizers import Optimizer
from dqn.config.settings import TARGET, OptimizerConfig
from dqn.config.targets import bound
from dqn.errors import UserError


class OwnOptimizer(Optimizer):
    """Clipping and the learning rate's schedule work on it as on the others."""

    inner: torch.optim.Optimizer

    def __init__(self, weights: list[Tensor], config: OptimizerConfig) -> None:
        assert config.custom
        self.name = f"optimizer.custom.{TARGET}={config.custom[TARGET]}"
        self._make = bound({**config.custom, "lr": config.lr}, self.name, "params")
        super().__init__(weights, config)

    @property
    def lr(self) -> float:
        return self._lr

    @lr.setter
    def lr(self, value: float) -> None:
        """A class that gives its groups different rates keeps their ratios."""
        self._lr = float(value)
        for group, share in zip(self.inner.param_groups, self._lr_shares, strict=True):
            group["lr"] = self._lr * share

    def set_weights(self, weights: Iterable[Tensor]) -> None:
        weights, old = list(weights), getattr(self, "inner", None)
        if list(map(id, weights)) == list(map(id, self._state)):
            return
        try:
            self.inner = self._make(weights)
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.name}: {error}") from error
        if not isinstance(self.inner, torch.optim.Optimizer):
            raise UserError(f"{self.name}: this must give a torch.optim.Optimizer.")
        if isinstance(self.inner, torch.optim.LBFGS):
            raise UserError(f"{self.name}: its step needs a closure, and an update has none.")
        self._lr_shares = [float(each["lr"]) / self.config.lr for each in self.inner.param_groups]
        self._state = {weight: {} for weight in weights}
        if old is not None:
            self.inner.state.update(
                {each: old.state[each] for each in weights if each in old.state}
            )
            self.lr = self._lr

    def reset(self, weight: Tensor | None = None, where: Tensor | None = None) -> None:
        """As `Optimizer.reset`. A weight's moments are whatever in its state has its shape."""
        self.resets += 1
        if weight is None:
            self.inner.state = self._make(list(self._state)).state
            return
        for moment in self.inner.state.get(weight, {}).values():
            if isinstance(moment, Tensor) and moment.shape == weight.shape:
                moment.zero_() if where is None else moment.masked_fill_(where, 0)

    def _step(self, gradients: dict[Tensor, Tensor]) -> None:
        step: Any = self.inner.step
        step()
