"""A Q-network whose layers are all kernels. torch only turns its outputs into a `Prediction`."""

from typing import cast

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled.layout import streams_of
from dqn.accel.compiled.pointers import Floats, Longs
from dqn.accel.compiled.workspace import Frames, Workspace
from dqn.networks.heads import Head, Prediction, dueling, record_hidden
from dqn.networks.layers import NoisyLinear, signed_root
from dqn.networks.q_network import QNetwork
from dqn.system.arrays import Array


class CompiledNetwork:
    """It has its own copy of the weights. Networks in one workspace must standardize alike."""

    def __init__(self, network: QNetwork, workspace: Workspace) -> None:
        self.network, self.workspace, layout = network, workspace, workspace.layout
        self.weights = workspace.allocate(layout.size)
        self.last_outputs = torch.empty(0)  # where torch's backward pass ends
        streams = streams_of(network) if layout.is_noisy else []
        # They draw their noise in the order in which the torch network runs them.
        self._noisy = [cast(NoisyLinear, each) for it in streams for each in (it.hidden, it.output)]
        self._readout = network.get_submodule("readout")
        self._is_dueling = type(network.head) is not Head
        self.read_network()

    def read_network(self) -> None:
        """Takes the torch network's weights."""
        self.workspace.layout.pack(self.network.state_dict(), self.weights)
        self.workspace.read_pixel_scale(self.network)
        self.is_written = True

    def write_network(self) -> None:
        """Brings the torch network's weights up to date."""
        if not self.is_written:
            self.workspace.unpack(self.weights, dict(self.network.named_parameters()))
        self.is_written = True

    def predict(
        self, frames: Frames, indices: Longs, is_watched: bool = False, shifts: Array | None = None
    ) -> Prediction:
        """For `frames[indices]`, from uint8 [N, *frame_shape] and int64 [B, stack].

        For a callback that watches, it also gives the features and records the hidden layer.
        `shifts` [B, 3] are the draws of a `RandomShift`.
        """
        features = torch.empty(len(indices), self.network.num_features) if is_watched else None
        outputs = torch.from_numpy(self.outputs(frames, indices, features, shifts))
        self.last_outputs = outputs.requires_grad_(torch.is_grad_enabled())
        if not is_watched:
            return self.read_out(outputs)
        for stream in self.workspace.head.outputs if outputs.requires_grad else ():
            record_hidden(torch.tensor(stream[: len(indices), : self.workspace.layout.real_units]))
        return self.read_out(outputs)._replace(features=features)

    def outputs(
        self,
        frames: Frames,
        indices: Longs,
        features: Tensor | None = None,
        shifts: Array | None = None,
    ) -> Floats:
        """Those of the output layers side by side, [B, outputs]. It also fills `features`."""
        workspace, head, learns = self.workspace, self.workspace.head, torch.is_grad_enabled()
        normals = [layer.draw_normal() for layer in self._noisy]
        noise = signed_root(torch.cat(normals, dim=1)).numpy() if normals else head.noise[:0]
        outputs = np.empty((len(indices), head.columns), np.float32)
        for rows in workspace.parts(frames, indices, learns):
            own_noise = noise[rows] if len(noise) > 1 else noise
            head.noise[: len(own_noise), : noise.shape[1]] = own_noise
            part = None if features is None else features[rows]
            options = (part, len(noise) > 1, None if shifts is None else shifts[rows])
            workspace.forward(self.weights, frames, indices[rows], learns, *options)
            outputs[rows] = head.results[: rows.stop - rows.start]
        return outputs

    def read_out(self, outputs: Tensor) -> Prediction:
        if self._is_dueling:
            outputs = dueling(outputs, self.network.num_actions)
        return cast(Prediction, self._readout.forward(outputs))
