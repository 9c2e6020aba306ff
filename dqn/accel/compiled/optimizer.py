"""The backward pass and the optimizer's step of a compiled network, which are one kernel."""

import numpy as np
import torch

from dqn.accel.compiled import steps
from dqn.accel.compiled.cache import kernels
from dqn.accel.compiled.network import CompiledNetwork
from dqn.accel.compiled.pointers import Floats, to_words
from dqn.accel.compiled.structs import Optimizer
from dqn.accel.compiled.workspace import Workspace
from dqn.algorithm import optimizers
from dqn.config.settings import OptimizerConfig

_NEGLIGIBLE = 1e-6


class CompiledOptimizer:
    """Its state goes to and from a torch optimizer of the same network."""

    def __init__(
        self, network: CompiledNetwork, workspace: Workspace, config: OptimizerConfig
    ) -> None:
        self._network, self._workspace, self._config = network, workspace, config
        layout, row_length = workspace.layout, 2 * workspace.layout.wide_half
        rows = (layout.size - layout.small_count) // row_length
        self._state = Optimizer(
            is_adam=config.name != "rmsprop",
            clips=config.max_gradient_norm is not None,
            settings=workspace.allocate(steps.SETTINGS),
            small_count=layout.small_count,
            rows=rows,
            row_length=row_length,
            gradients=workspace.allocate(layout.small_count),
            means=workspace.allocate(layout.size),
            squares=workspace.allocate(layout.size),
            squared_norms=workspace.allocate(1 + layout.features[0] * layout.features[1]),
            owed_decays=workspace.allocate(rows, dtype=np.int64),
            at_rest=workspace.allocate(rows, dtype=np.int64),
        )
        self._words, self._steps = to_words(self._state), 0
        settings = self._state.settings
        settings[[steps.EPS, steps.MAX_NORM]] = config.eps, config.max_gradient_norm or 0
        settings[[steps.MEAN_DECAY, steps.MEAN_GAIN]] = (
            config.gradient_decay,
            1 - config.gradient_decay,
        )
        settings[[steps.SQUARE_DECAY, steps.SQUARE_GAIN]] = (
            config.square_decay,
            1 - config.square_decay,
        )
        # Momentum is dropped once all the steps it has left add up to this share of one full step.
        settings[steps.MEAN_MAGNIFIER] = 1 / (_NEGLIGIBLE * (1 - config.gradient_decay))
        self.share_gradients()

    def share_gradients(self) -> None:
        """Has torch add the output layers' gradients where the kernel reads them, from zero."""
        layout = self._workspace.layout
        for name in layout.output_names:
            weight = self._network.network.get_parameter(name)
            weight.grad = layout.view(self._state.gradients, name).zero_()

    def step(self, lr: float) -> None:
        """Call it once torch has differentiated the network's last prediction."""
        gradients = self._workspace.wide.gradients
        for stream, hidden in enumerate(self._network.last_hidden):
            assert hidden.grad is not None
            count, units = hidden.shape
            gradients[stream, :count, :units] = hidden.grad.numpy()
        self._steps += 1
        config, settings = self._config, self._state.settings
        # The decay follows the kernel, which needs the old weights: w * kept - step, in all.
        kept = 1 - lr * optimizers.weight_decay_of(config)
        settings[steps.RATE] = lr
        if self._state.is_adam:
            root = (1 - config.square_decay**self._steps) ** 0.5
            settings[steps.RATE] = lr * root / (1 - config.gradient_decay**self._steps) / kept
            settings[steps.EPS] = config.eps * root
        self._workspace.team.run(kernels().backward, self._network.weights, self._words, count)
        if kept < 1:
            self._network.weights *= np.float32(kept)

    def read(self, optimizer: optimizers.Optimizer) -> None:
        for flat, tensors in self._moments(optimizer):
            self._workspace.layout.pack(tensors, flat)
        self._state.owed_decays[:] = self._state.at_rest[:] = 0
        self._steps = int(next(iter(optimizer.state.values())).get("step", 0))

    def write(self, optimizer: optimizers.Optimizer) -> None:
        kernels().settle(self._words)
        for flat, tensors in self._moments(optimizer):
            self._workspace.layout.unpack(flat, tensors)
        for state in optimizer.state.values():
            if "step" in state:
                state["step"].fill_(self._steps)

    def _moments(
        self, optimizer: optimizers.Optimizer
    ) -> list[tuple[Floats, dict[str, torch.Tensor]]]:
        weights = dict(self._network.network.named_parameters())
        flats = (self._state.means, self._state.squares)
        return [
            (flat, {name: optimizer.state[weight][key] for name, weight in weights.items()})
            for flat, key in zip(flats, optimizer.MOMENTS, strict=True)
        ]
