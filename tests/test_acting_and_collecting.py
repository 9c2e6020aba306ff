"""Callbacks that choose actions, change what is stored, or replace the loss; and their examples."""

from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import dqn
from dqn.errors import UserError
from dqn.storage.folder import Folder
from dqn.training.checkpoint import read_chunks, read_state
from tests.helpers import TINY, fit, train, weights
from tests.support.graphs import RecordedGraph, pretend_cuda
from tests.support.resuming import VECTORS, record, train_with_stops

# Its episodes take 3 to 8 steps. It pays 2.5 for naming the lane that it shows.
LANES = (*TINY, "game=tests.toys:Lanes-v0", "steps=160", "log.every_steps=80")


@pytest.fixture(autouse=True)
def examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "examples")


class Sees(dqn.Callback):
    affects_result = False

    def on_start(self, trainer):
        self.choices, self.steps, self.episodes = [], [], []

    def choose_actions(self, trainer, choice):
        self.choices.append((choice.observations, choice.q_values, choice.actions, choice.is_first))
        torch.rand(3)

    def collect(self, trainer, steps):
        self.steps.append(steps)

    def on_episode(self, trainer, episode):
        self.episodes.append(episode)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("option", ["recipe=nature", "network.noisy=true"])
def test_a_watcher_sees_every_choice_step_and_episode_as_they_were(tmp_path, option):
    run = fit(tmp_path / "seen", option, callbacks=[seen := Sees()], base=LANES)
    plain = fit(tmp_path / "plain", option, base=LANES)
    assert record(run.path)["policies"] == record(plain.path)["policies"]
    assert len(seen.choices) == len(seen.steps) == 40  # in the warm-up too
    was_over = torch.ones(4, dtype=torch.bool)
    for (observations, _, actions, is_first), steps in zip(seen.choices, seen.steps, strict=True):
        assert torch.equal(observations, steps.observations) and torch.equal(actions, steps.actions)
        assert torch.equal(is_first, was_over)
        assert torch.equal(steps.next_observations[:, :-1], observations[:, 1:])
        assert torch.equal(steps.next_observations[:, -1].flatten(1).any(dim=1), ~steps.terminal)
        was_over = steps.ended
    for column in ("step", "score", "episode_steps", "timed_out", "env"):
        assert [getattr(each, column) for each in seen.episodes] == run.episodes[column].tolist()
    assert {True, False} == {each.timed_out for each in seen.episodes}


class Cheats(dqn.Callback):
    def choose_actions(self, trainer, choice):
        expected = trainer.agent.online(choice.observations)
        torch.testing.assert_close(choice.q_values, expected, atol=1e-5, rtol=0)
        return choice.observations[:, -1].float().view(4, 3, -1).mean(dim=2).argmax(dim=1)


def test_the_actions_that_a_callback_chooses_are_taken_and_stored(tmp_path, capsys):
    run = fit(tmp_path, callbacks=[Cheats()], base=LANES)
    assert (run.episodes["score"] == 2.5 * run.episodes["episode_steps"]).all()
    assert all(each.rewards.all() for each in run.replay_episodes())
    assert "compiled learner as a layer" in capsys.readouterr().out


class Labels(dqn.Callback):
    """Gives each step a reward and extras from which its observation and action can be checked."""

    capturable = True

    def on_start(self, trainer):
        self.errors = torch.zeros(())

    def collect(self, trainer, steps):
        total = steps.observations.flatten(1).sum(dim=1)
        extras = {"big": total + 2**60, "flags": steps.actions[:, None] == torch.arange(3)}
        return steps._replace(rewards=10.0 + steps.actions, extras=extras)

    def transform_batch(self, batch):
        total = batch.observations.flatten(1).sum(dim=1)
        self.errors += (batch.extras["big"] != total + 2**60).sum()
        return batch._replace(returns=batch.returns - 10)

    def extra_loss(self, update):
        batch = update.batch
        self.errors += (batch.extras["flags"].long().argmax(dim=1) != batch.actions).sum()
        self.errors += (batch.returns != batch.actions).sum()
        update.log("checked", self.errors + 1)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("learner", ["compiled", "graphs"])
def test_rewards_and_extras_come_back_in_the_batch_and_scores_stay_raw(
    tmp_path, monkeypatch, learner
):
    if learner == "graphs":
        pretend_cuda(monkeypatch)
    options = ("env.num_envs=8", "replay.capacity=100", "steps=240")
    option = f"learner={learner.replace('graphs', 'torch')}"
    run = fit(tmp_path, option, *options, callbacks=[Labels()], base=LANES)
    assert run.metrics["checked"]["value"].tolist() == [1, 1]
    assert (run.episodes["score"] % 2.5 == 0).all()
    assert learner != "graphs" or RecordedGraph.replays > 20


