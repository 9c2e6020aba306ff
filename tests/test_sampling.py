from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode

from dqn.environments.vector.interface import StepResult
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout
from dqn.replay.samplers import PrioritizedSampler
from dqn.replay.sum_tree import SumTree
from tests.helpers import CPU, tiny


@settings(max_examples=30)
@given(st.sampled_from([1, 5, 128, 129, 20_000]), st.integers(0, 99))
def test_the_tree_gives_each_index_exactly_its_share_of_the_numbers(size, seed):
    rng, tree, expected = np.random.default_rng(seed), SumTree(size, CPU), np.zeros(size, np.int64)
    for _ in range(3):
        indices, weights = rng.integers(size, size=40), rng.integers(5, size=40)
        weights[0] = 3
        tree.set(torch.from_numpy(indices), torch.from_numpy(weights))
        expected[indices] = 0
        np.maximum.at(expected, indices, weights)
        found = tree.find(torch.arange(2 * expected.sum()))
        assert found.tolist() == np.arange(size).repeat(expected).tolist() * 2


def play(replay, vector_steps):
    """The reward of each step is its number."""
    for _ in range(vector_steps):
        rewards = 2 * replay.held_vector_steps[-1] + np.arange(2, dtype=np.float32)
        no = np.zeros(2, bool)
        replay.add(
            np.zeros(2, np.int64), StepResult(np.zeros((2, 1), np.uint8), rewards, no, no, {}, [])
        )


def make(device=CPU, batch_size=50):
    replay = Replay(ReplayLayout(8, 2, (1,), 2, 2, 100), discount=0, device=device)
    config = replace(tiny().replay, alpha=0.5, beta_steps=100)
    return replay, PrioritizedSampler(replay, batch_size, np.random.default_rng(0), config)


def test_frequencies_and_importance_weights_follow_the_formulas_over_wrap_around():
    (replay, sampler), rng = make(), np.random.default_rng(1)
    priorities, largest = {}, 1.0  # by step
    for vector_steps in (2, 1, 2, 3, 1, 9, 2):
        play(replay, vector_steps)
        # The last vector step's second step is yet to come.
        newest = 2 * (replay.held_vector_steps[-1] - 1)
        priorities = {s: priorities.get(s, largest) for s in range(max(0, newest - 8), newest)}
        probabilities = {step: priority**0.5 for step, priority in priorities.items()}
        probabilities = {
            step: probability / sum(probabilities.values())
            for step, probability in probabilities.items()
        }

        indices, weights = sampler.draw(400, steps=50)
        steps = replay.transitions(indices).returns.long().numpy()
        drawn, counts = np.unique(steps, return_counts=True)
        assert dict(zip(drawn, counts / 20_000, strict=True)) == pytest.approx(
            probabilities, abs=0.012
        )
        paper = np.array(
            [(len(probabilities) * probabilities[step]) ** -0.7 for step in steps]
        ).reshape(-1, 50)
        expected = paper / paper.max(axis=1, keepdims=True) / 50
        np.testing.assert_allclose(weights, expected.flatten(), rtol=1e-4)

        new = {step: rng.uniform(0.05, 2 * largest) for step in steps[:3]}
        sampler.update(indices[:3], torch.tensor([new[step] for step in steps[:3]]))
        priorities |= new
        largest = max(largest, *new.values())


def test_a_priority_of_zero_or_nan_leaves_a_transition_drawable():
    replay, sampler = make(batch_size=4)
    play(replay, 2)
    sampler.draw(1, steps=0)
    sampler.update(torch.tensor([0, 1]), torch.tensor([0.0, torch.nan]))
    indices, weights = sampler.draw(10, steps=0)
    assert (set(indices.tolist()), set(weights.tolist())) == ({0, 1}, {0.25})


def test_beta_rises_linearly_and_then_stays():
    assert [make()[1].beta(steps) for steps in (0, 50, 100, 999)] == pytest.approx([0.4, 0.7, 1, 1])


def test_drawing_and_updating_read_nothing_from_the_device():
    with FakeTensorMode():
        _, sampler = make()
        indices = torch.zeros(100, dtype=torch.int64)
        drawn, weights = sampler._draw(indices[:2], indices[:4], indices, torch.ones(()))
        sampler.update(drawn, weights)
    assert drawn.shape == weights.shape == (100,)


def test_a_tree_in_host_memory_takes_priorities_from_a_gpu():
    with FakeTensorMode():
        _, sampler = make()
        sampler.update(torch.zeros(4, dtype=torch.int64), torch.ones(4, device="cuda"))
        assert sampler.state_dict()["largest"].device == CPU
