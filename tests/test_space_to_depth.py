"""The accelerated network against the plain one."""

import copy

import pytest
import torch

from dqn.accel.space_to_depth import ByteConv, SpaceToDepthConv, accelerate
from dqn.networks.input_layers import PixelConv
from tests.helpers import catch_loop
from tests.support.networks import PIXEL_NETWORKS, build, calibrated, pixels, values_and_gradients


def accelerated(network):
    network = copy.deepcopy(network)
    accelerate(network)
    return network


@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", PIXEL_NETWORKS)
def test_values_and_gradients_equal_the_plain_networks(kind, standardize, as_floats):
    plain, observations = calibrated(kind, standardize)
    observations = observations / 255 if as_floats else observations
    before = observations.clone()
    torch.testing.assert_close(
        values_and_gradients(accelerated(plain), observations),
        values_and_gradients(plain, observations),
    )
    assert torch.equal(observations, before)


def test_a_gradient_reaches_pixels_that_ask_for_one():
    plain, observations = calibrated("nature", False)
    floats = (observations / 255).requires_grad_()
    fast, slow = (
        torch.autograd.grad(each(floats).sum(), floats) for each in (accelerated(plain), plain)
    )
    torch.testing.assert_close(fast, slow, atol=1e-8, rtol=1e-4)


@pytest.mark.parametrize("trunk, fast", [("nature", SpaceToDepthConv), ("impala", ByteConv)])
def test_it_keeps_the_parameters_the_state_dict_and_the_hooks(trunk, fast):
    network, calls = build("quick", (4, 36, 36), trunk=trunk), []
    parameters, state = list(network.parameters()), copy.deepcopy(network.state_dict())
    network.conv1.register_forward_hook(lambda *_: calls.append(1))
    assert type(network.conv1) is PixelConv
    accelerate(network)
    network(pixels(2, 4, 36, 36))
    assert type(network.conv1) is type(copy.deepcopy(network).conv1) is fast
    assert all(weight.is_contiguous() for weight in parameters)
    assert list(map(id, network.parameters())) == list(map(id, parameters))
    assert list(network.state_dict()) == list(state)
    torch.testing.assert_close(network.state_dict(), state, atol=0, rtol=0)
    assert calls == [1]


@pytest.mark.parametrize("as_floats", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", ["nature", "data_efficient"])
def test_bfloat16_gives_nearly_the_same_values(kind, standardize, as_floats):
    plain, observations = calibrated(kind, standardize)
    observations = observations / 255 if as_floats else observations
    network = accelerated(plain)
    with torch.autocast("cpu", torch.bfloat16):
        q_values = network(observations)
        assert network.conv1(observations).dtype == torch.bfloat16
    torch.testing.assert_close(q_values, plain(observations), atol=2e-3, rtol=0)


def test_gradients_repeat_bit_for_bit_on_several_threads():
    network, observations, threads = (
        accelerated(build()),
        pixels(32, 4, 84, 84),
        torch.get_num_threads(),
    )
    torch.set_num_threads(2)
    try:
        first, *others = (values_and_gradients(network, observations) for _ in range(3))
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(others, [first] * 2, atol=0, rtol=0)


def test_training_uses_it():
    agent = catch_loop().agent
    assert type(agent.online.conv1) is type(agent.target.conv1) is SpaceToDepthConv
