"""Batches, settings and spies for the agent and its loop."""

import torch

from dqn.replay.buffer import Transitions


def record_calls(monkeypatch, log, owner, method, note):
    original = getattr(owner, method)

    def recording(*arguments):
        log.append(note(*arguments))
        return original(*arguments)

    monkeypatch.setattr(owner, method, recording)


CATCH = (
    "steps=8000",
    "env.num_envs=8",
    "network.channels=[8,16,32]",
    "network.hidden_units=64",
    "agent.batch_size=32",
    "replay.capacity=3000",
    "exploration.decay_steps=4000",
    "exploration.final_epsilon=0",
    "optimizer.lr=1e-3",
)


def random_transitions(count):
    generator = torch.Generator().manual_seed(0)
    observations = torch.randint(256, (2, count, 4, 36, 36), dtype=torch.uint8, generator=generator)
    actions = torch.randint(3, (count,), generator=generator)
    returns = 2 * torch.randn(count, generator=generator)
    discounts = 0.9 * (torch.rand(count, generator=generator) < 0.8)
    return Transitions(observations[0], actions, returns, discounts, observations[1])
