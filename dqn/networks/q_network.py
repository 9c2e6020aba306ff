"""The whole network, and its first weights."""

import math
from collections import OrderedDict
from typing import Any, cast

import torch
from torch import Tensor, nn

from dqn.config.settings import NetworkConfig, PreprocessConfig
from dqn.environments.spec import Spaces
from dqn.networks import cells, custom
from dqn.networks.cells import Cells
from dqn.networks.encoders import make_trunk
from dqn.networks.heads import Prediction, make_head, make_readout, outputs_per_action
from dqn.networks.input_layers import PixelConv, Standardizing


class QNetwork(nn.Sequential):
    """Stacks [B, stack, *picture_shape] to Q-values float32 [B, actions]."""

    def __init__(self, config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
        if config.custom:
            own = custom.Network(config.custom, preprocess, spaces, outputs_per_action(config))
            layers = {"custom": own, "readout": make_readout(config)}
        else:
            layers, features = make_trunk(config, preprocess, spaces)
            layers |= make_head(config, features, spaces.num_actions)
        super().__init__(OrderedDict(layers))

    def forward(self, stacks: Tensor) -> Tensor:
        return self.predict(stacks).q_values

    def predict(self, stacks: Tensor) -> Prediction:
        # Not in evaluation, where a Q-value's last bits must not depend on the rest of the batch.
        sparing = self.training and stacks.is_cpu and not torch.is_autocast_enabled("cpu")
        outputs: Any = stacks
        for layer in self:
            outputs = _apply_sparingly(layer, outputs) if sparing else layer(outputs)
        return cast(Prediction, outputs)

    def lay_out_channels_last(self) -> None:
        """As the first layer's output is, so that no convolution has to reorder its weights."""
        # torch's type hints lack this overload before 2.14.
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]

    def calibrate(self, pictures: Tensor) -> None:
        """Fits a standardizing first layer to a sample uint8 [N, *picture_shape] of the game."""
        inputs = pictures[:, None]  # stacks of one
        for layer in self:
            if isinstance(layer, Standardizing):
                return layer.calibrate(inputs.reshape(-1, *layer.background.shape))
            inputs = layer(inputs)
        raise ValueError("this network has no standardizing layer")


def _apply_sparingly(layer: nn.Module, inputs: Any) -> Any:
    """`layer(inputs)`, kept as `Cells` from the pixels on for as long as that saves work."""
    if isinstance(layer, PixelConv) and (blocks := Cells.of_blocks(inputs)):
        return layer.of_cells(blocks)
    if not isinstance(inputs, Cells):
        return layer(inputs)
    if isinstance(layer, nn.ReLU):
        return Cells(inputs.stored, layer(inputs.values))
    if isinstance(layer, nn.Conv2d) and layer.padding == (0, 0):
        kernel, stride = layer.kernel_size[0], layer.stride[0]
        if inputs.windows_to_compute(kernel, stride).mean() <= cells.MAX_SHARE_OF_WINDOWS:
            return inputs.convolve(layer.weight, layer.bias, stride)
    return layer(inputs.dense())


def initialize(network: nn.Module, scheme: str, seed: int) -> None:
    """Draws the weights of a network on the CPU, so a seed gives the same ones on any device."""
    generator = torch.Generator().manual_seed(seed)
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d | nn.Linear):
            continue
        assert layer.bias is not None
        if scheme == "xavier":
            nn.init.xavier_uniform_(layer.weight, generator=generator)
            nn.init.zeros_(layer.bias)
        else:
            bound = 1 / math.sqrt(layer.weight[0].numel())
            nn.init.uniform_(layer.weight, -bound, bound, generator=generator)
            nn.init.uniform_(layer.bias, -bound, bound, generator=generator)
