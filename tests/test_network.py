from dataclasses import replace
from math import sqrt

import pytest
import torch
import torch.nn.functional as F

from dqn.accel.space_to_depth import accelerate
from dqn.networks.heads import DuelingHead
from dqn.networks.layers import NoisyLinear, SpectralConv, separate_noise
from dqn.networks.q_network import initialize
from tests.helpers import settings, weights
from tests.support.networks import PIXEL_NETWORKS, build, calibrated, pixels

SAME_PADDINGS = [(2, 2, 2, 2), (1, 2, 1, 2), (1, 1, 1, 1)]


def textbook(network, x, paddings=((0, 0, 0, 0),) * 3):
    convolutions = (network.conv1, network.conv2, network.conv3)
    for conv, stride, padding in zip(convolutions, (4, 2, 1), paddings, strict=True):
        x = F.relu(F.conv2d(F.pad(x, padding), conv.weight, conv.bias, stride))
    return network.head.output(F.relu(network.head.hidden(x.flatten(1))))


def test_nature_shapes():
    shapes = [tuple(w.shape) for name, w in build().named_parameters() if name.endswith("weight")]
    assert shapes == [(32, 4, 8, 8), (64, 32, 4, 4), (64, 64, 3, 3), (512, 3136), (6, 512)]


@pytest.mark.parametrize("shape", [(4, 84, 84), (1, 36, 36), (3, 70, 53)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_values_and_gradients_equal_the_textbook_network(shape, layout):
    network, observations = build(shape=shape).to(memory_format=layout), pixels(3, *shape)
    ours, expected = network(observations), textbook(network, observations / 255)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sum(), list(network.parameters())),
        torch.autograd.grad(expected.sum(), list(network.parameters())),
    )


def test_same_padding_is_tensorflows():
    network, observations = build("dopamine"), pixels(2, 4, 84, 84)
    assert network.head.hidden.in_features == 7744
    torch.testing.assert_close(
        network(observations), textbook(network, observations / 255, SAME_PADDINGS)
    )


@pytest.mark.parametrize("padding", ["valid", "same"])
def test_standardizing_subtracts_the_median_frame_and_scales_the_rest(padding):
    network, observations = build("quick", padding=padding), pixels(2, 4, 84, 84)
    background = pixels(84, 84) // 2
    network.calibrate(torch.stack([background, background + 20, background, background]))
    # One frame in four is off by 20, so the deviation is 10; less, with a border of zeros.
    deviation = 10 if padding == "valid" else 10 * 84 / 88
    standardized = (observations.float() - background) * 0.3 / deviation
    paddings = SAME_PADDINGS if padding == "same" else [(0, 0, 0, 0)] * 3
    network.head = network.head.advantage
    torch.testing.assert_close(network(observations), textbook(network, standardized, paddings))


@pytest.mark.parametrize("recipe", ["nature", "quick"])
def test_colours_become_channels_whether_they_come_first_or_last(recipe):
    last, first = (
        build(recipe, shape, dueling=False) for shape in [(2, 40, 44, 3), (2, 3, 40, 44)]
    )
    observations, sample = pixels(5, 2, 40, 44, 3), pixels(7, 40, 44, 3)
    inputs = observations / 255
    if recipe == "quick":
        last.calibrate(sample)
        first.calibrate(sample.movedim(3, 1))
        inputs = (observations.float() - sample.median(dim=0).values) * last.conv1.scale
    expected = textbook(last, torch.cat([inputs[:, t].movedim(3, 1) for t in range(2)], dim=1))
    torch.testing.assert_close(last(observations), expected)
    torch.testing.assert_close(first(observations.movedim(4, 2)), expected)


@pytest.mark.parametrize("flatten", [False, True])
def test_bytes_are_divided_by_255_once_and_floats_never(flatten):
    observations = pixels(2, 4, 36, 36)
    for_bytes, for_floats = (
        build(shape=(4, 36, 36), flatten=flatten, dtype=dtype) for dtype in ("uint8", "float32")
    )
    torch.testing.assert_close(for_bytes(observations), for_floats(observations / 255))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", PIXEL_NETWORKS)
def test_floats_in_0_to_1_give_the_q_values_of_their_bytes_and_get_a_gradient(kind, standardize):
    network, observations = calibrated(kind, standardize)
    floats = (observations / 255).requires_grad_()
    torch.testing.assert_close(network(floats), network(observations))
    torch.testing.assert_close(network(observations.double() / 255), network(observations))
    assert torch.autograd.grad(network(floats).sum(), floats)[0].any()


