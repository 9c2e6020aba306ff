"""Polyak targets, many updates a step, AdamW and a schedule, against a textbook loop."""

import copy

import pytest
import torch
import torch.nn.functional as F

from tests.helpers import catch_loop, weights
from tests.support.agents import record_calls

ADAM = ("recipe=cleanrl", "agent.loss=huber", "agent.double=true", "optimizer.lr=1e-3", "steps=120")
ADAM += ("optimizer.eps=1e-4",)  # a tiny one magnifies the rounding of gradients that cancel


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("learner", ["torch", "compiled"])
@pytest.mark.parametrize(
    "options",
    [
        "agent.update_every_steps=0.5 agent.target_tau=0.2",
        "agent.update_every_steps=0.5 agent.target_sync_every_steps=3",
        "env.num_envs=1 agent.update_every_steps=1 agent.target_sync_every_steps=7",
        "agent.target_tau=1 optimizer.name=adamw optimizer.weight_decay=5 optimizer.final_lr=1e-4",
    ],
)
def test_the_loop_equals_textbook_double_dqn_one_update_at_a_time(monkeypatch, learner, options):
    loop = catch_loop(*ADAM, *options.split(), f"learner={learner}")
    config, agent, settings = loop.config, loop.config.agent, loop.config.optimizer
    online, target = (copy.deepcopy(loop.agent.online) for _ in range(2))
    first, batches = weights(online), []
    decay = settings.weight_decay * (settings.name == "adamw")
    optimizer = torch.optim.AdamW(online.parameters(), eps=settings.eps, weight_decay=decay)
    record_calls(
        monkeypatch,
        batches,
        loop.agent,
        "learn",
        lambda indices, _: (loop.steps, loop.replay.transitions(indices)),
    )
    while loop.steps < config.steps:
        loop.step()

    assert len(batches) == loop.updates == 20 / agent.update_every_steps
    for number, (steps, (observations, actions, rewards, discounts, after)) in enumerate(
        batches, 1
    ):
        with torch.no_grad():
            y = rewards + discounts * target(after)[range(8), online(after).argmax(dim=1)]
        optimizer.zero_grad()
        F.huber_loss(online(observations)[range(8), actions], y).backward()
        optimizer.param_groups[0]["lr"] = 1e-3 - 9e-4 * steps / 120 * bool(settings.final_lr)
        optimizer.step()
        is_due = (100 + number * agent.update_every_steps) % agent.target_sync_every_steps == 0
        for old, new in zip(target.parameters(), online.parameters(), strict=True):
            old.data.lerp_(new.data, agent.target_tau or float(is_due))
    found = loop.agent
    found.backend.publish()
    for ours, textbook in [(found.online, online), (found.target, target)]:
        assert (weights(ours) - weights(textbook)).norm() < 1e-3 * (
            weights(textbook) - first
        ).norm()
