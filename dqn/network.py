"""The Q-network of Mnih et al. 2015, with the dueling head of Wang et al. 2016 as an option.

The names and shapes of the parameters are part of the policy file format.
"""

import math
from collections import OrderedDict

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.config import NetworkConfig


class PixelConv(nn.Conv2d):
    """The 8x8, stride-4 convolution of `pixels / 255`, computed in a cheaper way.

    Fast kernels want many input channels, and a stack has four. Cut into 4x4 blocks it has 64, and
    the same function is a 2x2, stride-1 convolution over the blocks. The division by 255 is done
    on the few weights, not on the many pixels, and bytes are exact even in bfloat16.
    """

    def forward(self, pixels: Tensor) -> Tensor:
        """uint8 [B, C, H, W] to float [B, out_channels, H // 4 - 1, W // 4 - 1]."""
        batch, channels, height, width = pixels.shape
        rows, columns = height // 4, width // 4
        # A stride of 4 never reaches the pixels past the last whole block.
        pixels = pixels[:, :, : rows * 4, : columns * 4].contiguous()
        # Seen as one int32, the four pixels of a block's row move in a single copy.
        words = pixels.view(torch.int32).view(batch, channels, rows, 4, columns)
        blocks = words.permute(0, 2, 4, 1, 3).contiguous().view(torch.uint8).flatten(3)

        weight = (self.weight / 255).view(self.out_channels, channels, 2, 4, 2, 4)
        weight = weight.permute(0, 2, 4, 1, 3, 5).flatten(3)

        device = pixels.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        blocks = blocks.to(dtype or weight.dtype)
        # Both are now laid out channels-last, so these permutations copy nothing.
        return F.conv2d(blocks.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), self.bias)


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
        convolutions = [(PixelConv, 8, 4), (nn.Conv2d, 4, 2), (nn.Conv2d, 3, 1)]
        for index, (conv, kernel, stride) in enumerate(convolutions):
            if config.padding == "same":
                left, right = _same_padding(width, kernel, stride)
                top, bottom = _same_padding(height, kernel, stride)
                layers[f"pad{index + 1}"] = nn.ZeroPad2d((left, right, top, bottom))
                height, width = top + height + bottom, left + width + right
            layers[f"conv{index + 1}"] = conv(channels, config.channels[index], kernel, stride)
            layers[f"relu{index + 1}"] = nn.ReLU(inplace=True)
            channels = config.channels[index]
            height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        layers["flatten"] = nn.Flatten()
        head = DuelingHead if config.dueling else Head
        layers["head"] = head(channels * height * width, config.hidden_units, num_actions)
        super().__init__(layers)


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
