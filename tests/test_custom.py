"""A user's own network and loss: the example of docs/extending.md, as it stands there."""

import sys
from functools import partial

import numpy as np
import pytest
import torch

import dqn
from dqn.errors import UserError
from dqn.training.checkpoint import read_state
from tests import helpers
from tests.helpers import documented
from tests.processes import command
from tests.support.resuming import record, train_with_stops

NETWORK, LOSS = (
    "network.custom._target_=my_idea.SmallNet",
    "agent.custom_loss._target_=my_idea.cautious_loss",
)
OWN = (NETWORK, "+network.custom.width=8", LOSS, "+agent.custom_loss.caution=0.1")
SHORT = ("env.max_episode_frames=80", "eval.episodes=1", "steps=200", "env.num_envs=2")
BASE = tuple(each for each in helpers.TINY if not each.startswith("network."))
train = partial(helpers.train, base=BASE)


@pytest.fixture(autouse=True)
def my_idea(tmp_path, monkeypatch):
    (tmp_path / "my_idea.py").write_text(documented("extending.md", 1))
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_idea", None)


@pytest.mark.slow
def test_the_example_trains_resumes_exactly_and_is_imported_only_when_named_again(tmp_path):
    train(tmp_path / "whole", *SHORT, *OWN)
    train_with_stops(tmp_path / "cut", [150], *SHORT, *OWN, base=BASE)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    train(tmp_path / "other", *SHORT, *OWN[:-1], "+agent.custom_loss.caution=0.2")
    assert record(tmp_path / "other")["policies"] != record(tmp_path / "whole")["policies"]
    with pytest.raises(UserError, match=r"custom\.width: 8 in the run, 9 now"):
        train(tmp_path / "whole", *SHORT, NETWORK, "+network.custom.width=9")

    del sys.modules["my_idea"]
    for named in (None, "my_idea.Other"):
        with pytest.raises(UserError, match=r"name it again: network=my_idea\.SmallNet"):
            dqn.load_policy(tmp_path / "whole", network=named)
    assert "my_idea" not in sys.modules
    arguments = ("checkpoint=whole", "network=my_idea.SmallNet", "episodes=1")
    assert "Mean score" in command(tmp_path, "dqn.evaluate", *arguments).stdout


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("network.custom._target_=nowhere.Net", "No module named 'nowhere'"),
        ("network.custom._target_=SmallNet", "Write it as module.Name"),
        (f"{NETWORK} +network.custom.depth=2", "unexpected keyword argument 'depth'"),
        (f"{NETWORK} network.head=c51", r"shape \[2, 6, 51\], and it returned \[2, 6\]"),
        ("agent.custom_loss._target_=my_idea.missing", "cannot import"),
        ("agent.custom_loss._target_=tests.test_custom.averaged", r"shape \[2\].*returned \[\]"),
    ],
)
def test_a_mistake_in_it_is_refused_before_training(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", *options.split())
    assert not (tmp_path / "run").exists()


def averaged(q_values, actions, targets):
    return q_values.mean()


class Twice(torch.nn.Module):
    def __init__(self, observation_shape, num_actions):
        super().__init__()
        self.layer = self.same_layer = torch.nn.Linear(observation_shape[-1], num_actions)

    def forward(self, observations):
        return self.layer(observations.float().mean(dim=(1, 2)) / 255)


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("scale", torch.ones(()))

    def forward(self, q_values, actions, targets):
        errors = (q_values.gather(1, actions[:, None])[:, 0] - targets).square()
        self.scale.lerp_(errors.detach().mean(), 0.1)
        return errors / self.scale


@pytest.mark.slow
def test_a_layer_with_two_names_and_a_loss_with_a_buffer_resume_exactly(tmp_path):
    own = (
        f"network.custom._target_={__name__}.Twice",
        f"agent.custom_loss._target_={__name__}.Scaled",
    )
    train(tmp_path / "whole", *SHORT, *own)
    train_with_stops(tmp_path / "cut", [150], *SHORT, *own, base=BASE)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


def trunk(observation_shape):
    return torch.nn.Sequential(Brightness(), torch.nn.Linear(observation_shape[-1], 5))


class Brightness(torch.nn.Module):
    def forward(self, observations):
        assert observations.max() > 2 or not observations.any()  # bytes, however they came
        return observations.float().mean(dim=(1, 2)) / 255


def of_distributions(outputs, actions, targets, support):
    assert support.shape[-1] == targets.shape[1]
    return (outputs[range(len(actions)), actions] - targets).square().mean(dim=1)


TRUNK = f"network.custom._target_={__name__}.trunk network.custom_part=trunk"
DISTRIBUTIONS = f"agent.custom_loss._target_={__name__}.of_distributions"


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "options",
    [
        f"recipe=der {TRUNK} network.hidden_units=8 {DISTRIBUTIONS}",
        f"recipe=btr {TRUNK} network.hidden_units=8 {DISTRIBUTIONS}",
        f"recipe=drq {TRUNK} network.hidden_units=8",
        f"recipe=qrdqn {TRUNK} network.quantiles=3 {DISTRIBUTIONS}",
        f"recipe=rainbow network.head=scalar {NETWORK} {LOSS}",
    ],
)
def test_it_combines_with_noisy_layers_and_every_head(tmp_path, options):
    options = [*options.split(), "agent.update_every_steps=4", "agent.n_step=1", "steps=120"]
    train(tmp_path / "run", *options)
    agent = read_state(tmp_path / "run")["loop"]["agent"]
    assert all(state["exp_avg_sq"].any() for state in agent["optimizer"].values())
    is_noisy = any(name.endswith("weight_sigma") for name in agent["online"])
    assert is_noisy == (options[0] in ("recipe=der", "recipe=btr", "recipe=rainbow"))
    policy = dqn.load_policy(
        tmp_path / "run", network=next(each for each in options if "custom._" in each).split("=")[1]
    )
    assert policy.q_values(np.zeros((1, 4, 36, 36), np.uint8)).shape == (1, 6)


class Remembers(Twice):
    def forward(self, observations):
        self.last = super().forward(observations)  # which `copy.deepcopy` refuses
        return self.last


def test_a_network_that_keeps_its_outputs_trains_with_its_diagnostics(tmp_path):
    own = f"network.custom._target_={__name__}.Remembers"
    train(tmp_path / "run", own, "steps=120", "log.every_steps=4", "exploration.final_epsilon=1")
    assert dqn.load_run(tmp_path / "run").metrics["train/gradient_norm"]["step"][-1] == 120
