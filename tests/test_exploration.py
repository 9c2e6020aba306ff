"""How the recipes with noisy layers explore before they have learned anything."""

import math

import numpy as np
import pytest
import torch

from dqn.algorithm.exploration import epsilon_at
from dqn.training.loop_state import agent_state
from tests.helpers import catch_loop, run_to_end, settings


@pytest.mark.parametrize("recipe", ["recipe=rainbow", "recipe=rainbow network.head=iqn"])
def test_environments_that_see_the_same_do_not_act_alike(recipe):
    agent = catch_loop(*recipe.split(), "network.noise_scale=0.5").agent
    torch.manual_seed(0)
    actions = agent.q_values(torch.zeros(200, dtype=torch.int64)).argmax(dim=1)
    assert np.bincount(actions, minlength=3).min() > 20


@pytest.mark.parametrize("learner", ["torch", "compiled"])
def test_rainbow_learns_with_no_mean_bias_in_its_output_layers(learner):
    loop = catch_loop("recipe=rainbow", f"learner={learner}", "steps=200")
    before = {name: each.clone() for name, each in agent_state(loop.agent)["online"].items()}
    run_to_end(loop)
    after = agent_state(loop.agent)["online"]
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