def test_float_observations_are_not_scaled():
    network, states = build(shape=(1, 4), flatten=True, dtype="float32"), torch.randn(3, 1, 4) * 300
    expected = F.linear(states.flatten(1), network.dense.weight, network.dense.bias)
    assert torch.equal(network.dense(states), expected)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("screens", ["still", "busy", "floats"])
def test_hooks_on_the_convolutions_always_fire(screens, training, fast):
    network, observations = build(shape=(4, 36, 36)).train(training), pixels(8, 4, 36, 36)
    observations = {"still": observations * 0, "busy": observations, "floats": observations / 255}[
        screens
    ]
    if fast:
        accelerate(network)
    outputs, backward = [], []
    for conv in (network.conv1, network.conv2, network.conv3):
        conv.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
    network.conv3.register_full_backward_hook(lambda layer, *_: backward.append(layer))
    network(observations).sum().backward()
    assert [each.shape[1:] for each in outputs] == [(32, 8, 8), (64, 3, 3), (64, 1, 1)]
    assert all((each < 0).any() for each in outputs), "a ReLU overwrote what a hook kept"
    assert backward == [network.conv3]


def test_flattened_frames_are_standardized_too():
    network, sample = build("quick", (2, 5, 6), flatten=True), pixels(9, 5, 6)
    network.calibrate(sample)
    background = sample.median(dim=0).values.expand(1, 2, 5, 6)
    torch.testing.assert_close(network.dense(background)[0], network.dense.bias)


def test_a_still_screen_does_not_give_an_infinite_scale():
    network = build("quick")
    network.calibrate(torch.full((5, 84, 84), 7, dtype=torch.uint8))
    assert network.conv1.scale.item() == pytest.approx(0.15)


def test_dueling_subtracts_the_mean_advantage():
    head = DuelingHead(settings("game=Pong").network, 2, 3).requires_grad_(False)
    for weight in head.parameters():
        weight.zero_()
    head.value.output.bias.fill_(10)
    head.advantage.output.bias.copy_(torch.tensor([1.0, 2.0, 6.0]))
    assert head(torch.ones(2, 2)).tolist() == [[8, 9, 13]] * 2


def test_fan_in_initialisation():
    network = build()
    layers = [network.conv1, network.conv2, network.conv3, network.head.hidden]
    for layer, fan_in in zip(layers, [256, 512, 576, 3136], strict=True):
        assert 0.99 < layer.weight.abs().max() * sqrt(fan_in) <= 1 + 1e-6
        assert 0.8 < layer.bias.abs().max() * sqrt(fan_in) <= 1 + 1e-6


def test_xavier_initialisation():
    conv = build("dopamine").conv1
    assert conv.weight.abs().max().item() == pytest.approx(sqrt(6 / (256 + 32 * 64)), rel=0.01)
    assert not conv.bias.any()


def test_weights_depend_on_the_seed_alone():
    assert torch.equal(weights(build(dueling=True)), weights(build(dueling=True)))
    assert not torch.equal(weights(build()), weights(build(seed=1)))


def test_bfloat16_is_used_inside_but_not_for_the_output():
    network, observations = build(dueling=True), pixels(2, 4, 84, 84)
    dtypes = []
    for layer in (network.conv1, network.conv3, network.head.value.hidden):
        layer.register_forward_hook(lambda _layer, _inputs, output: dtypes.append(output.dtype))
    with torch.autocast("cpu", torch.bfloat16):
        q_values = network(observations)
    assert dtypes == [torch.bfloat16] * 3
    assert not torch.equal(q_values, q_values.bfloat16().float())
    torch.testing.assert_close(q_values, network(observations), atol=2e-3, rtol=0)


def test_dueling_works_on_each_atom_apart():
    config = replace(settings("game=Pong").network, head="c51", atoms=2)
    head = DuelingHead(config, 2, 3).requires_grad_(False)
    for weight in head.parameters():
        weight.zero_()
    head.value.output.bias.copy_(torch.tensor([10.0, 20.0]))
    head.advantage.output.bias.copy_(torch.tensor([1.0, 0.0, 2.0, 0.0, 6.0, 3.0]))
    assert head(torch.ones(1, 2)).tolist() == [[8, 19, 9, 19, 13, 22]]


