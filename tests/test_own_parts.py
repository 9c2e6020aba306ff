"""An optimizer or wrappers of the user's own, and a trained network put to other uses."""

import copy
import json
import random

import gymnasium
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import dqn
from dqn.errors import UserError
from tests.helpers import TINY, catch_loop, fit, run_to_end, train, weights
from tests.processes import ROOT, command
from tests.support.agents import record_calls
from tests.support.composing import composed
from tests.support.policies import FIXTURES
from tests.support.resuming import VECTORS, record, train_with_stops

SGD = ("optimizer.custom._target_=torch.optim.SGD", "+optimizer.custom.momentum=0.9")
FLICKER = f"env.wrappers=[{{_target_:{__name__}.Flicker,probability:0.5}}]"


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("learner", ["compiled", "torch"])
def test_a_torch_optimizer_takes_its_own_steps_under_our_clipping_and_schedule(
    monkeypatch, learner
):
    options = ("optimizer.lr=0.1", "optimizer.final_lr=0", "optimizer.max_gradient_norm=0.05")
    loop, batches = catch_loop(*SGD, *options, f"learner={learner}", "steps=140"), []
    online, target = (copy.deepcopy(loop.agent.online) for _ in range(2))
    first, optimizer = weights(online), torch.optim.SGD(online.parameters(), 0.1, momentum=0.9)
    record_calls(monkeypatch, batches, loop.agent, "learn", lambda i, _: loop.replay.transitions(i))
    run_to_end(loop)
    for number, (observations, actions, rewards, discounts, after) in enumerate(batches, 1):
        y = rewards + discounts * target(after).amax(dim=1).detach()
        optimizer.zero_grad()
        F.huber_loss(online(observations)[range(8), actions], y).backward()
        torch.nn.utils.clip_grad_norm_(online.parameters(), 0.05)
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - (100 + 4 * number) / 140)
        optimizer.step()
    change = weights(online) - first
    assert (weights(loop.agent.online) - first - change).norm() < 1e-4 * change.norm()


class Counting(torch.optim.Optimizer):
    """Keeps a count in its group, as some do."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr, "count": 0})

    def step(self):
        for group in self.param_groups:
            group["count"] += 1
            for weight in group["params"]:
                weight -= group["lr"] * weight.grad.sign() / group["count"]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["torch.optim.NAdam", f"{__name__}.Counting"])
def test_an_optimizer_of_ones_own_resumes_exactly(tmp_path, target):
    options = (f"optimizer.custom._target_={target}", "steps=200")
    train(tmp_path / "whole", *options, base=VECTORS)
    train_with_stops(tmp_path / "cut", [40, 152], *options, base=VECTORS)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("optimizer.eps=0.1", "optimizer.custom replaces it"),
        ("+optimizer.custom.lr=0.1", "give the learning rate as optimizer.lr"),
        ("+optimizer.custom.momentun=0.9", "unexpected keyword argument 'momentun'"),
        ("+optimizer.custom.nesterov=true", "Nesterov momentum requires"),
        ("env.wrappers=[mine.Flicker]", "env.wrappers"),
        ("env.wrappers=[{_target_:subprocess.Popen}]", "not a subclass of gymnasium.Wrapper"),
    ],
)
def test_a_mistake_is_named(tmp_path, option, message):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", SGD[0], option, base=VECTORS)
    assert not (tmp_path / "run").exists()


class Flicker(gymnasium.ObservationWrapper):
    def __init__(self, env, probability):
        super().__init__(env)
        self.probability = probability

    def observation(self, observation):
        return observation * (random.random() >= self.probability)


@pytest.mark.slow
def test_under_a_wrapper_the_game_is_still_atari_and_resumes_exactly(tmp_path, capsys):
    options = ("game=Breakout", FLICKER, "env.num_envs=2", "steps=240", "eval.episodes=1")
    options += ("eval.max_episode_frames=80",)
    summary = train(tmp_path / "whole", *options)
    train_with_stops(tmp_path / "cut", [152], *options)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    assert "with the compiled learner," in capsys.readouterr().out
    episodes = list(dqn.load_run(tmp_path / "whole").replay_episodes())
    is_blank = np.concatenate([~each.frames[:-1].any(axis=(1, 2)) for each in episodes])
    assert 0.4 < is_blank.mean() < 0.6
    assert summary["frames"] == 960 and any(each.lost_life.any() for each in episodes)

    with pytest.raises(UserError, match=r"name it again: env.wrappers=\[...\]"):
        train(tmp_path / "whole", "game=Breakout", "env.num_envs=2", "steps=244")
    with pytest.raises(UserError, match=rf"name them again: wrappers=\[{__name__}.Flicker\]"):
        dqn.evaluate_policy(dqn.load_policy(tmp_path / "whole"), episodes=1)
    arguments = (f"checkpoint={tmp_path / 'whole'}", f"wrappers={__name__}.Flicker", "episodes=1")
    outputs = (f"out={tmp_path / 'scores.json'}", f"video={tmp_path / 'play.gif'}")
    command(ROOT, "dqn.evaluate", *arguments, *outputs, "env.sticky=0.25")
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["human_normalized"] is not None and scores["protocol"]["sticky"] == 0.25


def test_wrappers_from_python_name_the_run_and_need_no_naming_again_after_fit(tmp_path):
    def trainer(probability, **more):
        wrappers = [{"_target_": f"{__name__}.Flicker", "probability": probability}]
        settings = {"env.wrappers": wrappers, "steps": 16, "eval.episodes": 0} | more
        return dqn.Trainer("CartPole-v1", "vector", settings)

    assert trainer(0.5).config.run_dir != trainer(0.25).config.run_dir
    assert trainer(0.5).config.env.wrappers == list(composed("game=Pong", FLICKER).env.wrappers)
    observation, _ = trainer(1.0, run_dir=tmp_path).fit().policy().make_env().reset(seed=0)
    assert not observation.any()


def test_a_policys_network_gives_gradients_and_its_hidden_layer():
    network = dqn.load_policy(FIXTURES / "run_v1_nature").network
    pixels = torch.rand(2, 4, 36, 36, generator=torch.manual_seed(0)).requires_grad_()
    q_values = network(pixels)
    q_values.sum().backward()
    assert pixels.grad.any() and network.conv1.weight.grad.any()
    torch.testing.assert_close(network.head.output(network.hidden(pixels)), q_values)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("option", ["recipe=nature", "recipe=rainbow"])
def test_starting_from_a_game_with_other_actions_keeps_all_but_the_output(tmp_path, capsys, option):
    source = fit(tmp_path / "a", option, "game=tests.toys:Lanes-v0", "steps=4").policy().network
    run = fit(tmp_path / "b", option, "seed=1", "steps=4", f"init_from={tmp_path / 'a'}", base=TINY)
    assert "has 3 actions, and this game has 6" in capsys.readouterr().out
    kept = {
        name: torch.equal(weight, source.state_dict()[name])
        for name, weight in run.policy().network.state_dict().items()
        if name.endswith(".weight")
    }
    assert kept == {name: ".output." not in name for name in kept}
