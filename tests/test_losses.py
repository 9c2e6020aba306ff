import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from dqn.algorithm.extensions import losses
from dqn.algorithm.extensions.losses import mse_loss, td_targets
from dqn.algorithm.objective import Objective, gather_actions
from dqn.networks.heads import Prediction
from dqn.replay.buffer import Transitions

RETURNS = tensor([1.0, -1.0, 0.5])
DISCOUNTS = tensor([0.9, 0.0, 0.81])
TARGET_Q = tensor([[1.0, 3.0], [7.0, 8.0], [-2.0, -4.0]])


def huber_loss(q_values, targets):
    only_action = q_values[:, None]
    prediction = Prediction(only_action, only_action)
    return Objective().losses(prediction, torch.zeros(len(targets), dtype=torch.int64), targets)


def test_the_td_target_takes_the_target_networks_largest_q_value():
    batch = Transitions(None, None, RETURNS, DISCOUNTS, next_observations=TARGET_Q)
    targets = Objective().targets(batch, online=None, target=lambda q: Prediction(q, q))
    assert targets.tolist() == pytest.approx([1 + 0.9 * 3, -1, 0.5 + 0.81 * -2])


def test_targets_take_nothing_after_a_terminal_step():
    targets = td_targets(RETURNS, DISCOUNTS, tensor([3.0, 8.0, -2.0]))
    assert targets.tolist() == pytest.approx([1 + 0.9 * 3, -1, 0.5 + 0.81 * -2])
    each_quantile = tensor([[1.9, 3.7], [-1, -1], [-1.12, -2.74]])
    torch.testing.assert_close(td_targets(RETURNS, DISCOUNTS, TARGET_Q), each_quantile)


def test_gather_actions():
    assert gather_actions(TARGET_Q, tensor([1, 0, 1])).tolist() == [3, 7, -4]


@pytest.mark.parametrize(
    ("loss", "value", "gradient"),
    [
        (huber_loss, (0.125 + 2.5 + 0 + 1.5) / 4, [0.5 / 4, 1 / 4, 0, -1 / 4]),
        (mse_loss, (0.25 + 9 + 0 + 4) / 4, [1 / 4, 6 / 4, 0, -4 / 4]),
    ],
)
def test_loss_and_gradient_for_errors_of_a_half_three_zero_and_minus_two(loss, value, gradient):
    predictions = tensor([1.5, 4.0, 1.0, -1.0], requires_grad=True)
    result = loss(predictions, torch.ones(4)).mean()
    result.backward()
    assert result.item() == pytest.approx(value)
    assert predictions.grad.tolist() == pytest.approx(gradient)


def test_a_column_is_refused_instead_of_broadcast():
    for loss in (huber_loss, mse_loss):
        with pytest.raises(ValueError, match="of one shape"):
            loss(RETURNS, RETURNS[:, None])
    with pytest.raises(ValueError, match="of one shape"):
        td_targets(RETURNS[:, None], DISCOUNTS, TARGET_Q)
    with pytest.raises(ValueError, match="of one shape"):
        losses.categorical_loss(TARGET_Q, TARGET_Q[:, :1])
    with pytest.raises(ValueError, match="of one shape"):
        losses.quantile_loss(TARGET_Q, tensor([0.25, 0.75]), TARGET_Q[:1])
    with pytest.raises(ValueError, match="of one shape"):
        losses.quantile_loss(TARGET_Q, DISCOUNTS[:, None], TARGET_Q)
    with pytest.raises(ValueError, match="of one shape"):
        losses.project(TARGET_Q[:1], TARGET_Q, tensor([0.0, 1.0]))


ATOMS = tensor([-2.0, 0.0, 2.0])


def test_the_projection_by_hand_between_atoms_on_them_and_outside():
    values = tensor([[-1.5, 0.5, 1.0], [-2.0, 0.0, 0.0], [-9.0, 2.0, 7.0]])
    projected = losses.project(values, tensor([[0.2, 0.4, 0.4]]).expand(3, 3), ATOMS)
    expected = tensor([[0.15, 0.05 + 0.3 + 0.2, 0.1 + 0.2], [0.2, 0.8, 0], [0.2, 0, 0.8]])
    torch.testing.assert_close(projected, expected)


@given(st.integers(-60, 60), st.sampled_from([0, 0.5, 0.99, 1]), st.integers(0, 99))
def test_the_projection_equals_a_loop_and_keeps_its_mass(fifths, discount, seed):
    atoms, reward = torch.linspace(-10, 10, 51), fifths / 5  # every other reward is on an atom
    probabilities = torch.rand(51, generator=torch.Generator().manual_seed(seed)).softmax(0)
    expected = [0.0] * 52
    for index, probability in enumerate(probabilities.tolist()):
        place = (min(max(reward + discount * (index * 0.4 - 10), -10), 10) + 10) / 0.4
        expected[int(place)] += probability * (1 - place % 1)
        expected[int(place) + 1] += probability * (place % 1)
    [projected] = losses.project((reward + discount * atoms)[None], probabilities[None], atoms)
    assert projected.tolist() == pytest.approx(expected[:51], abs=1e-5)
    assert projected.sum().item() == pytest.approx(1, abs=1e-5)


def test_the_categorical_loss_by_hand():
    loss = losses.categorical_loss(tensor([[1.0, 1.0, 2.0]]).log(), tensor([[0.5, 0, 0.5]]))
    assert loss.item() == pytest.approx(0.5 * math.log(4) + 0.5 * math.log(2))


def test_the_quantile_loss_by_hand():
    loss = losses.quantile_loss(tensor([[0.0, 2.0]]), tensor([0.25, 0.75]), tensor([[0.5, 3, -2]]))
    first = 0.25 * 0.125 + 0.25 * 2.5 + 0.75 * 1.5
    second = 0.25 * 1.0 + 0.75 * 0.5 + 0.25 * 3.5
    assert loss.item() == pytest.approx((first + second) / 3)


def test_munchausens_terms_by_hand():
    q_values = 0.5 * tensor([[1.0, 3.0], [1.0, 99.0]]).log()  # chances of 1/4, 3/4; 1/100, 99/100
    bonus = losses.munchausen_bonus(q_values, tensor([1, 0]), temperature=0.5, floor=-1)
    assert bonus.tolist() == pytest.approx([0.5 * math.log(0.75), -1])
    soft = losses.soft_values(q_values, q_values, temperature=0.5)
    assert soft.tolist() == pytest.approx([0.5 * math.log(4), 0.5 * math.log(100)])
    # At the paper's temperature, exp(Q / temperature) is far past float32.
    huge = tensor([[0.0, 500.0]])
    assert losses.soft_values(huge, huge, 0.03).item() == 500
