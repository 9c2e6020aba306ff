from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn.environments.vector.interface import StepResult
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout
from tests.helpers import CPU

DISCOUNT = 0.5  # exact in binary, so returns can be compared with ==


def frame(number):
    """Every frame of a test is different, and number 0 is the blank one."""
    return np.array([[number // 256, number % 256]], np.uint8)


def numbers(observations):
    return [
        tuple(stack)
        for stack in (observations[..., 0, 0].long() * 256 + observations[..., 0, 1]).tolist()
    ]


class NaiveReplay:
    """Keeps each step whole, stacks and all, in a list per environment."""

    def __init__(self, layout, first_frames):
        self.layout = layout
        self.observations = [self.first_stack(number) for number in first_frames]
        self.steps = [[] for _ in first_frames]

    def first_stack(self, number):
        padding = number if self.layout.padding == "repeat" else 0
        return (padding,) * (self.layout.stack - 1) + (number,)

    def add(self, env, action, reward, reached, event, new_game):
        next_stack = (*self.observations[env][1:], reached)
        self.steps[env].append((self.observations[env], action, reward, next_stack, event))
        ended = event in ("game over", "time-out", "time-out on a lost life")
        self.observations[env] = self.first_stack(new_game) if ended else next_stack

    def transitions(self):
        n, vector_steps_kept = self.layout.n_step, -(-self.layout.capacity // self.layout.num_envs)
        for steps in self.steps:
            for start in range(len(steps) - n + 1)[-vector_steps_kept:]:
                total, discount = 0, 1
                for step in steps[start : start + n]:
                    _, _, reward, next_stack, event = step
                    total, discount = total + discount * reward, discount * DISCOUNT
                    if event != "none":
                        break
                if event not in ("none", "time-out"):
                    discount = 0
                yield (*steps[start][:2], total, discount, next_stack)


class EveryChoice:
    """In place of a generator: returns each value that it could have drawn, once."""

    def integers(self, low, high, size):
        return np.arange(low, high)


def as_tuples(batch):
    columns = [batch.actions.tolist(), batch.returns.tolist(), batch.discounts.tolist()]
    return list(
        zip(numbers(batch.observations), *columns, numbers(batch.next_observations), strict=True)
    )


def play(layout, vector_steps, seed, ending_rate):
    """Feeds both memories the same random episodes, and yields them after each vector step."""
    rng, envs = np.random.default_rng(seed), range(layout.num_envs)
    fresh = iter(range(1, 2**16))
    first_frames = [next(fresh) for _ in envs]
    replay, naive = Replay(layout, DISCOUNT, CPU), NaiveReplay(layout, first_frames)
    replay.start(np.stack([frame(number) for number in first_frames]))
    episode_step = np.zeros(layout.num_envs, int)
    for _ in range(vector_steps):
        actions = rng.integers(18, size=layout.num_envs)
        rewards = rng.integers(-3, 4, size=layout.num_envs).astype(np.float32)
        game_over, lost_life = rng.random((2, layout.num_envs)) < ending_rate
        truncated = (episode_step + 1 == layout.min_truncation_steps) & ~game_over
        ended = game_over | truncated
        episode_step = np.where(ended, 0, episode_step + 1)
        shown, final_frames = [], {}
        for env in envs:
            reached, new_game = next(fresh), next(fresh)
            event = "lost life" if lost_life[env] else "none"
            if game_over[env]:
                event, reached = "game over", 0  # nothing learns from this frame
            elif truncated[env]:
                event = "time-out on a lost life" if lost_life[env] else "time-out"
                final_frames[env] = frame(reached)
            naive.add(env, actions[env], rewards[env], reached, event, new_game)
            shown.append(frame(new_game if ended[env] else reached))
        terminal = game_over | lost_life
        replay.add(actions, StepResult(np.stack(shown), rewards, terminal, ended, final_frames, []))
        yield replay, naive


layouts = st.builds(
    ReplayLayout,
    capacity=st.integers(1, 30),
    num_envs=st.integers(1, 4),
    frame_shape=st.just((1, 2)),
    stack=st.integers(1, 5),
    n_step=st.integers(1, 6),
    min_truncation_steps=st.integers(1, 12) | st.just(1000),
    padding=st.sampled_from(["zero", "repeat"]),
)


@pytest.mark.slow
@settings(max_examples=150)
@given(layouts, st.integers(0, 2**32), st.sampled_from([0, 0.05, 0.3]))
def test_after_every_turn_it_holds_exactly_the_naive_transitions(layout, seed, ending_rate):
    for replay, naive in play(layout, 2 * layout.rows + 3, seed, ending_rate):
        expected = Counter(naive.transitions())
        assert len(replay) == expected.total()
        assert numbers(replay.observations(replay.newest())) == naive.observations
        if expected:
            assert Counter(as_tuples(replay.transitions(replay.draw(0, EveryChoice())))) == expected


def test_sampling_is_uniform_after_wrapping():
    *_, (replay, naive) = play(ReplayLayout(12, 3, (1, 2), 4, 2, 5), 30, seed=0, ending_rate=0.1)
    drawn = Counter(as_tuples(replay.transitions(replay.draw(24_000, np.random.default_rng(0)))))
    assert set(drawn) == set(naive.transitions())
    assert list(drawn.values()) == pytest.approx([2000] * 12, abs=170)  # 4 standard deviations


def test_a_truncation_by_hand():
    replay = Replay(ReplayLayout(10, 1, (1, 2), 2, 3, 2), DISCOUNT, CPU)
    replay.start(frame(1)[None])
    for action, reward, shown, last in [(7, 1, 2, {}), (8, 2, 4, {0: frame(3)}), (9, 100, 5, {})]:
        rewards, terminal, ended = np.float32([reward]), np.array([False]), np.array([bool(last)])
        result = StepResult(frame(shown)[None], rewards, terminal, ended, last, [])
        replay.add(np.array([action]), result)
    # Two of the three steps, none of the next episode's 100, and a bootstrap from frame 3, not 4.
    assert as_tuples(replay.transitions(torch.tensor([0]))) == [((0, 1), 7, 1 + 1, 0.25, (2, 3))]


@pytest.mark.parametrize("num_envs", [1, 16, 256])
def test_a_million_steps_take_under_7_2_gb(num_envs):
    layout = ReplayLayout(1_000_000, num_envs, (84, 84), 4, 20, 27_000)
    assert (
        7.056e9 < Replay(layout, 0.99, torch.device("meta")).nbytes == layout.dense_bytes() < 7.2e9
    )


def test_columns_stay_on_their_device_whatever_the_default_one():
    """`Trainer.fit` makes the CPU the default, if its caller had chosen a GPU."""
    replay = Replay(ReplayLayout(20, 2, (1, 2), 4, 3, 100), DISCOUNT, torch.device("meta"))
    indices = torch.zeros(5, dtype=torch.int64, device="meta")
    with torch.device("cpu"):
        columns = [*replay.transitions(indices), *replay.sequences(indices, 2)]
        columns += [*replay.last_observations(), replay.ends_episode(indices)]
    assert all(column.is_meta for column in columns)


@settings(max_examples=60)
@given(layouts, st.integers(1, 80), st.integers(1, 9))
def test_exported_vector_steps_restore_every_transition(layout, vector_steps, chunk_vector_steps):
    *_, (replay, naive) = play(layout, vector_steps, seed=vector_steps, ending_rate=0.1)
    restored, held = (
        Replay(replace(layout, max_truncations=1), DISCOUNT, CPU),
        replay.held_vector_steps,
    )
    for first in range(0, len(held), chunk_vector_steps):
        rows = replay.export(held[first : first + chunk_vector_steps])
        restored.restore(held[first], {name: column.numpy() for name, column in rows.items()})
    assert numbers(restored.observations(restored.newest())) == naive.observations

    # It truncates each episode that has begun, and changes no complete transition.
    new_games = range(60_000, 60_000 + layout.num_envs)
    restored.truncate(np.stack([frame(number) for number in new_games]))
    assert numbers(restored.observations(restored.newest())) == list(
        map(naive.first_stack, new_games)
    )
    if expected := Counter(naive.transitions()):
        assert Counter(as_tuples(restored.transitions(restored.draw(0, EveryChoice())))) == expected


@settings(max_examples=60)
@given(layouts, st.integers(1, 80), st.integers(1, 40), st.integers(1, 30))
def test_a_smaller_ring_takes_the_newest_transitions(
    layout, vector_steps, chunk_vector_steps, capacity
):
    *_, (replay, naive) = play(layout, vector_steps, seed=vector_steps, ending_rate=0.1)
    naive.layout = replace(layout, capacity=min(capacity, layout.capacity))
    restored, held = Replay(naive.layout, DISCOUNT, CPU), replay.held_vector_steps
    for first in range(0, len(held), chunk_vector_steps):
        rows = replay.export(held[first : first + chunk_vector_steps])
        restored.restore(held[first], {name: column.numpy() for name, column in rows.items()})
    if expected := Counter(naive.transitions()):
        assert Counter(as_tuples(restored.transitions(restored.draw(0, EveryChoice())))) == expected


@settings(max_examples=40)
@given(layouts, st.integers(0, 99), st.integers(1, 6))
def test_a_shorter_horizon_and_sequences_equal_the_naive_steps(layout, seed, n_step):
    *_, (replay, naive) = play(layout, 2 * layout.rows, seed, ending_rate=0.15)
    indices, n_step = replay.draw(0, EveryChoice()), min(n_step, layout.n_step)
    replay.set_horizon(n_step, DISCOUNT)
    batch, sequences = replay.transitions(indices), replay.sequences(indices, n_step)
    starts = {step[0]: steps[index:] for steps in naive.steps for index, step in enumerate(steps)}
    for row, (stack, _, total, _, next_stack) in enumerate(as_tuples(batch)):
        steps = starts[stack][:n_step]
        count = next((k + 1 for k, step in enumerate(steps) if step[4] != "none"), n_step)
        _, actions, rewards, reached, _ = zip(*steps[:count], strict=True)
        assert (total, next_stack) == (np.polyval(rewards[::-1], DISCOUNT), reached[-1])
        assert sequences.valid[row].tolist() == [k < count for k in range(n_step)]
        assert numbers(sequences.observations[row, : 1 + count]) == [stack, *reached]
        assert sequences.actions[row, :count].tolist() == list(actions)
        assert sequences.rewards[row, :count].tolist() == list(rewards)
