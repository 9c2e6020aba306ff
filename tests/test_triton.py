"""The Triton kernels against torch: on a CUDA GPU, or without one in Triton's interpreter."""

import copy
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("triton")

from dqn.accel.triton import layers, optimizer
from dqn.accel.triton.backend import TritonBackend
from dqn.algorithm import optimizers
from dqn.algorithm.agent import Agent
from dqn.algorithm.backend import Backend
from dqn.networks.q_network import QNetwork, initialize
from dqn.replay.buffer import Replay, Transitions
from dqn.replay.layout import replay_layout
from dqn.system import devices
from tests.helpers import Catch, tiny

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
DTYPE = torch.bfloat16 if ON_GPU else torch.float16  # the interpreter has no bfloat16


def small_integers(*shape):
    """Exact in 16 bits, so that a result is off only by its own last rounding."""
    return torch.randint(-3, 4, shape).float()


def assert_same_function(ours, plain, *tensors):
    """Outputs and gradients, against float64 on the CPU."""
    results, errors = [], None
    for function, convert in [(plain, torch.Tensor.double), (ours, lambda it: it.to(DEVICE))]:
        leaves = [convert(it).requires_grad_(it.is_floating_point()) for it in tensors]
        outputs = function(*leaves)
        errors = small_integers(*outputs.shape) if errors is None else errors
        outputs.backward(errors.to(outputs))
        results.append([outputs.detach(), *(it.grad for it in leaves if it.requires_grad)])
    for expected, found in zip(*results, strict=True):
        rounding = torch.finfo(found.dtype).eps
        assert expected.any()
        torch.testing.assert_close(found.cpu().double(), expected, rtol=rounding, atol=2e-3)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("images", "channels", "height", "width", "filters", "kernel", "stride"),
    [
        (3, 5, 9, 12, 7, 4, 2),
        (2, 1, 5, 4, 1, 3, 1),
        (4, 32, 20, 20, 64, 4, 2),
        (7, 64, 9, 9, 64, 3, 1),
        (2, 32, 16, 17, 80, 5, 5),
        (70, 3, 3, 4, 4, 3, 1),
    ],
)
def test_a_convolution(images, channels, height, width, filters, kernel, stride):
    torch.manual_seed(0)
    weight = small_integers(filters, channels, kernel, kernel)
    assert_same_function(
        lambda *tensors: layers.convolve(*tensors, stride, DTYPE),
        lambda *tensors: F.conv2d(*tensors, stride),
        small_integers(images, channels, height, width).to(DTYPE),
        weight.contiguous(memory_format=torch.channels_last),
        small_integers(filters),
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("channels", "height", "width", "kernel", "stride"),
    [(3, 23, 18, 5, 5), (4, 84, 84, 8, 4), (1, 21, 30, 8, 4)],
)
def test_a_first_convolution_reads_bytes(channels, height, width, kernel, stride):
    torch.manual_seed(0)
    assert_same_function(
        lambda *tensors: layers.convolve(*tensors, stride, DTYPE),
        lambda pixels, *tensors: F.conv2d(pixels / 255, *tensors, stride),
        torch.randint(256, (2, channels, height, width), dtype=torch.uint8),
        small_integers(32, channels, kernel, kernel),
        small_integers(32),
    )


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("batch", "features", "units"), [((5,), 300, 21), ((2, 35), 17, 3), ((32,), 3136, 128)]
)
def test_a_linear_layer(batch, features, units):
    torch.manual_seed(0)
    assert_same_function(
        lambda *tensors: layers.linear(*tensors, DTYPE),
        F.linear,
        small_integers(*batch, features).to(DTYPE),
        small_integers(units, features),
        small_integers(units),
    )


