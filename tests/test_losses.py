import pytest
import torch
from torch import tensor

from dqn.losses import huber_loss, mse_loss, of_actions, td_targets

RETURNS = tensor([1.0, -1.0, 0.5])
DISCOUNTS = tensor([0.9, 0.0, 0.81])
TARGET_Q = tensor([[1.0, 3.0], [7.0, 8.0], [-2.0, -4.0]])


def test_dqn_target_takes_the_maximum_and_nothing_after_a_terminal_step():
    targets = td_targets(RETURNS, DISCOUNTS, TARGET_Q, TARGET_Q)
    assert targets.tolist() == pytest.approx([1 + 0.9 * 3, -1, 0.5 + 0.81 * -2])


def test_double_target_values_the_online_choice_with_the_target_network():
    online_q = tensor([[50.0, 0.0], [0.0, 1.0], [0.0, 50.0]])
    targets = td_targets(RETURNS, DISCOUNTS, TARGET_Q, online_q)
    assert targets.tolist() == pytest.approx([1 + 0.9 * 1, -1, 0.5 + 0.81 * -4])


def test_of_actions():
    assert of_actions(TARGET_Q, tensor([1, 0, 1])).tolist() == [3, 7, -4]


@pytest.mark.parametrize(
    ("loss", "value", "gradient"),
    [
        (huber_loss, (0.125 + 2.5 + 0 + 1.5) / 4, [0.5 / 4, 1 / 4, 0, -1 / 4]),
        (mse_loss, (0.25 + 9 + 0 + 4) / 4, [1 / 4, 6 / 4, 0, -4 / 4]),
    ],
)
def test_loss_and_gradient_for_errors_of_a_half_three_zero_and_minus_two(loss, value, gradient):
    predictions = tensor([1.5, 4.0, 1.0, -1.0], requires_grad=True)
    result = loss(predictions, torch.ones(4))
    result.backward()
    assert result.item() == pytest.approx(value)
    assert predictions.grad.tolist() == pytest.approx(gradient)


def test_a_column_is_refused_instead_of_broadcast():
    for loss in (huber_loss, mse_loss):
        with pytest.raises(ValueError, match="vectors"):
            loss(RETURNS[:, None], RETURNS)
    with pytest.raises(ValueError, match="vectors"):
        td_targets(RETURNS[:, None], DISCOUNTS, TARGET_Q, TARGET_Q)
