from math import sqrt

import numpy as np
import pytest
import torch

from dqn.algorithm.optimizers import Optimizer
from dqn.config.settings import OptimizerConfig


def descend(config, start, gradients):
    """The weight after each step."""
    weight = torch.nn.Parameter(torch.as_tensor(start).clone())
    optimizer = Optimizer([weight], config)
    path = []
    for gradient in gradients:
        weight.grad = torch.empty_like(weight).copy_(torch.as_tensor(gradient))
        optimizer.step()
        path.append(weight.detach().clone())
    return path


def test_rmsprop_by_hand():
    path = descend(OptimizerConfig("rmsprop", 0.1, 0.01, 0.95, 0.95), 1.0, [2.0, -1.0])
    first = 1 - 0.1 * 2 / sqrt(0.2 - 0.1**2 + 0.01)  # m = 0.1, v = 0.2
    second = first + 0.1 * 1 / sqrt(0.24 - 0.045**2 + 0.01)  # m = 0.045, v = 0.24
    assert [weight.item() for weight in path] == pytest.approx([first, second])


def test_rmsprop_has_epsilon_inside_the_root():
    # Outside it, a tiny gradient would be divided by 0.01 and not by 0.1.
    [weight] = descend(OptimizerConfig("rmsprop", 1, 0.01, 0.95, 0.95), 0.0, [1e-4])
    assert weight.item() == pytest.approx(-1e-3, rel=1e-5)


def test_rmsprop_on_a_mean_of_32_with_scaled_epsilon_is_the_original_on_a_sum():
    gradients = np.random.default_rng(0).normal(size=(50, 3)) * 0.1
    on_sum = descend(OptimizerConfig("rmsprop", 1e-2, 0.01, 0.95, 0.95), [0.0] * 3, gradients)
    scaled = OptimizerConfig("rmsprop", 1e-2, 0.01 / 32**2, 0.95, 0.95)
    torch.testing.assert_close(descend(scaled, [0.0] * 3, gradients / 32), on_sum)


def test_rmsprop_stays_finite_under_large_steady_gradients():
    gradients = [torch.linspace(10, 1000, 200)] * 600
    config = OptimizerConfig("rmsprop", 1e-4, 1e-5, 0.95, 0.95)
    assert descend(config, torch.zeros(200), gradients)[-1].isfinite().all()


def test_adam_by_hand():
    path = descend(OptimizerConfig("adam", 0.1, 0.5, 0.9, 0.999), [1.0], [2.0, -1.0])
    first = 1 - 0.1 * 2 / (2 + 0.5)
    second = first - 0.1 * (0.08 / 0.19) / (sqrt(0.004996 / 0.001999) + 0.5)
    assert [weight.item() for weight in path] == pytest.approx([first, second])


@pytest.mark.parametrize("name", ["rmsprop", "adam"])
def test_a_channels_last_weight_follows_the_formula(name):
    gradients = np.random.default_rng(0).normal(size=(30, 2, 3, 4, 4))
    expected, m, v = np.zeros((3, 2, 3, 4, 4))
    for step, g in enumerate(gradients, start=1):
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g**2
        if name == "rmsprop":
            expected -= 0.01 * g / np.sqrt(v - m**2 + 0.3)
        else:
            expected -= 0.01 * m / (1 - 0.8**step) / (np.sqrt(v / (1 - 0.9**step)) + 0.3)
    start = torch.zeros(2, 3, 4, 4).to(memory_format=torch.channels_last)
    path = descend(OptimizerConfig(name, 0.01, 0.3, 0.8, 0.9), start, gradients)
    np.testing.assert_allclose(path[-1], expected, atol=1e-6)


@pytest.mark.parametrize("decays", [(0.9, 0.999), (0.8, 0.9), (0.0, 0.5)])
def test_radam_takes_the_steps_of_torchs_own_before_and_after_it_adapts(decays):
    gradients = torch.randn(40, 5, 7, generator=torch.Generator().manual_seed(0))
    weight = torch.nn.Parameter(torch.zeros(5, 7))
    theirs = torch.optim.RAdam([weight], 0.01, decays, 0.03)
    path = descend(OptimizerConfig("radam", 0.01, 0.03, *decays), weight.detach(), gradients)
    for ours, gradient in zip(path, gradients, strict=True):
        weight.grad = gradient
        theirs.step()
        torch.testing.assert_close(ours, weight.detach(), atol=1e-7, rtol=1e-5)


def test_an_unknown_optimizer_is_never_taken_for_adam():
    with pytest.raises(KeyError, match="sgd"):
        descend(OptimizerConfig("sgd", 0.1, 0.5, 0.9, 0.999), [1.0], [2.0])


def test_adam_takes_the_very_steps_of_torchs_own():
    gradients = torch.randn(20, 5, 7, generator=torch.Generator().manual_seed(0))
    weight = torch.nn.Parameter(torch.ones(5, 7))
    theirs = torch.optim.Adam([weight], 0.01, (0.8, 0.9), 0.3, fused=True)
    for ours, gradient in zip(
        descend(OptimizerConfig("adam", 0.01, 0.3, 0.8, 0.9), weight.detach(), gradients),
        gradients,
        strict=True,
    ):
        weight.grad = gradient
        theirs.step()
        assert torch.equal(ours, weight)
