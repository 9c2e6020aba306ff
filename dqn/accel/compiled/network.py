"""A Q-network whose convolutions and hidden layer are kernels. Its output layers stay in torch."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor

from dqn.accel.compiled.cache import kernels
from dqn.accel.compiled.layout import streams_of
from dqn.accel.compiled.pointers import Bytes, Floats, Longs
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.accel.compiled.workspace import Workspace
from dqn.networks.heads import Prediction, dueling
from dqn.networks.input_layers import PixelConv
from dqn.networks.layers import Noise, NoisyLinear
from dqn.networks.q_network import QNetwork

Frames = Bytes | SparseFrames


class CompiledNetwork:
    """It has its own copy of the weights. Networks in one workspace must standardize alike."""

    def __init__(self, network: QNetwork, workspace: Workspace) -> None:
        self.network, self._workspace, self._streams = network, workspace, streams_of(network)
        self._forward, self._readout = kernels().forward, network.get_submodule("readout")
        self.weights = workspace.allocate(workspace.layout.size)
        self.last_hidden: list[Tensor] = []  # by stream, where torch's backward pass ends
        self.read_network()

    def read_network(self) -> None:
        """Takes the torch network's weights."""
        self._workspace.layout.pack(dict(self.network.named_parameters()), self.weights)
        first, pixels = cast(PixelConv, self.network.conv1), self._workspace.pixels
        pixels.scale[0] = first.scale if first.standardizes else 1 / 255
        if first.standardizes:
            pixels.centre[..., : first.background.shape[2]] = first.background.numpy()

    def write_network(self) -> None:
        """Brings the torch network's weights up to date."""
        self._workspace.layout.unpack(self.weights, dict(self.network.named_parameters()))

    def predict(self, frames: Frames, indices: Longs) -> Prediction:
        """For `frames[indices]`, from uint8 [N, *frame_shape] and int64 [B, stack]."""
        # These are the torch network's draws, in its order.
        streams = self._streams if self._workspace.wide.is_noisy else []
        layers = [cast(NoisyLinear, each) for s in streams for each in (s.hidden, s.output)]
        noises = [layer.draw_noise() for layer in layers]
        learns = torch.is_grad_enabled()
        hidden = self.hidden(frames, indices, noises[0::2])
        self.last_hidden = [torch.from_numpy(each).requires_grad_(learns) for each in hidden]
        return self.finish(self.last_hidden, noises[1::2])

    def hidden(self, frames: Frames, indices: Longs, noises: Sequence[Noise] = ()) -> Floats:
        """The hidden layer's activations, [streams, B, units]: the kernels' part.

        Each stream's noise has one draw, or one for each observation. In training mode a batch
        shares a background, on which its last bits then depend.
        """
        workspace, learns = self._workspace, torch.is_grad_enabled()
        self._check(frames, indices, learns)
        separate_noise = any(len(noise.inputs) > 1 for noise in noises)
        units = self._streams[0].hidden.out_features
        hidden = np.empty((len(self._streams), len(indices), units), np.float32)
        for start in range(0, len(indices), workspace.capacity):
            part = indices[start : start + workspace.capacity]
            rows = slice(start, start + len(part))
            self._load_noise(noises, rows if separate_noise else slice(1))
            arguments = (self.weights, _sources(frames, part).ravel(), len(part))
            flags = (self.network.training, learns, separate_noise)
            workspace.team.run(self._forward, *arguments, *flags)
            hidden[:, rows] = workspace.wide.outputs[:, : len(part), :units]
        return hidden

    def finish(self, hidden: list[Tensor], noises: Sequence[Noise] = ()) -> Prediction:
        """From each stream's `hidden` [B, units], and its output layer's noise: torch's part."""
        outputs = [
            stream.output(hidden[index], noises[index]) if noises else stream.output(hidden[index])
            for index, stream in enumerate(self._streams)
        ]
        combined = dueling(*outputs) if len(outputs) == 2 else outputs[0]
        return cast(Prediction, self._readout(combined))

    def _load_noise(self, noises: Sequence[Noise], draws: slice) -> None:
        wide = self._workspace.wide
        for stream, noise in enumerate(noises):
            inputs, outputs = (each.numpy()[draws, 0] for each in noise)
            by_cell = inputs.reshape(len(inputs), -1, wide.cells).swapaxes(1, 2)
            wide.input_noise[: len(inputs), stream, :, : by_cell.shape[2]] = by_cell
            wide.output_noise[: len(outputs), stream, : outputs.shape[1]] = outputs

    def _check(self, frames: Frames, indices: Longs, learns: bool) -> None:
        """The kernels check no bounds."""
        layout = self._workspace.layout
        is_bytes = isinstance(frames, SparseFrames) or (
            frames.dtype == np.uint8 and frames.flags.c_contiguous
        )
        if not is_bytes or frames.shape[1:] != layout.frame_shape:
            raise ValueError(
                f"expected contiguous uint8 frames of shape {layout.frame_shape}, "
                f"got some of shape {frames.shape[1:]}"
            )
        if indices.dtype != np.int64 or indices.shape[1:] != (layout.stack,) or not len(indices):
            raise ValueError(
                f"expected int64 indices [B, {layout.stack}], got {indices.dtype} {indices.shape}"
            )
        if indices.view(np.uint64).max() >= frames.shape[0]:  # a negative one is then huge
            raise ValueError(
                f"expected indices of {frames.shape[0]} frames, "
                f"got {indices.min()} to {indices.max()}"
            )
        if learns and len(indices) > self._workspace.batch_size:
            raise ValueError(
                f"expected at most {self._workspace.batch_size} observations to learn from, "
                f"got {len(indices)}"
            )


def _sources(frames: Frames, indices: Longs) -> Longs:
    """[B, stack, 2], as `records` describes."""
    if isinstance(frames, SparseFrames):
        return frames.sources(indices)
    return np.stack([frames.ctypes.data + indices * frames[0].size, 0 * indices], axis=2)