class Returns(dqn.Callback):
    def __init__(self, hook, value, affects_result=True):
        self.hook, self.value, self.affects_result = hook, value, affects_result

    def choose_actions(self, trainer, choice):
        return self.value(choice) if self.hook == "choose_actions" else None

    def collect(self, trainer, steps):
        return self.value(steps, trainer) if self.hook == "collect" else None


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("callback", "message"),
    [
        (Returns("choose_actions", lambda it: it.actions + 2), "4 integers from 0 to 1"),
        (Returns("choose_actions", lambda it: it.q_values[:, 0]), "4 integers from 0 to 1"),
        (Returns("choose_actions", lambda it: 1 - it.actions, False), "changed the actions"),
        (Returns("collect", lambda it, _: it.rewards), r"must return steps._replace"),
        (Returns("collect", lambda it, _: it._replace(rewards=it.rewards / 0)), "4 finite rewards"),
        (
            Returns("collect", lambda it, _: it._replace(rewards=it.rewards + 1), False),
            "changed the rewards",
        ),
        (Returns("collect", lambda it, _: it._replace(extras={"a": [1]})), "a row for each"),
        (
            Returns("collect", lambda it, run: it._replace(extras={f"a{run.steps}": it.actions})),
            "the same names, types and shapes",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, callback, message):
    with pytest.raises(UserError, match=message):
        fit(tmp_path, callbacks=[callback], base=VECTORS)


class SquaredError(dqn.Callback):
    def loss(self, update):
        torch.testing.assert_close(update.online.head.output(update.hidden), update.q_values)
        taken = update.q_values.gather(1, update.batch.actions[:, None])[:, 0]
        return (taken - update.targets) ** 2


def test_a_callbacks_loss_replaces_the_built_in_one_in_the_logs_and_priorities_too(tmp_path):
    options = ("learner=torch", "replay.prioritized=true", "preprocess.clip_reward=none")
    own = fit(tmp_path / "own", *options, callbacks=[SquaredError()], base=LANES)
    built_in = fit(tmp_path / "mse", *options, "agent.loss=mse", base=LANES)
    torch.testing.assert_close(*(weights(it.policy().network) for it in (own, built_in)))
    np.testing.assert_allclose(*(it.metrics["train/loss"]["value"] for it in (own, built_in)))


def run_and_resume(tmp_path, *options):
    train(tmp_path / "whole", *options, base=LANES)
    train_with_stops(tmp_path / "cut", [52, 132], *options, base=LANES)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    return dqn.load_run(tmp_path / "whole")


@pytest.mark.slow
def test_bootstrapped_dqn_follows_one_head_and_masks_the_others(
    tmp_path, small_chunks_and_logs, monkeypatch
):
    from bootstrapped import Bootstrapped

    run = run_and_resume(tmp_path, "+callbacks.a._target_=bootstrapped.Bootstrapped")
    assert run.policy().q_values(np.zeros((1, 4, 36, 36), np.uint8)).shape == (1, 3)
    with closing(Folder(run.path)) as folder:
        masks = [each["extras"] for each in read_chunks(folder, read_state(run.path))]
    assert 0.4 < np.concatenate(masks, axis=1).mean() < 0.6

    class Opinionated(Bootstrapped):
        """Head k always takes action k, and head 0 is given no transitions."""

        def on_start(self, trainer):
            super().on_start(trainer)
            self.layer = trainer.agent.online.heads
            self.layer.bias.data.copy_(100 * torch.eye(3).flatten())
            self.first = self.layer.weight.detach().clone()

        def collect(self, trainer, steps):
            steps = super().collect(trainer, steps)
            steps.extras["mask"][:, 0] = False
            return steps

    options = ("replay.warmup_steps=0", "steps=120")
    run = fit(tmp_path / "heads", *options, callbacks=[own := Opinionated(heads=3)], base=LANES)
    actions = [set(each.actions.tolist()) for each in list(run.replay_episodes())[8:]]
    assert {len(each) for each in actions} == {1} and set.union(*actions) == {0, 1, 2}
    moved = (own.layer.weight != own.first).view(3, -1).any(dim=1)
    assert moved.tolist() == [False, True, True]


@pytest.mark.slow
def test_rnd_adds_a_bonus_that_fades_with_familiarity_and_leaves_scores_raw(tmp_path):
    options = ("+callbacks.a._target_=rnd.RND", "recipe=cleanrl", "steps=400")
    run = run_and_resume(tmp_path, *options, "+callbacks.a.width=16", "optimizer.lr=1e-3")
    rewards = np.concatenate([each.rewards[~each.terminal] for each in run.replay_episodes()])
    assert (rewards % 1 > 0).all() and (run.episodes["score"] % 2.5 == 0).all()
    first, *_, last = run.metrics["rnd/bonus"]["value"]
    assert first == pytest.approx(0.1, rel=0.2) and last < first / 2
