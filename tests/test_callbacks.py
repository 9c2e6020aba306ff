"""Callbacks, between steps and inside updates; and the examples, as they stand in examples/."""

import errno
import importlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import dqn
from dqn.augmentation import RandomShift
from dqn.callbacks.hooks import Hooks
from dqn.callbacks.stored_state import decode, encode
from dqn.errors import UserError
from dqn.storage import serialization
from dqn.training.diagnostics import diagnose
from tests.helpers import catch_loop, fit, run_to_end, scalars, train, weights
from tests.support.agents import random_transitions
from tests.support.graphs import RecordedGraph, pretend_cuda
from tests.support.resuming import VECTORS, record, train_with_stops

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture(autouse=True)
def examples_can_be_imported(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


class Watcher(dqn.Callback):
    affects_result = False

    def __init__(self):
        self.calls = []

    def on_start(self, trainer):
        self.calls.append("start")

    def on_step(self, trainer):
        trainer.log("mine/steps", trainer.steps)
        if len(trainer.replay):
            trainer.agent.online(trainer.replay.sample(2).observations).sum().backward()
            if trainer.steps % 8:
                trainer.agent.online.zero_grad()

    def on_log(self, trainer, scalars):
        self.calls.append(("log", trainer.steps, scalars["mine/steps"]))

    def on_evaluation(self, trainer, result):
        self.calls.append(("evaluation", result["step"]))

    def on_end(self, trainer, summary):
        self.calls.append(summary["status"])


def test_a_callback_that_watches_keeps_the_compiled_learner_and_every_bit(tmp_path):
    options = ("steps=160", "log.every_steps=80", "eval.episodes=1", "eval.max_episode_frames=8")
    plain, watcher = fit(tmp_path / "plain", *options), Watcher()
    run = fit(tmp_path / "watched", *options, callbacks=[watcher])
    assert run.config.learner == "compiled"
    assert record(run.path)["policies"] == record(plain.path)["policies"]
    logs = [("log", 80, 42), ("log", 160, 122)]  # the means of 4 to 80, and of 84 to 160
    assert watcher.calls == ["start", *logs, ("evaluation", 160), "finished"]
    assert scalars(run.path)["mine/steps"] == [(80, 42), (160, 122)]
    assert run.metrics["mine/steps"]["value"].tolist() == [42, 122]


class LogsAnything(dqn.Callback):
    @torch.inference_mode()
    def on_step(self, trainer):
        trainer.log("mine/tensor", torch.tensor([1, 2]) * trainer.steps)
        trainer.log("mine/array", np.float32(0.5))

    def after_update(self, update):
        with pytest.raises(AttributeError, match="no effect"):
            update.losses = 0
        assert update.batch is update.batch and not hasattr(update, "loses")


def test_a_callback_may_log_any_number_in_any_mode(tmp_path):
    options = ("steps=120", "log.every_steps=40")
    run = fit(tmp_path, *options, callbacks=[LogsAnything()], base=VECTORS)
    assert run.metrics["mine/tensor"]["value"].tolist() == [33, 93, 153]
    assert run.metrics["mine/array"]["value"].tolist() == [0.5] * 3


class Stops(dqn.Callback):
    def __init__(self, at_steps):
        self.at_steps = at_steps

    def on_step(self, trainer):
        if trainer.steps == self.at_steps:
            trainer.stop()


def test_a_run_that_stops_early_is_finished_until_it_is_extended(tmp_path):
    for steps, reached in [(400, 40), (400, 40), (404, 404)]:
        run = fit(
            tmp_path, f"steps={steps}", "eval.episodes=1", callbacks=[Stops(40)], base=VECTORS
        )
        assert (run.summary["steps"], run.summary["status"]) == (reached, "finished")
        assert run.summary["last_eval"]["step"] == reached
    with pytest.raises(UserError, match="at_steps: 40 in the run, 80 now"):
        fit(tmp_path, "steps=500", callbacks=[Stops(80)], base=VECTORS)
    with pytest.raises(UserError, match=r"was given a .*Stops in Python"):
        train(tmp_path, "steps=500", base=VECTORS)


def test_a_callbacks_arguments_are_part_of_the_runs_name():
    choices = ([], [Watcher()], [Stops(1)], [Stops(2)])
    names = [dqn.Trainer("Pong", callbacks=each).config.run_dir for each in choices]
    assert (names[0], len(set(names))) == (names[1], 3)


class Idea(dqn.Callback):
    scale = 1

    def __init__(self, coef, *more, **named):
        self._coef = coef


def test_any_two_arguments_give_two_folders_however_they_are_kept():
    values = [0.1, 10.0, "a b", "ab", "AB", [1, 2], "1x2", {"k": 1}, {"k": 2}, np.arange(3), None]
    ideas = [*map(Idea, values), Idea(0.1, 2), Idea(0.1, other=Path("a")), Idea(0.1)]
    ideas[-1].scale = 2
    names = [dqn.Trainer("Pong", callbacks=[each]).config.run_dir for each in ideas]
    assert len(set(names)) == len(ideas)
    assert dqn.Trainer("Pong", callbacks=[Idea(coef=0.1)]).config.run_dir == names[0]


def test_an_argument_that_cannot_be_named_needs_a_folder(tmp_path):
    with pytest.raises(UserError, match=r"given an object as `coef`.*give a run_dir"):
        dqn.Trainer("Pong", callbacks=[Idea([lambda: 1])])
    assert fit(tmp_path, "steps=8", callbacks=[Idea(len)], base=VECTORS).summary["steps"] == 8


class Fails(dqn.Callback):
    def __init__(self, how):
        self.how = how

    def on_step(self, trainer):
        if self.how == "exit":
            sys.exit(3)
        raise OSError(errno.ENOSPC, "No space left on device", "mine.csv")


@pytest.mark.parametrize(
    ("how", "kind", "cause"),
    [("exit", SystemExit, "sys.exit(3)"), ("disk", UserError, "Fails.on_step could not write")],
)
def test_a_callback_that_ends_the_run_leaves_the_true_status(tmp_path, how, kind, cause):
    with pytest.raises(kind):
        fit(tmp_path, callbacks=[Fails(how)], base=VECTORS)
    summary = dqn.load_run(tmp_path).summary
    assert summary["status"] == "failed" and cause in summary["error"]


def test_state_comes_back_as_it_was_and_needs_no_pickle():
    optimizer = torch.optim.Adam([weight := nn.Parameter(torch.ones(2))])
    weight.sum().backward()
    optimizer.step()
    state = {"a/b": [np.arange(3), (1, "x", None)], "optimizer": optimizer.state_dict(), 7: {}}
    state["activations"] = torch.tensor([0.1, 1e30], dtype=torch.bfloat16)
    stored = serialization.unpack(serialization.pack(encode(state, "mine")))
    assert repr(decode(stored, torch.device("cpu"))) == repr(state)
    with pytest.raises(UserError, match="of mine holds a set"):
        encode(state | {"set": {1}}, "mine")


class Misspelt(dqn.Callback):
    def on_steps(self, trainer): ...


class Unscaled(dqn.Callback):
    def transform_batch(self, batch):
        return batch._replace(next_observations=batch.next_observations.float())


class WrongShape(dqn.Callback):
    def extra_loss(self, update):
        return update.q_values[:, :1]


@pytest.mark.parametrize(
    ("callback", "options", "message"),
    [
        (Misspelt(), "steps=8", "on_steps would never be called"),
        (Watcher, "steps=8", "not an instance"),
        (WrongShape(), "steps=120", r"shape \[8\], and it returned \[8, 1\]"),
        (Unscaled(), "steps=120", "transform_batch returned pixels as floats up to 2[0-9][0-9]"),
        (dqn.Callback(), "callbacks.a=b", "write it as"),
    ],
)
def test_a_mistake_is_named(tmp_path, callback, options, message):
    with pytest.raises(UserError, match=message):
        fit(tmp_path, options, callbacks=[callback])


class AlsoTheUsualLoss(dqn.Callback):
    """With a discount of 0, the target is the reward."""

    def extra_loss(self, update):
        taken = update.q_values.gather(1, update.batch.actions[:, None])[:, 0]
        return (taken - update.sequence.rewards[:, 0]) ** 2

    def after_update(self, update):
        self.gradient = update.online.conv1.weight.grad.clone()


class NoLoss(AlsoTheUsualLoss):
    def extra_loss(self, update):
        return None


def test_an_extra_loss_adds_its_gradient_and_an_idle_hook_changes_no_bit():
    options = ("recipe=cleanrl", "agent.discount=0", "replay.prioritized=true", "steps=104")
    twice, once = AlsoTheUsualLoss(), NoLoss()
    loops = [catch_loop(*options, callbacks=each) for each in ([twice], [once], [])]
    for loop in loops:
        run_to_end(loop)
    assert once.gradient.norm() > 0
    torch.testing.assert_close(twice.gradient, 2 * once.gradient)
    assert torch.equal(*(weights(loop.agent.online) for loop in loops[1:]))


def test_each_callback_gets_a_sequence_of_its_own_length():
    lengths = set()

    class Looks(dqn.Callback):
        def after_update(self, update):
            lengths.add((self.sequence_steps, *(each.shape[1] for each in update.sequence[:2])))

    (longer := Looks()).sequence_steps = 3
    run_to_end(catch_loop("steps=104", callbacks=[Looks(), longer]))
    assert lengths == {(1, 2, 1), (3, 4, 3)}


def test_a_callback_that_was_edited_in_a_notebook_is_noticed(tmp_path, capsys):
    class Idea(dqn.Callback):
        def on_step(self, trainer):
            return 1

    Idea.__module__ = "__main__"
    for _ in range(2):
        fit(tmp_path, "steps=8", callbacks=[Idea()], base=VECTORS)
        Idea.on_step = Stops.__init__
    assert capsys.readouterr().out.count("Idea.py changed since") == 1


def test_a_shift_is_a_crop_of_the_padded_stack_and_never_reaches_acting():
    torch.manual_seed(0)
    observations, found = torch.randint(1, 256, (200, 2, 9, 7), dtype=torch.uint8), set()
    padded = nn.functional.pad(observations / 255, [2] * 4, mode="replicate")
    shifted = RandomShift(pixels=2)(observations)
    for one, whole in zip(shifted, padded, strict=True):
        ratios = {(y, x): one / whole[:, y : y + 9, x : x + 7] for y, x in np.ndindex(5, 5)}
        [place] = [key for key, each in ratios.items() if each.std() < 1e-5]
        assert 0.899 < ratios[place].mean() < 1.101
        found.add(place)
    assert len(found) == 25

    loop, kinds = catch_loop("recipe=drq", "steps=104", "exploration.initial_epsilon=0"), set()
    loop.agent.online.conv1.register_forward_pre_hook(
        lambda _, inputs: kinds.add((len(inputs[0]), inputs[0].dtype))
    )
    run_to_end(loop)
    assert kinds == {(4, torch.uint8), (8, torch.float32)}


def test_a_shift_moves_the_channels_of_a_colour_frame_together():
    observations, shifted = torch.randint(256, (20, 2, 3, 9, 7), dtype=torch.uint8), []
    for each in (observations, observations.movedim(2, 4), observations.flatten(1, 2)):
        torch.manual_seed(0)
        shifted.append(RandomShift()(each))
    first, last, as_grey = shifted
    assert torch.equal(first.flatten(1, 2), as_grey)
    assert torch.equal(last.movedim(4, 2), first)


@pytest.mark.slow
def test_double_dqn_changes_nothing_while_the_target_is_a_copy():
    def weights(*settings):
        loop = catch_loop(
            "recipe=drq", "steps=140", "optimizer.lr=0.01", "agent.n_step=1", *settings
        )
        run_to_end(loop)
        return torch.cat([each.flatten() for each in loop.agent.online.parameters()])

    assert torch.equal(weights(), weights("agent.double=false"))
    lagging = "agent.target_tau=0.01"
    assert not torch.equal(weights(lagging), weights(lagging, "agent.double=false"))


def test_the_diagnostics_by_hand():
    agent, batch = catch_loop("recipe=cleanrl").agent, random_transitions(8)
    with torch.no_grad():
        for layer in (
            agent.online.conv1,
            agent.online.conv2,
            agent.online.conv3,
            agent.online.head.hidden,
        ):
            layer.weight.abs_()
            layer.bias.fill_(1)[:2] = -1e9
        y = batch.returns + batch.discounts * agent.target(batch.next_observations).amax(dim=1)
    found = diagnose(agent, agent.online, batch, is_categorical=False)
    errors = y - agent.online(batch.observations)[range(8), batch.actions]
    errors.square().mean().backward()
    norm = torch.cat([each.grad.flatten() for each in agent.online.parameters()]).norm()
    expected = [norm.item(), errors.abs().mean().item(), 8 / (4 + 8 + 8 + 16)]
    assert list(found.values()) == pytest.approx(expected, rel=1e-5)


class Anneals(dqn.Callback):
    def on_step(self, trainer):
        if trainer.steps == 120:
            trainer.replay.set_horizon(n_step=1, discount=0.5)
            trainer.agent.optimizer.lr /= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ("redo.ReDo +callbacks.a.every_updates=10", "redo/recycled_share"),
        ("resets.Resets +callbacks.a.every_updates=10 recipe=rainbow", "resets/count"),
        ("spr.SelfPrediction +callbacks.a.width=8 replay.prioritized=true", "spr/loss"),
        (f"{__name__}.Anneals agent.n_step=3", "train/loss"),
    ],
)
def test_an_example_changes_the_run_and_resumes_exactly(tmp_path, options, metric):
    own, *rest = f"+callbacks.a._target_={options} steps=200 log.every_steps=100".split()
    train(tmp_path / "plain", *(each for each in rest if not each.startswith("+")))
    train(tmp_path / "whole", own, *rest)
    train_with_stops(tmp_path / "cut", [152], own, *rest)
    plain, whole, cut = (record(tmp_path / name) for name in ("plain", "whole", "cut"))
    assert cut == whole
    assert whole["policies"] != plain["policies"]
    assert dqn.load_run(tmp_path / "whole").metrics[metric]["value"][-1] > 0


@pytest.mark.slow
def test_a_module_of_ones_own_is_trained_and_its_hooks_can_be_captured(monkeypatch):
    def trained():
        callback = importlib.import_module("spr").SelfPrediction(sequence_steps=2, width=8)
        loop = catch_loop("steps=160", callbacks=[callback])
        Hooks(loop, {"spr": callback}).call("on_start")
        first = weights(callback.predict)
        run_to_end(loop)
        assert not torch.equal(weights(callback.predict), first)
        return weights(callback.predict), loop.agent.user.take_logged()

    eager = trained()
    pretend_cuda(monkeypatch)
    torch.testing.assert_close(trained(), eager, atol=0, rtol=0)
    assert RecordedGraph.replays > 20


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((EXAMPLES / "from_training_to_a_figure.ipynb").read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    exec(code.replace("30_000, 2", "1_100, 1"), names := {})
    assert [len(line.get_xdata()) for line in names["axes"].lines] == [10, 10]
    assert (tmp_path / "polyak.pdf").exists()
