"""The Q-network of Mnih et al. 2015, with the dueling head of Wang et al. 2016 as an option.

The names and shapes of the parameters are part of the policy file format.
"""

import math
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.config import NetworkConfig, PreprocessConfig
from dqn.first_layer import (
    Dense,
    PixelConv,
    Standardizing,
    StandardizingDense,
    StandardizingPixelConv,
)
from dqn.preprocessing.spaces import Spaces, has_channels_last

Layers = dict[str, nn.Module]


class Head(nn.Module):
    """A hidden layer, then a linear output."""

    def __init__(self, features: int, hidden_units: int, outputs: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, hidden_units)
        self.output = nn.Linear(hidden_units, outputs)

    def forward(self, features: Tensor) -> Tensor:
        """float [B, features] to float32 [B, outputs]."""
        hidden = F.relu(self.hidden(features), inplace=True)
        # bfloat16 keeps under three digits, and the gaps between Q-values are often smaller.
        with torch.autocast(features.device.type, enabled=False):
            outputs: Tensor = self.output(hidden.float())
        return outputs


class DuelingHead(nn.Module):
    """Q = V + A - mean(A), from two streams (Wang et al. 2016, equation 9)."""

    def __init__(self, features: int, hidden_units: int, outputs: int) -> None:
        super().__init__()
        self.value = Head(features, hidden_units, 1)
        self.advantage = Head(features, hidden_units, outputs)

    def forward(self, features: Tensor) -> Tensor:
        """float [B, features] to float32 [B, outputs]."""
        advantages = self.advantage(features)
        q_values: Tensor = self.value(features) + advantages - advantages.mean(1, keepdim=True)
        return q_values


class StackAsChannels(nn.Module):
    """Stacks of pictures [H, W], [H, W, C] or [C, H, W] to [B, stack * C, H, W]."""

    def forward(self, stacks: Tensor) -> Tensor:
        if has_channels_last(stacks.shape[2:]):
            stacks = stacks.movedim(4, 2)
        return stacks.flatten(1, -3)


class QNetwork(nn.Sequential):
    """Stacks [B, stack, *picture_shape] to Q-values float32 [B, actions].

    Pictures go through three convolutions. Flattened observations go through a dense layer instead.
    """

    def __init__(self, config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
        trunk = _dense_trunk if preprocess.flatten else _convolutional_trunk
        layers, features = trunk(config, preprocess.stack, spaces)
        head = DuelingHead if config.dueling else Head
        layers["head"] = head(features, config.hidden_units, spaces.num_actions)
        super().__init__(OrderedDict(layers))

    def calibrate(self, pictures: Tensor) -> None:
        """Fits a standardizing first layer to a sample uint8 [N, *picture_shape] of the game."""
        inputs = pictures[:, None]  # stacks of one
        for layer in self:
            if isinstance(layer, Standardizing):
                return layer.calibrate(inputs.reshape(-1, *layer.background.shape))
            inputs = layer(inputs)
        raise ValueError("this network has no standardizing layer")


def _dense_trunk(config: NetworkConfig, stack: int, spaces: Spaces) -> tuple[Layers, int]:
    dense: nn.Module
    if config.standardize_pixels:
        dense = StandardizingDense(stack, spaces.picture_shape, config.hidden_units)
    else:
        dense = Dense(stack * math.prod(spaces.picture_shape), config.hidden_units)
    return {"dense": dense, "relu": nn.ReLU(inplace=True)}, config.hidden_units


def _convolutional_trunk(config: NetworkConfig, stack: int, spaces: Spaces) -> tuple[Layers, int]:
    layers: Layers = {"channels": StackAsChannels()}
    one_stack = torch.empty(1, stack, *spaces.picture_shape, device="meta")
    _, channels, height, width = layers["channels"](one_stack).shape
    for index, (kernel, stride) in enumerate([(8, 4), (4, 2), (3, 1)]):
        if config.padding == "same":
            left, right = _same_padding(width, kernel, stride)
            top, bottom = _same_padding(height, kernel, stride)
            layers[f"pad{index + 1}"] = nn.ZeroPad2d((left, right, top, bottom))
            height, width = top + height + bottom, left + width + right
        filters = config.channels[index]
        conv: nn.Module
        if index > 0 or spaces.dtype != "uint8":
            conv = nn.Conv2d(channels, filters, kernel, stride)
        elif config.standardize_pixels:
            conv = StandardizingPixelConv(stack, (channels // stack, height, width), filters)
        else:
            conv = PixelConv(channels, filters)
        layers[f"conv{index + 1}"] = conv
        layers[f"relu{index + 1}"] = nn.ReLU(inplace=True)
        channels = filters
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return layers | {"flatten": nn.Flatten()}, channels * height * width


def _same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """Zeros before and after, as in TensorFlow and JAX: an odd one goes after."""
    total = (math.ceil(size / stride) - 1) * stride + kernel - size
    return total // 2, total - total // 2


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
