"""PQN: its returns against naive loops, its counts of updates, and what it combines with.

Pong is learned in spite of a fault in the returns, so these tests are the proof.
"""

import numpy as np
import pytest
import torch
from ale_py import AtariVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn.algorithm.extensions.losses import lambda_returns
from dqn.environments.vector.interface import StepResult
from dqn.errors import UserError
from dqn.networks.edits import frozen_copy
from dqn.training import build
from tests.helpers import TINY, Catch, catch_loop, run_to_end, tiny, train, weights
from tests.support.agents import record_calls
from tests.support.composing import composed
from tests.support.resuming import VECTORS, record, train_with_stops

PQN = ("recipe=pqn", "replay.warmup_steps=0", "agent.rollout_steps=6")


def test_returns_by_hand():
    # Three environments: one plays on, one loses a life in step 1, and one is truncated there.
    rewards = torch.tensor([[1.0] * 3, [2.0] * 3, [4.0] * 3])
    discounts = torch.tensor([[0.5] * 3, [0.5, 0.0, 0.5], [0.5] * 3])
    values = torch.tensor([[8.0] * 3, [16.0] * 3, [32.0] * 3])
    ended = torch.tensor([[False] * 3, [False, False, True], [False] * 3])
    last = 4 + 0.5 * 32
    middle = [2 + 0.5 * (0.75 * 16 + 0.25 * last), 2, 2 + 0.5 * 16]
    first = [1 + 0.5 * (0.75 * 8 + 0.25 * each) for each in middle]
    found = lambda_returns(rewards, discounts, values, ended, q_lambda=0.25)
    assert found.tolist() == [first, middle, [last] * 3]


class Noise(Catch):
    """Random frames and rewards, with lost lives, games that end and games that are truncated."""

    def __init__(self, num_envs, seed):
        self.num_envs, self.rng, self.steps = num_envs, np.random.default_rng(seed), []

    def reset(self, seeds):
        frames = self._frames()
        self.stacks = [[0 * frame] * 3 + [frame] for frame in frames]
        return frames

    def send(self, actions):
        pass

    def recv(self):
        kinds = self.rng.choice(
            ["on", "life", "over", "cut"], self.num_envs, p=[0.7, 0.1, 0.1, 0.1]
        )
        frames, led_to = self._frames(), self._frames()
        rewards = self.rng.normal(size=self.num_envs).astype(np.float32)
        terminal, ended = np.isin(kinds, ["life", "over"]), np.isin(kinds, ["over", "cut"])
        frames[~ended] = led_to[~ended]
        after = [[*stack[1:], frame] for stack, frame in zip(self.stacks, led_to, strict=True)]
        self.steps.append(list(zip(rewards, kinds, after, strict=True)))
        self.stacks = [
            [0 * frame] * 3 + [frame] if is_new else stack
            for frame, is_new, stack in zip(frames, ended, after, strict=True)
        ]
        final = {env: led_to[env] for env in np.flatnonzero(kinds == "cut")}
        return StepResult(frames, rewards, terminal, ended, final, [])

    def _frames(self):
        return self.rng.integers(256, size=(self.num_envs, 36, 36), dtype=np.uint8)


def naive_return(steps, value, discount, q_lambda):
    """The definition: a mixture of the n-step returns from the first of one environment's steps."""
    total, rewards = 0.0, 0.0
    for n, (reward, kind, after) in enumerate(steps):
        rewards += discount**n * reward
        n_step = rewards + (kind in ("on", "cut")) * discount ** (n + 1) * value(after)
        if kind != "on" or n == len(steps) - 1:
            return total + q_lambda**n * n_step
        total += (1 - q_lambda) * q_lambda**n * n_step
    raise AssertionError


@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([0.65, 0.0, 1.0]), st.sampled_from([0.1, 0.8, 1.0]))
@pytest.mark.slow_after(1)
@pytest.mark.parametrize("learner", ["compiled", "torch"])
def test_each_rollout_is_learned_towards_the_naive_returns(learner, seed, q_lambda, epsilon):
    fixed = [f"exploration.{end}_epsilon={epsilon}" for end in ("initial", "final")]
    config = tiny(*PQN, f"learner={learner}", f"agent.q_lambda={q_lambda}", *fixed, *MANY_CUTS)
    loop, given_returns = build.build_loop(config, envs := Noise(4, seed)), []
    with pytest.MonkeyPatch.context() as patch:
        record_calls(patch, given_returns, loop.agent, "learn", lambda i, _, y: (i, y))
        for _ in range(3):  # in which the ring wraps around
            loop.agent.backend.publish()
            network = frozen_copy(loop.agent.online)
            given_returns.clear()
            for _ in range(6):
                loop.step()

            def value(stack, network=network):
                return network(torch.from_numpy(np.stack(stack))[None]).max().item()

            by_env = list(zip(*envs.steps[-6:], strict=True))
            expected = [
                naive_return(steps[t:], value, 0.99, q_lambda) for t in range(6) for steps in by_env
            ]
            indices, returns = (
                torch.cat(each).tolist() for each in zip(*given_returns, strict=True)
            )
            in_order = loop.replay.indices_in(loop.replay.complete_vector_steps).tolist()
            assert sorted(indices[:24]) == sorted(indices[24:]) == sorted(in_order)
            assert indices[:24] != indices[24:]
            by_index = dict(zip(in_order, expected, strict=True))
            assert returns == pytest.approx([by_index[index] for index in indices], abs=1e-4)