@pytest.mark.slow
def test_the_published_trunks_have_their_published_sizes():
    assert build("der").head.value.hidden.in_features == 576
    assert build("btr").head.dense.value.hidden.in_features == 2304
    features = torch.rand(2, 3, 11, 11)
    assert torch.equal(build("btr").pool(features), F.adaptive_max_pool2d(features, 6))


@pytest.mark.parametrize("standardize", [False, True])
def test_the_data_efficient_trunk_equals_the_textbooks(standardize):
    network = build(trunk="data_efficient", standardize_pixels=standardize)
    observations, sample = pixels(2, 4, 84, 84), pixels(7, 84, 84)
    x = observations / 255
    if standardize:
        network.calibrate(sample)
        x = (observations.float() - sample.median(dim=0).values) * network.conv1.scale
    for conv in (network.conv1, network.conv2):
        x = F.relu(F.conv2d(x, conv.weight, conv.bias, stride=5))
    torch.testing.assert_close(network(observations), network.head(x.flatten(1)))


def test_noisy_layers_equal_a_matrix_of_noisy_weights_and_are_quiet_in_evaluation():
    layer, inputs = NoisyLinear(4, 3, scale=0.5), torch.rand(5, 4)
    assert layer.weight_sigma.unique().tolist() == layer.bias_sigma.unique().tolist() == [0.25]
    layer.weight_sigma.data.uniform_()
    torch.manual_seed(0)
    noise = [x.sign() * x.abs().sqrt() for x in torch.randn(7).split([4, 3])]
    weight = layer.weight + layer.weight_sigma * noise[1].outer(noise[0])
    torch.manual_seed(0)
    expected = F.linear(inputs, weight, layer.bias + layer.bias_sigma * noise[1])
    torch.testing.assert_close(layer(inputs), expected)
    assert torch.equal(layer.eval()(inputs), F.linear(inputs, layer.weight, layer.bias))


def test_separate_noise_gives_each_observation_its_own_matrix_for_all_its_rows():
    layer, inputs = NoisyLinear(4, 3, scale=0.5), torch.rand(2, 5, 4)  # as IQN's 5 quantiles of 2
    torch.manual_seed(0)
    expected = []
    for rows, normal in zip(inputs, torch.randn(2, 7), strict=True):
        of_inputs, of_outputs = (normal.sign() * normal.abs().sqrt()).split([4, 3])
        weight = layer.weight + layer.weight_sigma * of_outputs.outer(of_inputs)
        expected.append(F.linear(rows, weight, layer.bias + layer.bias_sigma * of_outputs))
    torch.manual_seed(0)
    with separate_noise(layer, 2):
        torch.testing.assert_close(layer(inputs.flatten(0, 1)), torch.cat(expected))
    assert len(layer(torch.ones(2, 4)).unique(dim=0)) == 1


def test_he_weights_are_normal_with_a_variance_of_two_over_the_fan_in():
    network = build()
    initialize(network, "he", seed=0)
    for layer, fan_in in [(network.conv1, 256), (network.conv3, 576), (network.head.hidden, 3136)]:
        assert layer.weight.var().item() == pytest.approx(2 / fan_in, rel=0.05)
        assert layer.weight.abs().max() > 3 * layer.weight.std()  # which no uniform draw reaches
        assert not layer.bias.any()


def test_spectral_norm_finds_the_largest_singular_value_in_updates_only():
    torch.manual_seed(0)
    layer, inputs = SpectralConv(2, 3, 3, padding=1), torch.rand(1, 2, 5, 5)
    with torch.no_grad():
        assert torch.equal(layer(inputs), layer(inputs))
    for _ in range(300):
        outputs = layer(inputs)
    weight = layer.weight / torch.linalg.matrix_norm(layer.weight.flatten(1), 2)
    expected = F.conv2d(inputs, weight, layer.bias, padding=1)
    torch.testing.assert_close(outputs, expected)
    gradients = [torch.autograd.grad(each.sum(), layer.weight) for each in (outputs, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


def test_layer_norm_makes_the_network_blind_to_the_scale_of_its_layers():
    network, observations = build(layer_norm=True), pixels(2, 4, 84, 84)
    before = network(observations)
    for layer in (network.conv1, network.conv2, network.conv3, network.head.hidden):
        for weight in layer.parameters():
            weight.data *= 7
    torch.testing.assert_close(network(observations), before, atol=1e-3, rtol=0)
