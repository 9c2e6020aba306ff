import copy
import itertools

import pytest
import torch
import torch.nn.functional as F

from dqn.algorithm.optimizers import Optimizer
from tests.helpers import catch_loop, weights
from tests.support.agents import random_transitions


def even(count):
    return torch.full((count,), 1 / 8)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("double", "dueling", "loss"),
    list(itertools.product([False, True], [False, True], ["huber", "mse"])),
)
def test_a_vector_step_of_updates_equals_a_loop_over_single_transitions(double, dueling, loss):
    loop = catch_loop(f"agent.double={double}", f"network.dueling={dueling}", f"agent.loss={loss}")
    agent, batch = loop.agent, random_transitions(24)
    for weight in agent.target.parameters():
        weight.mul_(-2)  # so that the two networks prefer different actions
    online, chooser = copy.deepcopy(agent.online), copy.deepcopy(agent.online)
    optimizer = Optimizer(list(online.parameters()), loop.config.optimizer)
    target_before, online_before = weights(agent.target), weights(online)

    sums = torch.zeros(2)
    for first in range(0, 24, 8):
        optimizer.zero_grad()
        for i in range(first, first + 8):
            with torch.no_grad():
                next_q = agent.target(batch.next_observations[i, None])[0]
                choice = (
                    chooser(batch.next_observations[i, None]).argmax()
                    if double
                    else next_q.argmax()
                )
                target = batch.returns[i] + batch.discounts[i] * next_q[choice]
            q = online(batch.observations[i, None])[0, batch.actions[i]]
            error = F.smooth_l1_loss(q, target) if loss == "huber" else (q - target) ** 2
            (error / 8).backward()
            sums += torch.tensor([error.item(), q.item()]) / 8
        optimizer.step()

    torch.testing.assert_close(agent.update(batch, even(24))[0], sums)
    change, expected_change = weights(agent.online) - online_before, weights(online) - online_before
    assert expected_change.abs().max() > 1e-4
    torch.testing.assert_close(change, expected_change, atol=1e-7, rtol=1e-4)
    assert torch.equal(weights(agent.target), target_before)


def test_sync_copies_in_place():
    agent = catch_loop().agent
    addresses = [weight.data_ptr() for weight in agent.target.parameters()]
    agent.update(random_transitions(8), even(8))
    assert not torch.equal(weights(agent.target), weights(agent.online))
    agent.sync_target()
    assert torch.equal(weights(agent.target), weights(agent.online))
    assert addresses == [weight.data_ptr() for weight in agent.target.parameters()]


def test_bfloat16_learns_in_the_same_direction_and_keeps_float32_weights():
    changes = []
    for precision in ("float32", "bfloat16"):
        agent = catch_loop(f"precision={precision}").agent
        before = weights(agent.online)
        agent.update(random_transitions(16), even(16))
        assert {weight.dtype for weight in agent.online.parameters()} == {torch.float32}
        changes.append(weights(agent.online) - before)
    assert not torch.equal(*changes)
    assert F.cosine_similarity(*changes, dim=0) > 0.95


@pytest.mark.parametrize("recipe", ["nature", "cleanrl"])
def test_the_moments_of_a_dead_unit_decay_to_zero_and_not_to_slow_subnormals(recipe):
    optimizer = catch_loop(f"recipe={recipe}").agent.optimizer
    moments = [each for state in optimizer.state.values() for each in state.values() if each.ndim]
    for moment in moments:
        moment.fill_(torch.finfo().smallest_normal)
    before = [weight.detach().clone() for weight in optimizer.state]
    for weight in optimizer.state:
        weight.grad = torch.zeros_like(weight)
    for _ in range(2):
        optimizer.step()
    # Zero; or, where a sum has no fused multiply, still the smallest normal number.
    assert all(set(each.view(torch.int32).unique().tolist()) <= {0, 2**23} for each in moments)
    assert all(map(torch.equal, before, optimizer.state))
