"""`dqn.Callback`: where an idea of your own goes (docs/extending.md)."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from torch import Tensor

from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Sequences, Transitions


@dataclass(frozen=True)
class Update:
    """One gradient step on B transitions."""

    q_values: Tensor  # [B, actions]
    features: Tensor | None  # [B, online.num_features]; None with a whole network of your own
    log: Callable[[str, Tensor], None]  # as `trainer.log`, for a tensor's mean
    # The rest take time to make, so each waits until it is asked for.
    _batch: Callable[[], Transitions]
    _sequence: Callable[[], Sequences]
    _networks: Callable[[], tuple[QNetwork, QNetwork]]

    @cached_property
    def batch(self) -> Transitions:
        """As transformed."""
        return self._batch()

    @cached_property
    def sequence(self) -> Sequences:
        """As stored."""
        return self._sequence()

    @property
    def online(self) -> QNetwork:
        return self._networks()[0]

    @property
    def target(self) -> QNetwork:
        return self._networks()[1]


class Callback:
    """Every method is optional."""

    affects_result = True  # False keeps one that only watches out of the run's name and group
    sequence_steps = 1  # K, of `update.sequence`
    capturable = False  # True lets CUDA graphs capture whatever it adds to an update or a pass
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *positional: Any, **keywords: Any) -> Self:
        callback = super().__new__(cls)
        callback._arguments = positional, keywords  # they name the run, however it keeps them
        return callback

    def on_start(self, trainer: Any) -> None:
        """At each launch, before any saved state is loaded."""

    def on_step(self, trainer: Any) -> None:
        """After each vector step, and its updates."""

    def on_log(self, trainer: Any, scalars: Mapping[str, float]) -> None:
        """With what has just been logged, by TensorBoard tag."""

    def on_evaluation(self, trainer: Any, result: Mapping[str, Any]) -> None:
        """With the same fields as `last_eval` in `summary.json`."""

    def on_end(self, trainer: Any, summary: Mapping[str, Any]) -> None:
        """Once the run has finished, been interrupted or failed."""

    def transform_batch(self, batch: Transitions) -> Transitions:
        """Before the targets are computed. Pixels may come back as bytes, or floats in [0, 1]."""
        return batch

    def extra_loss(self, update: Update) -> Tensor | None:
        """What is added to each transition's loss: [B], or one number for all."""
        return None

    def after_update(self, update: Update) -> None:
        """After the optimizer's step, without gradients."""

    def state_dict(self) -> dict[str, Any]:
        """Saved with the run: numbers, text, tensors and arrays, in dicts, lists and tuples."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def arguments_of(callback: Callback) -> dict[str, Any]:
    """Those that it was made with, and the defaults of the others, by name."""
    positional, keywords = callback._arguments
    if type(callback).__init__ is object.__init__:
        if positional or keywords:
            raise TypeError(f"{type(callback).__name__}() takes no arguments")
        return {}
    bound = inspect.signature(callback.__init__).bind_partial(*positional, **keywords)  # type: ignore[misc]
    bound.apply_defaults()
    return bound.arguments


def overrides(callback: Callback, *hooks: str) -> bool:
    return any(getattr(type(callback), hook) is not getattr(Callback, hook) for hook in hooks)
