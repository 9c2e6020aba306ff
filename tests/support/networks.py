"""Small networks, and pixels for them."""

from dataclasses import replace

import torch

from dqn.environments.spec import Spaces
from dqn.networks.q_network import QNetwork, initialize
from tests.helpers import settings


def build(recipe="nature", shape=(4, 84, 84), seed=0, flatten=False, dtype="uint8", **changes):
    whole = settings("game=Pong", f"recipe={recipe}")
    config = replace(whole.network, **changes)
    preprocess = replace(whole.preprocess, stack=shape[0], flatten=flatten)
    network = QNetwork(config, preprocess, Spaces(6, shape[1:], dtype))
    initialize(network, config.init, seed)
    return network


def pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


PIXEL_NETWORKS = {
    "nature": {"shape": (4, 84, 84)},
    "one small frame": {"shape": (1, 36, 36)},
    "odd sides": {"shape": (3, 70, 53)},
    "colour": {"shape": (2, 40, 44, 3)},
    "same padding": {"shape": (4, 42, 42), "padding": "same"},
    "data_efficient": {"shape": (4, 42, 42), "trunk": "data_efficient"},
    "impala": {"shape": (2, 36, 36), "trunk": "impala", "channels": (4, 8, 8)},
    "flattened": {"shape": (2, 5, 6), "flatten": True},
}


def calibrated(kind, standardize):
    """One of `PIXEL_NETWORKS`, and a batch of bytes for it."""
    options = PIXEL_NETWORKS[kind]
    network = build(standardize_pixels=standardize, hidden_units=32, **options)
    if standardize:
        network.calibrate(pixels(7, *options["shape"][1:]))
    return network, pixels(3, *options["shape"])


def values_and_gradients(network, observations):
    q_values = network(observations)
    return q_values, torch.autograd.grad(q_values.square().sum(), list(network.parameters()))
