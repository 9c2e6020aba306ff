"""The whole network, and its first weights."""

import math
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from dqn.config.settings import NetworkConfig, PreprocessConfig
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks import custom
from dqn.networks.encoders import make_trunk
from dqn.networks.heads import Prediction, make_head, recording_hidden
from dqn.networks.input_layers import PixelInput


def make_layers(
    config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces
) -> tuple[dict[str, nn.Module], int]:
    """The built-in trunk and head, and the number of features between them."""
    trunk, features = make_trunk(config, preprocess, spaces)
    return trunk | make_head(config, features, spaces.num_actions), features


class QNetwork(nn.Sequential):
    """Observations [B, stack, *frame_shape] to Q-values float32 [B, actions].

    Pixels may be uint8, or floats in [0, 1]. Observations that are not pixels are not scaled.
    """

    def __init__(self, config: NetworkConfig, preprocess: PreprocessConfig, spaces: Spaces) -> None:
        factory = custom.make_layers if config.custom else make_layers
        layers, features = factory(config, preprocess, spaces)
        super().__init__(OrderedDict(layers))
        self.num_features, self.num_actions = features, spaces.num_actions
        self.observation_shape = torch.Size([preprocess.stack, *spaces.frame_shape])
        self.takes_pixels = spaces.dtype == "uint8"

    def forward(self, observations: Tensor, record: list[Prediction] | None = None) -> Tensor:
        """`record` gets the whole prediction, for `predict`."""
        has_features = hasattr(self, "head")
        prediction = self.from_features(
            self.features(observations) if has_features else observations
        )
        if record is not None:
            record.append(prediction)
        return prediction.q_values

    def predict(self, observations: Tensor) -> Prediction:
        """It calls the module, so that hooks on the network itself apply too."""
        record: list[Prediction] = []
        q_values, prediction = self(observations, record=record), record[0]
        outputs = q_values if prediction.support is None else prediction.outputs
        return prediction._replace(q_values=q_values, outputs=outputs)

    def features(self, observations: Tensor) -> Tensor:
        """What the trunk gives the head, [B, num_features]."""
        if not hasattr(self, "head"):
            raise UserError("Your own network has features only with network.custom_part=trunk.")
        for layer in self.trunk_layers():
            observations = layer(observations)
        return observations

    def hidden(self, observations: Tensor) -> Tensor:
        """The layer before the output, after its ReLU, as `recording_hidden` describes."""
        with recording_hidden() as found:
            self(observations)
        if (hidden := found()) is None:
            raise UserError(
                "Your own network has no built-in head, and so no hidden layer of ours."
            )
        return hidden

    def trunk_layers(self) -> list[nn.Module]:
        """None, in a whole network of the user's own."""
        layers = list(self)
        return layers[: layers.index(self.get_submodule("head"))] if hasattr(self, "head") else []

    def from_features(self, features: Tensor) -> Prediction:
        outputs: Any = features
        for layer in list(self)[len(self.trunk_layers()) :]:
            outputs = layer(outputs)
            if isinstance(outputs, Prediction):  # any later layer is one that a user has attached
                break
        prediction: Prediction = outputs
        return prediction._replace(features=features if hasattr(self, "head") else None)

    @property
    def standardizes(self) -> bool:
        return any(isinstance(layer, PixelInput) and layer.standardizes for layer in self)

    def calibrate(self, frames: Tensor) -> None:
        """Fits a standardizing first layer to a sample uint8 [N, *frame_shape] of the game."""
        inputs = frames[:, None]  # stacks of one
        for layer in self:
            if isinstance(layer, PixelInput) and layer.standardizes:
                return layer.calibrate(inputs.reshape(-1, *layer.background.shape))
            inputs = layer(inputs)
        raise ValueError("this network has no standardizing layer")


def initialize(network: nn.Module, scheme: str, seed: int) -> None:
    """Draws the weights of a network on the CPU, so a seed gives the same ones on any device."""
    generator = torch.Generator().manual_seed(seed)
    for name, layer in network.named_modules():
        # A user's own layers keep the weights that they were built with.
        if name.startswith("custom.") or not isinstance(layer, nn.Conv2d | nn.Linear):
            continue
        bound = 1 / math.sqrt(layer.weight[0].numel())
        if scheme == "xavier":
            nn.init.xavier_uniform_(layer.weight, generator=generator)
        elif scheme in ("he", "he_lecun"):
            gain: Any = "linear" if scheme == "he_lecun" and name.endswith(".output") else "relu"
            nn.init.kaiming_normal_(layer.weight, nonlinearity=gain, generator=generator)
        else:
            nn.init.uniform_(layer.weight, -bound, bound, generator=generator)
        assert layer.bias is not None
        if scheme == "fan_in" and isinstance(layer.bias, nn.Parameter):
            nn.init.uniform_(layer.bias, -bound, bound, generator=generator)
        else:
            nn.init.zeros_(layer.bias)
