"""From a trunk's features to a prediction of the return of each action."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.config.settings import NetworkConfig
from dqn.networks.layers import NoisyLinear

_RECORD: ContextVar[list[Tensor] | None] = ContextVar("hidden", default=None)


class Prediction(NamedTuple):
    q_values: Tensor  # float32 [B, actions]
    outputs: Tensor  # what is trained: the Q-values, or N logits or quantiles [B, actions, N]
    support: Tensor | None = None  # the atoms [N], or quantile fractions tau [N] or [B, N]
    features: Tensor | None = None  # [B, features], the trunk's


@contextmanager
def recording_hidden() -> Iterator[Callable[[], Tensor | None]]:
    """Afterwards, its value gives the last pass's layer before the output, if it had a `Head`.

    That is float32 [B, hidden_units], with a dueling head's two streams side by side.
    """
    record: list[Tensor] = []
    token = _RECORD.set(record)
    try:
        yield lambda: torch.cat(record, dim=1).float() if record else None
    finally:
        _RECORD.reset(token)


def record_hidden(hidden: Tensor) -> None:
    if (record := _RECORD.get()) is not None:
        record.append(hidden)


def make_head(config: NetworkConfig, features: int, num_actions: int) -> dict[str, nn.Module]:
    dueling_head = SharedDuelingHead if config.shared_hidden else DuelingHead
    head = (dueling_head if config.dueling else Head)(config, features, num_actions)
    if config.head == "iqn":
        return {"head": ImplicitQuantiles(config, features, head)}
    return {"head": head, "readout": make_readout(config)}


def make_readout(config: NetworkConfig) -> nn.Module:
    """From float32 [B, actions * outputs_per_action] to a `Prediction`."""
    if config.head == "c51":
        return Categorical(config.atoms, config.value_range)
    return Quantiles(config.quantiles) if config.head == "qrdqn" else Scalar()


def outputs_per_action(config: NetworkConfig) -> int:
    return {"c51": config.atoms, "qrdqn": config.quantiles}.get(config.head, 1)


class Head(nn.Module):
    """A hidden layer, then a linear output."""

    def __init__(self, config: NetworkConfig, features: int, num_actions: int) -> None:
        super().__init__()
        linear: Callable[[int, int], nn.Linear] = nn.Linear
        if config.noisy:
            linear = partial(NoisyLinear, scale=config.noise_scale)
        self.hidden = linear(features, config.hidden_units)
        self.norm = nn.LayerNorm(config.hidden_units) if config.layer_norm else nn.Identity()
        self.output = linear(config.hidden_units, num_actions * outputs_per_action(config))
        if not config.output_bias:  # zeros that are never trained, so all policy files are alike
            del self.output.bias
            self.output.register_buffer("bias", torch.zeros(self.output.out_features))

    def forward(self, features: Tensor) -> Tensor:
        """float [B, features] to float32 [B, actions * outputs_per_action]."""
        return self.from_sums(self.hidden(features))

    def from_sums(self, sums: Tensor) -> Tensor:
        """The same, from the hidden layer's sums [B, hidden_units]."""
        hidden = F.relu(self.norm(sums))
        record_hidden(hidden)
        # bfloat16 keeps under three digits, and the gaps between Q-values are often smaller.
        with torch.autocast(hidden.device.type, enabled=False):
            outputs: Tensor = self.output(hidden.float())
        return outputs


class DuelingHead(nn.Module):
    """Q = V + A - mean(A), from two streams (Wang et al. 2016, equation 9), for each output."""

    def __init__(self, config: NetworkConfig, features: int, num_actions: int) -> None:
        super().__init__()
        self.value = Head(config, features, 1)
        self.advantage = Head(config, features, num_actions)
        self._num_actions = num_actions

    def forward(self, features: Tensor) -> Tensor:
        """As `Head`."""
        outputs = torch.cat([self.advantage(features), self.value(features)], dim=1)
        return dueling(outputs, self._num_actions)


class SharedDuelingHead(Head):
    """The same from one hidden layer, as in Dopamine. The last output is the value."""

    def __init__(self, config: NetworkConfig, features: int, num_actions: int) -> None:
        super().__init__(config, features, num_actions + 1)
        self._num_actions = num_actions

    def forward(self, features: Tensor) -> Tensor:
        return dueling(super().forward(features), self._num_actions)


def dueling(outputs: Tensor, num_actions: int) -> Tensor:
    """From the advantages and then the value, [B, (actions + 1) * N], to [B, actions * N]."""
    advantages, values = torch.unflatten(outputs, 1, (num_actions + 1, -1)).split(num_actions, 1)
    return torch.flatten(values + advantages - advantages.mean(1, True), 1)


class Scalar(nn.Module):
    def forward(self, outputs: Tensor) -> Prediction:
        return Prediction(outputs, outputs)


class Categorical(nn.Module):
    """C51 (Bellemare et al. 2017): the logits of evenly spaced returns."""

    def __init__(self, atoms: int, value_range: tuple[float, float]) -> None:
        super().__init__()
        self._atoms, self._value_range = atoms, value_range

    def forward(self, outputs: Tensor) -> Prediction:
        logits = outputs.unflatten(1, (-1, self._atoms))
        atoms = torch.linspace(*self._value_range, self._atoms, device=logits.device)
        return Prediction((logits.softmax(dim=2) * atoms).sum(dim=2), logits, atoms)


class Quantiles(nn.Module):
    """QR-DQN (Dabney et al. 2018): the return's quantiles at fixed fractions."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self._count = count

    def forward(self, outputs: Tensor) -> Prediction:
        quantiles = outputs.unflatten(1, (-1, self._count))
        return Prediction(quantiles.mean(dim=2), quantiles, _midpoints(self._count, outputs))


class ImplicitQuantiles(nn.Module):
    """IQN (Dabney et al. 2018): quantiles at random fractions; at fixed ones in evaluation mode."""

    def __init__(self, config: NetworkConfig, features: int, dense: nn.Module) -> None:
        super().__init__()
        self.samples = config.iqn_samples
        self.embedding = nn.Linear(config.iqn_cosines, features)
        self.dense = dense

    def forward(self, features: Tensor) -> Prediction:
        """Takes float [B, features]."""
        fractions, cosines = self.draw_fractions(features)
        embedded = F.relu(self.embedding(cosines))
        return self.read_out(self.dense((features[:, None] * embedded).flatten(0, 1)), fractions)

    def draw_fractions(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The fractions [B, N] or [N], and their cosines, with one more dimension."""
        if self.training:
            fractions = torch.rand(len(features), self.samples, device=features.device)
        else:
            fractions = _midpoints(self.samples, features)
        frequencies = torch.arange(1, self.embedding.in_features + 1, device=features.device)
        return fractions, torch.cos(math.pi * frequencies * fractions[..., None])

    def read_out(self, outputs: Tensor, fractions: Tensor) -> Prediction:
        """Takes [B * N, actions]."""
        quantiles = outputs.unflatten(0, (-1, self.samples)).transpose(1, 2)
        return Prediction(quantiles.mean(dim=2), quantiles, fractions)


def _midpoints(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count
