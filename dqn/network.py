"""The Q-network of Mnih et al. 2015, with the dueling head of Wang et al. 2016 as an option.

The names and shapes of the parameters are part of the policy file format.
"""

import math
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.config import NetworkConfig
from dqn.first_layer import PixelConv, StandardizingPixelConv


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


class QNetwork(nn.Sequential):
    """Stacks uint8 [B, stack, H, W] to Q-values float32 [B, actions]."""

    def __init__(
        self, config: NetworkConfig, stack_shape: tuple[int, int, int], num_actions: int
    ) -> None:
        channels, height, width = stack_shape
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        for index, (kernel, stride) in enumerate([(8, 4), (4, 2), (3, 1)]):
            if config.padding == "same":
                left, right = _same_padding(width, kernel, stride)
                top, bottom = _same_padding(height, kernel, stride)
                layers[f"pad{index + 1}"] = nn.ZeroPad2d((left, right, top, bottom))
                height, width = top + height + bottom, left + width + right
            conv: nn.Module
            if index > 0:
                conv = nn.Conv2d(channels, config.channels[index], kernel, stride)
            elif config.standardize_pixels:
                conv = StandardizingPixelConv(channels, config.channels[0], (height, width))
            else:
                conv = PixelConv(channels, config.channels[0])
            layers[f"conv{index + 1}"] = conv
            layers[f"relu{index + 1}"] = nn.ReLU(inplace=True)
            channels = config.channels[index]
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        layers["flatten"] = nn.Flatten()
        head = DuelingHead if config.dueling else Head
        layers["head"] = head(channels * height * width, config.hidden_units, num_actions)
        super().__init__(layers)

    def calibrate(self, pictures: Tensor) -> None:
        """Fits a standardizing first layer to a sample uint8 [N, H, W] of the game's pictures."""
        padding = getattr(self, "pad1", nn.Identity())
        assert isinstance(self.conv1, StandardizingPixelConv)
        self.conv1.calibrate(padding(pictures))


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