MANY_CUTS = ("env.max_episode_frames=4",)  # so that the buffer has room for any truncations


@pytest.mark.parametrize("learner", ["compiled", "torch"])
def test_an_epoch_is_textbook_radam_on_half_the_squared_error(monkeypatch, learner):
    loop = catch_loop(*PQN, f"learner={learner}", "optimizer.max_gradient_norm=0.5", "steps=48")
    network, batches = frozen_copy(loop.agent.online).requires_grad_(), []
    first, optimizer = weights(network), torch.optim.RAdam(network.parameters(), 2.5e-4)
    record_calls(
        monkeypatch, batches, loop.agent, "learn", lambda i, _, y: (loop.replay.transitions(i), y)
    )
    run_to_end(loop)
    for batch, returns in batches:
        optimizer.zero_grad()
        errors = network(batch.observations)[range(8), batch.actions] - returns
        (0.5 * errors.square().mean()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
    loop.agent.backend.publish()
    assert len(batches) == 12 and loop.agent.target is loop.agent.online
    change = weights(network) - first
    assert (weights(loop.agent.online) - first - change).norm() < 5e-3 * change.norm()


@pytest.mark.parametrize(
    ("options", "sizes", "at_steps"),
    [
        ("agent.epochs=2", [8] * 6, [24, 48, 72]),
        ("agent.epochs=1 agent.batch_size=10", [10, 10, 4], [24, 48, 72]),
        ("agent.epochs=3 agent.batch_size=32 replay.warmup_steps=24", [24] * 3, [48, 72]),
    ],
)
def test_counts_of_updates(monkeypatch, options, sizes, at_steps):
    loop, made = catch_loop(*PQN, *options.split(), "steps=80"), []
    record_calls(monkeypatch, made, loop.agent, "fit", lambda *it: (loop.steps, len(it[1])))
    run_to_end(loop)
    assert made == [(steps, size) for steps in at_steps for size in sizes]
    assert (loop.updates, loop.target_syncs) == (len(made), 0)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("recipe=nature agent.q_lambda=0.5", "only applies to learning from rollouts"),
        ("recipe=pqn agent.double=true", "needs a target network"),
        ("recipe=pqn agent.target_tau=0.1", "needs a target network"),
        ("recipe=pqn agent.n_step=3", "agent.q_lambda gives multi-step"),
        ("recipe=pqn network.head=c51", "learns a distribution"),
        ("recipe=pqn replay.prioritized=true", "uses the whole rollout"),
        ("recipe=pqn agent.update_every_steps=2", "agent.rollout_steps replaces it"),
    ],
)
def test_what_does_not_combine_is_refused_with_the_reason(options, reason):
    with pytest.raises(UserError, match=reason):
        composed("game=Pong", *options.split())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base", "options"),
    [
        (TINY, "game=Breakout env.num_envs=4 env.max_episode_frames=720 env.sticky=0.25 steps=880"),
        (VECTORS, "network.dueling=true network.noisy=true optimizer.final_lr=0 steps=660"),
    ],
)
def test_it_resumes_exactly_in_the_middle_of_a_rollout(
    tmp_path, monkeypatch, capsys, small_chunks_and_logs, base, options
):
    widths, send = set(), AtariVectorEnv.send
    monkeypatch.setattr(AtariVectorEnv, "send", lambda *it: widths.add(len(it[1])) or send(*it))
    options = (*PQN, *options.split(), "log.every_steps=70")
    train(tmp_path / "whole", *options, base=base)
    train_with_stops(tmp_path / "cut", [40, 788 if base is TINY else 592], *options, base=base)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    assert "truncated" not in capsys.readouterr().out
    assert widths == ({4, 2} if base is TINY else set())  # it resumed in two groups