@pytest.mark.parametrize(
    "overrides",
    [
        "recipe=nature",
        "recipe=cleanrl",
        "recipe=pqn",
        "recipe=cleanrl optimizer.gradient_decay=0 optimizer.max_gradient_norm=0.1",
        "recipe=cleanrl optimizer.name=adamw optimizer.weight_decay=3",
    ],
)
def test_an_optimizer_takes_the_plain_ones_steps(overrides):
    torch.manual_seed(0)
    config = tiny("optimizer.lr=0.01", "optimizer.final_lr=0", *overrides.split()).optimizer
    first = [torch.randn(shape, device=DEVICE) for shape in [(2500,), (1,), (1024,), (3, 5, 2, 2)]]
    first[-1] = first[-1].contiguous(memory_format=torch.channels_last)
    kinds = (optimizer.TritonOptimizer, optimizers.Optimizer)
    ours, plain = (kind(copy.deepcopy(first), config) for kind in kinds)
    for step in range(1, 9):
        gradients = [torch.randn_like(weight) for weight in first]
        gradients[0] = None if step == 2 else gradients[0]  # so the counts of steps differ
        for each in (ours, plain):
            for weight, gradient in zip(each.state, copy.deepcopy(gradients), strict=True):
                weight.grad = gradient
            each.lr = 0.01 / step
            each.step()
    torch.testing.assert_close(list(ours.state), list(plain.state), atol=2e-6, rtol=0)
    torch.testing.assert_close(list(ours.state.values()), list(plain.state.values()))


def one_update(kind, overrides, change=lambda network: None):
    """By name: each weight's change, the loss and Q-value, and the priorities."""
    steps = ("optimizer.final_lr=0", "optimizer.eps=1", "optimizer.lr=1")  # close to plain SGD
    config, spaces = replace(tiny(*overrides.split(), *steps), device=str(DEVICE)), Catch(1).spaces
    torch.manual_seed(0)
    network = QNetwork(config.network, config.preprocess, spaces)
    initialize(network, "he", seed=0)
    first = {name: each.detach().clone() for name, each in network.named_parameters()}
    observations, following = torch.randint(256, (2, 8, 4, 36, 36), dtype=torch.uint8)
    actions, returns = torch.randint(spaces.num_actions, (8,)), torch.randn(8)
    batch = Transitions(observations, actions, returns, torch.full((8,), 0.9), following)
    learner = Agent(network, Replay(replay_layout(config, spaces), 0.99, DEVICE), config, kind)
    change(learner.online)
    devices.seed_device(DEVICE, 0)
    sums, priorities = learner.backend.run(learner.update, batch, torch.full((8,), 1 / 8))
    changes = {name: learner.online.state_dict()[name].cpu() - first[name] for name in first}
    assert changes["conv1.weight"].any()
    return changes | {"sums": sums, "priorities": priorities}


class InFloat16(Backend):
    def predict(self, network, observations):
        with torch.autocast(DEVICE.type, torch.float16):
            return network.predict(observations)


def assert_same_update(monkeypatch, *arguments, plain=Backend):
    monkeypatch.setattr(TritonBackend, "DTYPE", torch.float16)  # for its three more bits
    found, expected = (one_update(kind, *arguments) for kind in (TritonBackend, plain))
    for name in expected:
        assert (found[name] - expected[name]).norm() <= 0.03 * expected[name].norm(), name


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    ["recipe=quick", "recipe=dopamine", "recipe=rainbow", "recipe=der"],
)
def test_the_learner_makes_the_plain_ones_update(monkeypatch, overrides):
    assert_same_update(monkeypatch, overrides)


@pytest.mark.slow
def test_with_layer_norm_it_makes_torchs_update_in_the_same_type(monkeypatch):
    """Here torch's own float16 is up to 9% from its float32."""
    assert_same_update(monkeypatch, "recipe=der network.layer_norm=true", plain=InFloat16)


@pytest.mark.slow
def test_a_first_convolution_that_is_left_to_torch_gets_scaled_pixels(monkeypatch):
    def change(network):
        network.conv1.padding = (1, 1)

    assert_same_update(monkeypatch, "recipe=nature", change)


def test_the_kernels_take_every_layer_but_the_output_and_only_in_the_learner(monkeypatch):
    taken, networks = [], []
    for name in ("convolve", "linear"):
        layer = getattr(layers, name)
        monkeypatch.setattr(layers, name, lambda *it, f=layer: taken.append(it[1].shape) or f(*it))
    monkeypatch.setattr(TritonBackend, "DTYPE", DTYPE)
    one_update(TritonBackend, "recipe=nature", networks.append)
    assert taken == 2 * [(4, 4, 8, 8), (8, 4, 4, 4), (8, 8, 3, 3), (16, 8)]
    pixels = torch.randint(256, (2, 4, 36, 36), dtype=torch.uint8, device=DEVICE)
    torch.testing.assert_close(networks[0](pixels), networks[0](pixels / 255))
    assert len(taken) == 8
