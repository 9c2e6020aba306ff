"""How the recipes with noisy layers explore before they have learned anything."""

import math

import numpy as np
import pytest
import torch

from dqn.algorithm.exploration import epsilon_at
from tests.helpers import catch_loop, run_to_end, settings


@pytest.mark.parametrize("recipe", ["recipe=rainbow", "recipe=rainbow network.head=iqn"])
def test_environments_that_see_the_same_do_not_act_alike(recipe):
    agent = catch_loop(*recipe.split(), "network.noise_scale=0.5").agent
    torch.manual_seed(0)
    actions = agent.greedy_actions(torch.zeros(200, 4, 36, 36, dtype=torch.uint8))
    assert np.bincount(actions, minlength=3).min() > 20


@pytest.mark.parametrize("learner", ["torch", "compiled"])
def test_rainbow_learns_with_no_mean_bias_in_its_output_layers(learner):
    loop = catch_loop("recipe=rainbow", f"learner={learner}", "steps=200")
    before = {name: each.clone() for name, each in loop.agent.policy_weights().items()}
    run_to_end(loop)
    after = loop.agent.policy_weights()
    for layer in ("head.value.output", "head.advantage.output"):
        assert not after[f"{layer}.bias"].any()
        assert not torch.equal(after[f"{layer}.bias_sigma"], before[f"{layer}.bias_sigma"])


@pytest.mark.parametrize(
    ("recipe", "steps", "epsilon"),
    [
        ("der", 1_596, 1),
        ("der", 1_600, 0),
        ("rainbow", 0, 0),
        ("btr", 100_000, 0.01 + 0.99 * math.exp(-0.05)),  # within its warm-up
    ],
)
def test_epsilon_around_the_warm_up(recipe, steps, epsilon):
    config = settings("game=Pong", f"recipe={recipe}")
    found = epsilon_at(steps, config.exploration, config.replay.warmup_steps)
    assert found == pytest.approx(epsilon)
