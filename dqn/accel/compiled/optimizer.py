"""The optimizers of `algorithm/optimizers.py`, with their steps on the kernels."""

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled import passes, steps
from dqn.accel.compiled.cache import compiled
from dqn.accel.compiled.linear import MIN_WEIGHTS
from dqn.accel.compiled.network import CompiledNetwork
from dqn.accel.compiled.pointers import Floats, to_words
from dqn.accel.compiled.structs import LANES
from dqn.accel.compiled.structs import Optimizer as KernelState
from dqn.accel.compiled.team import Team
from dqn.algorithm.optimizers import Optimizer, radam_terms
from dqn.config.settings import OptimizerConfig

_NEGLIGIBLE = 1e-6


class TensorOptimizer(Optimizer):
    """Steps each of torch's large tensors in one pass over its memory."""

    def __init__(self, weights: list[Tensor], config: OptimizerConfig, team: Team) -> None:
        super().__init__(weights, config)
        self._team, self._settings = team, _settings(config)

    def _step(self, gradients: dict[Tensor, Tensor]) -> None:
        others = {}
        for weight, gradient in gradients.items():
            state = self._state[weight]
            tensors = (weight, gradient, *(state[key] for key in self.rule.moments))
            is_large = weight.numel() >= MIN_WEIGHTS and weight.numel() % LANES == 0
            if not (is_large and all(map(_is_flat, tensors))):
                others[weight] = gradient
                continue
            count = int(state["step"].add_(1)) if self.rule.has_momentum else 0
            _set_rate(self._settings, self, count)
            if self.weight_decay:
                weight.mul_(1 - self.lr * self.weight_decay)
            arrays = (each.detach().numpy().ravel() for each in tensors)
            self._team.run(passes.step, self._settings, self.rule.has_momentum, *arrays)
            torch.autograd.graph.increment_version(weight)
        super()._step(others)


class FusedOptimizer(Optimizer):
    """Its step is also the network's backward pass."""

    def __init__(self, network: CompiledNetwork, config: OptimizerConfig) -> None:
        super().__init__(list(network.network.parameters()), config)
        self._network, self._workspace = network, network.workspace
        layout, allocate = self._workspace.layout, self._workspace.allocate
        rows = (layout.size - layout.small_count) // (2 * layout.hidden_half)
        self._kernel_state = KernelState(
            is_adam=self.rule.has_momentum,
            clips=config.max_gradient_norm is not None,
            settings=_settings(config),
            small_count=layout.small_count,
            rows=rows,
            row_length=2 * layout.hidden_half,
            means=allocate(layout.size),
            squares=allocate(layout.size),
            squared_norms=allocate(1 + layout.features[0] * layout.features[1]),
            owed_decays=allocate(rows, dtype=np.int64),
            at_rest=allocate(rows, dtype=np.int64),
        )
        self._words, self._count, self._is_written = to_words(self._kernel_state), 0, True
        self._gradients = allocate(layout.small_count)  # zero between updates

    @property
    def state(self) -> dict[Tensor, dict[str, Tensor]]:
        if not self._is_written:
            compiled(passes.settle)(self._words)
            for flat, tensors in self._moments():
                self._workspace.unpack(flat, tensors)
            for state in self._state.values() if self.rule.has_momentum else ():
                state["step"].fill_(self._count)
            self._is_written = True
        return self._state

    def read_state(self) -> None:
        """Takes what was loaded into `state`."""
        for flat, tensors in self._moments():
            self._workspace.layout.pack(tensors, flat)
        self._kernel_state.owed_decays[:] = self._kernel_state.at_rest[:] = 0
        self._count = int(next(iter(self._state.values())).get("step", 0))

    def zero_grad(self) -> None:
        """The step clears the gradients as it goes."""

    def step(self) -> None:
        """Call it once torch has differentiated the network's last prediction."""
        network, settings = self._network, self._kernel_state.settings
        errors = network.last_outputs.grad
        assert errors is not None
        count = len(errors)
        self._workspace.head.errors[:count] = errors.numpy()
        self._count += 1
        _set_rate(settings, self, self._count)
        # The decay follows the kernel, which needs the old weights: w * kept - step, in all.
        kept = 1 - self.lr * self.weight_decay
        settings[steps.RATE] /= kept
        arguments = (network.weights, self._gradients, self._gradients[:0], self._words, count)
        self._workspace.team.run(passes.backward, *arguments)
        if kept < 1:
            network.weights *= np.float32(kept)
        network.is_written = self._is_written = False

    def _moments(self) -> list[tuple[Floats, dict[str, Tensor]]]:
        weights = dict(self._network.network.named_parameters())
        flats = (self._kernel_state.means, self._kernel_state.squares)
        return [
            (flat, {name: self._state[weight][key] for name, weight in weights.items()})
            for flat, key in zip(flats, self.rule.moments, strict=True)
        ]


def _settings(config: OptimizerConfig) -> Floats:
    """Those that stay the same from step to step."""
    settings = np.zeros(steps.SETTINGS, np.float32)
    settings[steps.MAX_NORM] = config.max_gradient_norm or 0
    settings[[steps.MEAN_DECAY, steps.MEAN_GAIN]] = config.gradient_decay, 1 - config.gradient_decay
    settings[[steps.SQUARE_DECAY, steps.SQUARE_GAIN]] = config.square_decay, 1 - config.square_decay
    # Momentum is dropped once all the steps it has left add up to this share of one full step.
    settings[steps.MEAN_MAGNIFIER] = 1 / (_NEGLIGIBLE * (1 - config.gradient_decay))
    return settings


def _set_rate(settings: Floats, optimizer: Optimizer, count: int) -> None:
    """For the `count`-th step, which with momentum is lr * m / (gain * sqrt(v) + offset)."""
    config, gain, offset = optimizer.config, 1.0, optimizer.config.eps
    if optimizer.rule.is_rectified:
        gain, offset = map(float, radam_terms(torch.tensor(count, dtype=torch.float64), config))
    elif optimizer.rule.has_momentum:
        first = 1 - config.gradient_decay**count
        gain, offset = first / (1 - config.square_decay**count) ** 0.5, first * config.eps
    divisor = gain or 1  # so that EPS is on the scale of sqrt(v), as `steps` compares them
    settings[steps.RATE], settings[steps.EPS] = optimizer.lr / divisor, offset / divisor
    settings[steps.ROOT_GAIN] = gain / divisor


def _is_flat(tensor: Tensor) -> bool:
    return tensor.dtype == torch.float32 and not tensor.is_sparse and tensor.is_contiguous()
