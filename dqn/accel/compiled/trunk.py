"""The convolutions on the kernels, as a differentiable function of torch's own weights."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dqn.accel.compiled import passes
from dqn.accel.compiled.pointers import Longs
from dqn.accel.compiled.workspace import Frames, Workspace
from dqn.networks.edits import global_hooks, hooks_of, plain_class
from dqn.networks.q_network import QNetwork


class CompiledTrunk:
    """Its 78,000 weights are cheap to lay out anew for each call, so it keeps none."""

    def __init__(self, network: QNetwork, workspace: Workspace) -> None:
        self._workspace, self._layers = workspace, _describe(network.trunk_layers())
        self._weights, self._gradients = workspace.allocate(2, workspace.layout.size)
        self._get_weights = attrgetter(*workspace.layout.names)
        self.passes = 0

    def can_compute(self, network: QNetwork) -> bool:
        """It cannot once a layer of the trunk is hooked, pruned, replaced or changed."""
        layers = network.trunk_layers()
        if (
            global_hooks()
            or any(map(hooks_of, (network, *layers)))
            or self._layers != _describe(layers)
        ):
            return False
        return all(
            it is not None and it.dtype == torch.float32 for it in self._get_weights(network)
        )

    def __call__(self, network: QNetwork, frames: Frames, indices: Longs) -> Tensor:
        """The features float32 [B, num_features] of `frames[indices]`, with int64 [B, stack]."""
        weights = self._get_weights(network)
        learns = torch.is_grad_enabled() and any(each.requires_grad for each in weights)
        features: Tensor = _Function.apply(self, network, frames, indices, learns, *weights)
        return features

    def forward(self, network: QNetwork, frames: Frames, indices: Longs, learns: bool) -> Tensor:
        workspace, layout = self._workspace, self._workspace.layout
        layout.pack(dict(zip(layout.names, self._get_weights(network), strict=True)), self._weights)
        workspace.read_pixel_scale(network)
        features = torch.empty(len(indices), network.num_features)
        for rows in workspace.parts(frames, indices, learns):
            workspace.forward(self._weights, frames, indices[rows], learns, features[rows])
        self.passes += 1
        return features

    def backward(self, errors: Tensor) -> list[Tensor]:
        """For the last forward pass, from its features' gradient: each weight's."""
        layout, given = self._workspace.layout, errors.contiguous().numpy().ravel()
        self._gradients.fill(0)
        arguments = (self._weights, self._gradients, given, np.zeros(0, np.int64), len(errors))
        self._workspace.team.run(passes.backward, *arguments)
        return [layout.take(self._gradients, name) for name in layout.names]


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        trunk: CompiledTrunk,
        network: QNetwork,
        frames: Frames,
        indices: Longs,
        learns: bool,
        *weights: Tensor,
    ) -> Tensor:
        features = trunk.forward(network, frames, indices, learns)
        ctx.save_for_backward(*weights)
        ctx.inputs = trunk, trunk.passes, network, frames, indices
        return features

    @staticmethod
    def backward(ctx: Any, errors: Tensor) -> tuple[Tensor | None, ...]:
        (trunk, number, network, frames, indices), weights = ctx.inputs, ctx.saved_tensors
        if number == trunk.passes and not torch.is_grad_enabled():
            return (*[None] * 5, *trunk.backward(errors))
        # The kernels keep only their last pass, and have no second derivative. torch does both.
        flat = torch.from_numpy(indices.ravel())
        pixels = (
            torch.from_numpy(frames)[flat] if isinstance(frames, np.ndarray) else frames.read(flat)
        )
        with torch.enable_grad():
            features = network.features(pixels.unflatten(0, indices.shape))
        return (*[None] * 5, *torch_gradients(features, weights, errors))


def torch_gradients(
    outputs: Tensor, inputs: Sequence[Tensor], errors: Tensor
) -> tuple[Tensor | None, ...]:
    """For a `backward` that the kernels cannot do. An input that needs no gradient gets None."""
    wanted = [each for each in inputs if each.requires_grad]
    found = iter(torch.autograd.grad(outputs, wanted, errors, create_graph=torch.is_grad_enabled()))
    return tuple(next(found) if each.requires_grad else None for each in inputs)


def _describe(layers: list[nn.Module]) -> list[object]:
    return [(plain_class(it), it.extra_repr(), parametrize.is_parametrized(it)) for it in layers]
