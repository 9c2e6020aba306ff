"""Evaluation mode for acting and bootstrapping, in which exploration's noise stays on."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from dqn.networks.heads import ImplicitQuantiles
from dqn.networks.layers import NoisyLinear


def set_acting_mode(network: nn.Module) -> None:
    """As `network.eval()`, which stops dropout and fixes BatchNorm, but the noise goes on."""
    for layer in network.modules():
        if not isinstance(layer, NoisyLinear | ImplicitQuantiles):
            layer.training = False


@contextmanager
def modes_restored(network: nn.Module) -> Iterator[None]:
    """Each layer gets its own mode back, since a user may have switched off just one."""
    modes = [(layer, layer.training) for layer in network.modules()]
    try:
        yield
    finally:
        for layer, mode in modes:
            layer.training = mode


@contextmanager
def acting_mode(network: nn.Module) -> Iterator[None]:
    with modes_restored(network):
        set_acting_mode(network)
        yield
