"""The network as the torch learner has it on a CPU, against the plain one."""

import copy

import pytest
import torch

from dqn.accel import cpu_layers
from dqn.accel.space_to_depth import accelerate
from tests.helpers import catch_loop
from tests.support.networks import PIXEL_NETWORKS, build, calibrated, pixels, values_and_gradients


def adapted(network):
    network = copy.deepcopy(network)
    accelerate(network)
    cpu_layers.adapt_to_cpu(network)
    return network


@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", PIXEL_NETWORKS)
def test_values_and_gradients_equal_the_plain_networks(kind, standardize, as_floats):
    plain, observations = calibrated(kind, standardize)
    observations = observations / 255 if as_floats else observations
    torch.testing.assert_close(
        values_and_gradients(adapted(plain), observations),
        values_and_gradients(plain, observations),
    )


def test_in_bfloat16_it_is_as_near_the_plain_network_as_rounding_allows():
    plain, observations = build("drq"), pixels(3, 4, 84, 84) / 255
    for layer in (plain.conv3, plain.head.hidden):
        torch.nn.init.normal_(layer.bias, std=0.1, generator=torch.Generator().manual_seed(0))
    network = adapted(plain)
    assert [type(network.get_submodule(name)) for name in ("pad1", "head.hidden")] == [
        cpu_layers.NarrowingPad,
        cpu_layers.LargeLinear,
    ]
    with torch.autocast("cpu", torch.bfloat16):
        q_values, gradients = values_and_gradients(network, observations)
        expected_q_values, expected_gradients = values_and_gradients(plain, observations)
    torch.testing.assert_close(q_values, expected_q_values, atol=2e-3, rtol=0)
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        assert (gradient - expected).norm() < 0.05 * expected.norm()


def test_a_gradient_passes_back_to_observations_that_are_not_images():
    observations = torch.ones(2, 4, 3, requires_grad=True)
    cpu_layers.ChannelsLastFlatten()(observations).sum().backward()
    assert torch.equal(observations.grad, torch.ones(2, 4, 3))


def test_training_uses_it():
    assert type(catch_loop().agent.online.flatten) is cpu_layers.ChannelsLastFlatten
