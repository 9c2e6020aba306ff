"""Each head with each target rule, against loops over single numbers."""

import math

import numpy as np
import pytest
import torch

from dqn.algorithm.extensions.objectives import make_objective
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import StepResult
from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions
from dqn.training import build
from tests.helpers import catch_loop, run_to_end, settings, tiny, weights
from tests.support.agents import random_transitions

B, ACTIONS, N = 5, 3, 4
ATOMS = [-3.0, -1.0, 1.0, 3.0]


def fake_network(head, seed):
    """Gives a table of predictions; a stack is a row's number."""
    generator = torch.Generator().manual_seed(seed)
    outputs = torch.randn(2 * B, ACTIONS, N, generator=generator)
    fractions = torch.rand(2 * B, N, generator=generator)

    def predict(rows):
        if head == "scalar":
            return Prediction(outputs[rows, :, 0], outputs[rows, :, 0])
        if head == "c51":
            atoms = torch.tensor(ATOMS)
            return Prediction(outputs[rows].softmax(2) @ atoms, outputs[rows], atoms)
        return Prediction(outputs[rows].mean(2), outputs[rows], fractions[rows])

    return predict


def huber(error):
    return error**2 / 2 if abs(error) < 1 else abs(error) - 0.5


def log_softmax(values):
    return np.array(values) - math.log(sum(math.exp(value) for value in values))


def slow_loss(head, rule, online, target, row, action, reward, discount):
    def look(network, row):
        prediction = network(torch.tensor([row]))
        return prediction.q_values[0].numpy(), prediction.outputs[0].numpy(), prediction.support

    next_q, next_outputs, _ = look(target, B + row)
    if rule.startswith("munchausen"):
        q_values, _, _ = look(online if rule == "munchausen_online" else target, row)
        reward += 0.9 * max(0.5 * log_softmax(q_values / 0.5)[action], -1)
        logs = log_softmax(next_q / 0.5)
        after = sum(math.exp(logs[a]) * (next_outputs[a] - 0.5 * logs[a]) for a in range(ACTIONS))
    else:
        after = next_outputs[(look(online, B + row)[0] if rule == "double" else next_q).argmax()]

    _, outputs, fractions = look(online, row)
    if head == "scalar":
        return huber(reward + discount * after - outputs[action])
    total = 0
    for i in range(N):
        for j in range(N):
            if head == "c51":
                value = np.clip(reward + discount * ATOMS[j], -3, 3)
                mass = math.exp(log_softmax(after)[j]) * max(0, 1 - abs(value - ATOMS[i]) / 2)
                total -= mass * log_softmax(outputs[action])[i]
            else:
                error = reward + discount * after[j] - outputs[action][i]
                total += abs(fractions[0, i].item() - (error < 0)) * huber(error) / N
    return total


@pytest.mark.slow_after(4)
@pytest.mark.parametrize(
    ("head", "rule"),
    [
        (head, rule)
        for head in ("scalar", "c51", "iqn")
        for rule in ("greedy", "double", "munchausen", "munchausen_online")
        if head != "c51" or "munchausen" not in rule
    ],
)
def test_losses_equal_a_loop_over_single_numbers(head, rule):
    options = {
        "greedy": [],
        "double": ["agent.double=true"],
        "munchausen": ["agent.munchausen=true", "agent.munchausen_temperature=0.5"],
    }
    options["munchausen_online"] = [*options["munchausen"], "agent.munchausen_online=true"]
    config = tiny(f"network.head={head}", *options[rule])
    online, target = fake_network(head, 0), fake_network(head, 1)
    steps = [(0, 1.0, 0.9), (2, -1.0, 0.0), (1, 0.0, 0.81), (1, 2.5, 1.0), (0, 0.3, 0.9)]
    rows, columns = torch.arange(B), map(torch.tensor, zip(*steps, strict=True))
    batch = Transitions(rows, *columns, rows + B)

    objective = make_objective(config)
    targets = objective.targets(batch, online, target)
    losses = objective.losses(online(rows), batch.actions, targets)
    expected = [slow_loss(head, rule, online, target, row, *steps[row]) for row in range(B)]
    assert losses.tolist() == pytest.approx(expected, abs=1e-5)


def test_a_transition_counts_by_its_weight_and_gets_its_td_error_as_priority():
    batch, agents = random_transitions(8), [catch_loop().agent for _ in range(2)]
    with torch.no_grad():
        next_values = agents[0].target(batch.next_observations).amax(dim=1)
        q_taken = agents[0].online(batch.observations)[range(8), batch.actions]
    _, priorities = agents[0].update(batch, torch.eye(8)[3])
    agents[1].update(batch.rows([3] * 8), torch.full((8,), 1 / 8))
    torch.testing.assert_close(*(weights(agent.online) for agent in agents), atol=1e-6, rtol=0)
    expected = (batch.returns + batch.discounts * next_values - q_taken).abs()
    torch.testing.assert_close(priorities, expected)


def test_gradients_are_clipped_together_before_the_step():
    agent = catch_loop("optimizer.max_gradient_norm=0.01").agent
    agent.update(random_transitions(8), torch.ones(8))
    means = torch.cat([state["mean"].flatten() for state in agent.optimizer.state.values()])
    assert means.norm().item() == pytest.approx(0.05 * 0.01, rel=1e-3)


class Lottery:
    """One step pays 8 a quarter of the time, and otherwise -4."""

    spaces, description, num_envs = Spaces(1, (1,), "float32"), "a test's own game", 16

    def reset(self, seeds):
        self.rng = np.random.default_rng(0)
        return np.ones((16, 1), np.float32)

    def send(self, actions):
        self.rewards = np.where(self.rng.random(16) < 0.25, 8, -4).astype(np.float32)

    def recv(self):
        over = np.ones(16, bool)
        return StepResult(np.ones((16, 1), np.float32), self.rewards, over, over, {}, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "head",
    [
        "c51 network.value_range=[-10,10]",
        "qrdqn network.quantiles=10",
        "iqn network.iqn_samples=10",
    ],
)
def test_a_distributional_head_recovers_a_two_valued_return(head):
    options = f"game=CartPole-v1 recipe=vector steps=6000 optimizer.lr=3e-3 network.head={head}"
    loop = build.build_loop(settings(*options.split(), "network.hidden_units=32"), Lottery())
    run_to_end(loop)
    q_values, outputs, support, _ = loop.agent.online.eval().predict(torch.ones(1, 1, 1))
    if head.startswith("c51"):
        probabilities = outputs.flatten().softmax(0)
        assert support[[15, 45]].tolist() == pytest.approx([-4, 8])
        assert probabilities[[15, 45]].tolist() == pytest.approx([0.75, 0.25], abs=0.04)
    else:  # the level 0.75 is on the jump, and Huber's corner draws its neighbours in
        quantiles = outputs.flatten().tolist()
        assert quantiles[:6] + quantiles[8:] == pytest.approx([-4] * 6 + [8] * 2, abs=0.9)
    assert q_values.item() == pytest.approx(-1, abs=0.9)
