"""The initialization of nnabla-rl's Rainbow, which no one value of `network.init` gives."""

from typing import Any

import torch
from torch import nn

import dqn


class XavierConvolutions(dqn.Callback):
    """Xavier's weights and biases of zero in the convolutions. The noisy layers keep theirs."""

    capturable = True

    @torch.no_grad()
    def on_start(self, trainer: Any) -> None:
        for network in (trainer.agent.online, trainer.agent.target):
            generator = torch.Generator().manual_seed(trainer.config.seed)
            for layer in network.modules():
                if isinstance(layer, nn.Conv2d):
                    weight = torch.empty(layer.weight.shape)
                    layer.weight.copy_(nn.init.xavier_uniform_(weight, generator=generator))
                    layer.bias.zero_()
