"""A Q-network whose convolutions and hidden layer are kernels. Its output layers stay in torch."""

import copy
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled.layout import streams_of
from dqn.accel.compiled.pointers import Floats, Longs
from dqn.accel.compiled.workspace import Frames, Workspace
from dqn.networks.heads import Prediction, dueling
from dqn.networks.layers import Noise, NoisyLinear
from dqn.networks.q_network import QNetwork


class CompiledNetwork:
    """It has its own copy of the weights. Networks in one workspace must standardize alike."""

    def __init__(self, network: QNetwork, workspace: Workspace) -> None:
        self.network, self.workspace, layout = network, workspace, workspace.layout
        self.weights = workspace.allocate(layout.size)
        self.last_hidden: list[Tensor] = []  # by stream, where torch's backward pass ends
        # The layers after the hidden one, with their weights where the kernels step and sync them.
        shared = {
            id(each): each
            for name, each in network.named_parameters()
            if name not in layout.output_names
        }
        self._tail = copy.deepcopy(network, shared)
        for name in layout.output_names:
            self._tail.get_parameter(name).data = layout.view(self.weights, name)
        self._streams, self._readout = streams_of(self._tail), self._tail.get_submodule("readout")
        self.read_network()

    def read_network(self) -> None:
        """Takes the torch network's weights."""
        self.workspace.layout.pack(dict(self.network.named_parameters()), self.weights)
        self.workspace.read_pixel_scale(self.network)
        self.is_written = True

    def write_network(self) -> None:
        """Brings the torch network's weights up to date."""
        if not self.is_written:
            self.workspace.unpack(self.weights, dict(self.network.named_parameters()))
        self.is_written = True

    def add_gradients_to(self, gradients: Floats) -> None:
        """Has torch add those of the output layers to their places in this flat array."""
        for name in self.workspace.layout.output_names:
            self._tail.get_parameter(name).grad = self.workspace.layout.view(gradients, name)

    def predict(self, frames: Frames, indices: Longs, with_features: bool = False) -> Prediction:
        """For `frames[indices]`, from uint8 [N, *frame_shape] and int64 [B, stack]."""
        # These are the torch network's draws, in its order.
        streams = streams_of(self.network) if self.workspace.wide.is_noisy else []
        layers = [cast(NoisyLinear, each) for s in streams for each in (s.hidden, s.output)]
        noises = [layer.draw_noise() for layer in layers]
        learns = torch.is_grad_enabled()
        features = torch.empty(len(indices), self.network.num_features) if with_features else None
        hidden = self.hidden(frames, indices, noises[0::2], features)
        self.last_hidden = [torch.from_numpy(each).requires_grad_(learns) for each in hidden]
        return self.finish(self.last_hidden, noises[1::2])._replace(features=features)

    def hidden(
        self,
        frames: Frames,
        indices: Longs,
        noises: Sequence[Noise] = (),
        features: Tensor | None = None,
    ) -> Floats:
        """The hidden layer's sums, [streams, B, units]: the kernels' part. It fills `features`.

        Each stream's noise has one draw, or one for each observation.
        """
        workspace, learns = self.workspace, torch.is_grad_enabled()
        separate_noise = any(len(noise.inputs) > 1 for noise in noises)
        units = self._streams[0].hidden.out_features
        hidden = np.empty((len(self._streams), len(indices), units), np.float32)
        for rows in workspace.parts(frames, indices, learns):
            self._load_noise(noises, rows if separate_noise else slice(1))
            part = None if features is None else features[rows]
            workspace.forward(self.weights, frames, indices[rows], learns, part, separate_noise)
            hidden[:, rows] = workspace.wide.outputs[:, : rows.stop - rows.start, :units]
        return hidden

    def finish(self, hidden: list[Tensor], noises: Sequence[Noise] = ()) -> Prediction:
        """From each stream's `hidden` [B, units], and its output layer's noise: torch's part."""
        outputs = [
            stream.after_hidden(hidden[index], *noises[index : index + 1])
            for index, stream in enumerate(self._streams)
        ]
        combined = dueling(*outputs) if len(outputs) == 2 else outputs[0]
        return cast(Prediction, self._readout(combined))

    def _load_noise(self, noises: Sequence[Noise], draws: slice) -> None:
        wide = self.workspace.wide
        for stream, noise in enumerate(noises):
            inputs, outputs = (each.numpy()[draws, 0] for each in noise)
            by_cell = inputs.reshape(len(inputs), -1, wide.cells).swapaxes(1, 2)
            wide.input_noise[: len(inputs), stream, :, : by_cell.shape[2]] = by_cell
            wide.output_noise[: len(outputs), stream, : outputs.shape[1]] = outputs
