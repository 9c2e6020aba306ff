"""From observations [B, stack, *frame_shape] to features [B, features]."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn.config.settings import NetworkConfig, PreprocessConfig
from dqn.environments.observation_spaces import has_channels_last
from dqn.environments.spec import Spaces
from dqn.networks.input_layers import PixelConv, PixelLinear, VectorLinear
from dqn.networks.layers import ChannelNorm, SpectralConv

Layers = dict[str, nn.Module]
Shape = tuple[int, int, int]  # channels, height, width

CONVOLUTIONAL_TRUNKS = {  # each layer's kernel size and stride
    "nature": [(8, 4), (4, 2), (3, 1)],  # Mnih et al. 2015
    "mnih2013": [(8, 4), (4, 2)],  # "Playing Atari with Deep Reinforcement Learning"
    "data_efficient": [(5, 5), (5, 5)],  # van Hasselt et al. 2019
}


def make_trunk(
    config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces
) -> tuple[Layers, int]:
    """Its layers, and the number of features."""
    if config.trunk == "grid":
        return _grid(config, preprocess.stack, spaces)
    if preprocess.flatten:
        return _dense(config, preprocess.stack, spaces)
    one_stack = torch.empty(1, preprocess.stack, *spaces.frame_shape, device="meta")
    build = _impala if config.trunk == "impala" else _convolutions
    layers, shape = build(config, preprocess.stack, StackAsChannels()(one_stack).shape[1:], spaces)
    return {"channels": StackAsChannels(), **layers, "flatten": nn.Flatten()}, math.prod(shape)


class StackAsChannels(nn.Module):
    """Stacks of frames [H, W], [H, W, C] or [C, H, W] to [B, stack * C, H, W]."""

    def forward(self, observations: Tensor) -> Tensor:
        if has_channels_last(observations.shape[2:]):
            observations = observations.movedim(4, 2)
        return observations.flatten(1, -3)


class GridAsChannels(nn.Module):
    """Stacks of grids [H, W, C] to [B, stack * C, H, W]."""

    def forward(self, observations: Tensor) -> Tensor:
        return observations.movedim(4, 2).flatten(1, 2)


def _grid(config: NetworkConfig, stack: int, spaces: Spaces) -> tuple[Layers, int]:
    """One 3x3 convolution (Young and Tian 2019)."""
    (height, width, channels), filters = spaces.frame_shape, config.channels[0]
    layers: Layers = {
        "channels": GridAsChannels(),
        "conv1": nn.Conv2d(stack * channels, filters, 3),
    }
    if config.layer_norm:
        layers["norm1"] = ChannelNorm(filters)
    layers |= {"relu1": nn.ReLU(), "flatten": nn.Flatten()}
    return layers, filters * (height - 2) * (width - 2)


def _dense(config: NetworkConfig, stack: int, spaces: Spaces) -> tuple[Layers, int]:
    linear = PixelLinear if spaces.dtype == "uint8" else VectorLinear
    dense = linear(stack * math.prod(spaces.frame_shape), config.hidden_units)
    if config.standardize_pixels and isinstance(dense, PixelLinear):
        dense.add_standardization(spaces.frame_shape)
    layers: Layers = {"dense": dense}
    if config.layer_norm:
        layers["norm"] = nn.LayerNorm(config.hidden_units)
    return layers | {"relu": nn.ReLU()}, config.hidden_units


def _convolutions(
    config: NetworkConfig, stack: int, shape: Shape, spaces: Spaces
) -> tuple[Layers, Shape]:
    channels, height, width = shape
    layers: Layers = {}
    for number, (kernel, stride) in enumerate(CONVOLUTIONAL_TRUNKS[config.trunk], start=1):
        if config.padding == "same":
            left, right = _same_padding(width, kernel, stride)
            top, bottom = _same_padding(height, kernel, stride)
            layers[f"pad{number}"] = nn.ZeroPad2d((left, right, top, bottom))
            height, width = top + height + bottom, left + width + right
        filters = config.channels[number - 1]
        if number == 1 and spaces.dtype == "uint8":
            frame = (channels // stack, height, width)
            layers["conv1"] = _pixel_conv(config, stack, frame, kernel, stride)
        else:
            layers[f"conv{number}"] = nn.Conv2d(channels, filters, kernel, stride)
        if config.layer_norm:
            layers[f"norm{number}"] = ChannelNorm(filters)
        layers[f"relu{number}"] = nn.ReLU()
        channels = filters
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
    return layers, (channels, height, width)


def _same_padding(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """Zeros before and after, as in TensorFlow and JAX: an odd one goes after."""
    total = (math.ceil(size / stride) - 1) * stride + kernel - size
    return total // 2, total - total // 2


def _impala(
    config: NetworkConfig, stack: int, shape: Shape, spaces: Spaces
) -> tuple[Layers, Shape]:
    """Espeholt et al. 2018, with the last pooling of Beyond the Rainbow."""
    channels, height, width = shape
    layers: Layers = {}
    for number, filters in enumerate(config.channels, start=1):
        if number == 1 and spaces.dtype == "uint8":
            layers["conv1"] = _pixel_conv(
                config, stack, (channels // stack, height, width), 3, 1, 1
            )
        else:
            layers[f"conv{number}"] = nn.Conv2d(channels, filters, 3, padding=1)
        if config.layer_norm:
            layers[f"norm{number}"] = ChannelNorm(filters)
        layers[f"pool{number}"] = nn.MaxPool2d(3, 2, padding=1)
        blocks = (Residual(filters, config.spectral_norm) for _ in range(2))
        layers[f"residual{number}"] = nn.Sequential(*blocks)
        channels = filters
    # From 11 to 6, these are the windows of adaptive pooling, which CUDA cannot repeat exactly.
    layers |= {"relu": nn.ReLU(), "pool": nn.MaxPool2d(3, 2, padding=1)}
    return layers, (channels, math.ceil(height / 16), math.ceil(width / 16))


class Residual(nn.Module):
    def __init__(self, channels: int, spectral_norm: bool) -> None:
        super().__init__()
        conv = SpectralConv if spectral_norm else nn.Conv2d
        self.first = conv(channels, channels, 3, padding=1)
        self.second = conv(channels, channels, 3, padding=1)

    def forward(self, inputs: Tensor) -> Tensor:
        change: Tensor = self.second(F.relu(self.first(F.relu(inputs))))
        return inputs + change


def _pixel_conv(
    config: NetworkConfig, stack: int, frame: Shape, kernel: int, stride: int, padding: int = 0
) -> nn.Module:
    conv = PixelConv(stack * frame[0], config.channels[0], kernel, stride, padding)
    if config.standardize_pixels:
        conv.add_standardization(frame)
    return conv
