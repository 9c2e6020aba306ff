"""Whole runs with code of the user's own: watchers, edited networks, and layers with modes."""

import signal
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, parametrizations, prune

import dqn
from dqn.errors import UserError
from dqn.policies.policy import Policy
from tests.helpers import TINY, catch_loop, documented, fit, run_to_end, weights
from tests.support import stored_code
from tests.support.graphs import RecordedGraph, pretend_cuda
from tests.support.resuming import VECTORS, record

PIXELS = (*TINY, "game=tests.toys:Lanes-v0", "steps=160", "log.every_steps=40")
OBSERVATIONS = np.random.default_rng(0).integers(256, size=(3, 4, 36, 36), dtype=np.uint8)


class Watches(dqn.Callback):
    affects_result = False

    def __init__(self, start=None, step=None):
        self.start, self.step = start, step

    def on_start(self, trainer):
        self.kept = self.start and self.start(trainer.agent)

    def on_step(self, trainer):
        if self.step and trainer.updates:
            self.step(self.kept)


class WatchesUpdates(Watches):
    def after_update(self, update):
        update.online(update.batch.observations)  # which draws noise, in a noisy network
        self.expected = update.online.features(update.batch.observations), update.features


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "option", ["learner=auto", "learner=torch", "recipe=iqn", "recipe=rainbow"]
)
def test_a_watcher_sees_the_real_weights_however_it_keeps_them_and_changes_no_bit(tmp_path, option):
    seen, options = [], (option, "optimizer.lr=1e-6", "env.num_envs=8")
    watcher = WatchesUpdates(
        lambda agent: list(agent.online.parameters()).copy,
        lambda kept: seen.append(parameters_to_vector(kept()).detach().clone()),
    )
    run = fit(tmp_path / "watched", *options, callbacks=[watcher], base=PIXELS)
    plain = fit(tmp_path / "plain", *options, base=PIXELS)
    assert record(run.path)["policies"] == record(plain.path)["policies"]
    assert torch.equal(seen[-1], weights(run.policy("last").network))
    assert not any(map(torch.equal, seen, seen[1:]))
    torch.testing.assert_close(*watcher.expected, atol=1e-4, rtol=0)


def hooks(agent):
    return agent.online.conv2.register_forward_hook(lambda *_: None)


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("option", "start", "step", "message"),
    [
        ("learner=auto", hooks, None, "on_start left a hook"),
        (
            "learner=auto",
            lambda it: it.online,
            lambda it: it.conv1.bias.grad.sum(),
            "weight's grad",
        ),
        ("recipe=iqn", hooks, None, "on_start left a hook"),
        ("learner=auto", lambda it: it.online.conv1.bias.register_hook(print), None, "left a hook"),
        ("learner=auto", lambda it: it.online.conv1.bias.data, torch.zero_, "on_step changed"),
        ("learner=torch", lambda it: it.online.conv1.requires_grad_(False), None, "changed the"),
        ("learner=torch", lambda it: it.optimizer, lambda it: it.reset(), "on_step changed"),
    ],
)
def test_a_watcher_is_refused_what_would_be_untrue(tmp_path, option, start, step, message):
    with pytest.raises(UserError, match=message):
        fit(tmp_path, option, callbacks=[Watches(start, step)], base=PIXELS)


@pytest.mark.slow
def test_under_graphs_a_watchers_hook_runs_in_every_update(tmp_path, monkeypatch):
    pretend_cuda(monkeypatch)
    calls = []
    watcher = Watches(lambda agent: agent.online.conv1.bias.register_hook(calls.append))
    run = fit(tmp_path / "watched", "learner=torch", callbacks=[watcher], base=PIXELS)
    plain = fit(tmp_path / "plain", "learner=torch", base=PIXELS)
    assert len(calls) == run.summary["updates"] == 15
    assert record(run.path)["policies"] == record(plain.path)["policies"]


def use_tanh(network):
    network.relu1 = nn.Tanh()


def silence(network):
    network.conv3.register_forward_hook(lambda _, inputs, outputs: 0.5 * outputs)


def only_look(network):
    network.conv3.register_forward_hook(lambda *_: None)


def prune_and_freeze(network):
    prune.l1_unstructured(network.conv2, "weight", 0.5)
    network.conv1.requires_grad_(False)


def attach_and_normalize(network):
    network.probe = nn.Linear(2, 2)
    parametrizations.spectral_norm(network.conv3)


def prune_for_good(network):
    prune.l1_unstructured(network.conv2, "weight", 0.5)
    prune.remove(network.conv2, "weight")


class Edits(dqn.Callback):
    """Makes its change part of the way through."""

    stop_steps = None

    def __init__(self, edit, redoes=False):
        self.edit, self.redoes, self.is_done = edit, redoes, False

    def on_start(self, trainer):
        self.network = trainer.agent.online

    def on_step(self, trainer):
        if trainer.steps == 112:
            self.edit(self.network)
            self.is_done = True
        if trainer.steps == self.stop_steps:
            signal.raise_signal(signal.SIGINT)

    def state_dict(self):
        return {"is_done": self.is_done}

    def load_state_dict(self, state):
        self.is_done = state["is_done"]
        if self.is_done and self.redoes:
            self.edit(self.network)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "needs_code"),
    [(use_tanh, True), (silence, True), (only_look, False), (prune_and_freeze, False)],
)
def test_evaluations_and_policy_files_play_the_network_that_trained(
    tmp_path, monkeypatch, edit, needs_code
):
    played, q_values, callback = [], Policy.q_values, Edits(edit)
    monkeypatch.setattr(Policy, "q_values", lambda *it: played.append(it[0]) or q_values(*it))
    run = fit(tmp_path, "eval.episodes=1", callbacks=[callback], base=PIXELS)
    expected = callback.network(torch.from_numpy(OBSERVATIONS)).detach()
    np.testing.assert_allclose(q_values(played[0], OBSERVATIONS), expected, atol=1e-6)
    if needs_code:
        with pytest.raises(UserError, match=r"A callback changed the network.*network=module"):
            run.policy()
    for named in (edit, f"{__name__}.{edit.__name__}") if needs_code else [None]:
        policy = dqn.load_policy(tmp_path, network=named)
        np.testing.assert_allclose(policy.q_values(OBSERVATIONS), expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "redoes"),
    [
        (prune_and_freeze, False),
        (prune_and_freeze, True),
        (use_tanh, True),
        (silence, True),
        (attach_and_normalize, True),
    ],
)
def test_a_run_whose_network_changed_on_the_way_resumes_exactly(tmp_path, edit, redoes):
    fit(tmp_path / "whole", callbacks=[Edits(edit, redoes)], base=PIXELS)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Edits, "stop_steps", 132)
        fit(tmp_path / "cut", callbacks=[Edits(edit, redoes)], base=PIXELS)
    if edit is not prune_and_freeze:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Edits, "load_state_dict", lambda *_: None)
            with pytest.raises(UserError, match="has to make the change again"):
                fit(tmp_path / "cut", callbacks=[Edits(edit, redoes)], base=PIXELS)
    fit(tmp_path / "cut", callbacks=[Edits(edit, redoes)], base=PIXELS)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


class ResetsLayers(dqn.Callback):
    stop_steps = None

    def on_start(self, trainer):
        self.mean = torch.zeros(())
        trainer.agent.online.conv2.register_forward_hook(self.keep_mean)

    def keep_mean(self, module, inputs, outputs):
        self.mean = 0.9 * self.mean + 0.1 * outputs.detach().mean()

    def on_step(self, trainer):
        online, target = trainer.agent.online, trainer.agent.target
        if trainer.steps == 112:
            fresh = trainer.agent.fresh_network()
            online.conv1, online.head = fresh.conv1, fresh.head
            self.fresh = weights(fresh.conv1)
            prune_for_good(online)
        if trainer.steps == 116:
            assert torch.equal(weights(target.conv1), self.fresh)
        if trainer.steps == self.stop_steps:
            signal.raise_signal(signal.SIGINT)

    def extra_loss(self, update):
        return self.mean * update.q_values.mean()

    def state_dict(self):
        return {"mean": self.mean}

    def load_state_dict(self, state):
        self.mean = state["mean"]


@pytest.mark.slow
def test_fresh_layers_and_a_hooks_state_depend_on_no_resume_and_no_logging(tmp_path, monkeypatch):
    own = ("optimizer.custom._target_=torch.optim.Adam", "learner=torch")
    whole = fit(tmp_path / "whole", *own, callbacks=[ResetsLayers()], base=PIXELS)
    monkeypatch.setattr(ResetsLayers, "stop_steps", 132)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "cut", *own, "log.every_steps=4", callbacks=[ResetsLayers()], base=PIXELS)
    cut = fit(tmp_path / "cut", *own, callbacks=[ResetsLayers()], base=PIXELS)
    assert torch.equal(weights(cut.policy().network), weights(whole.policy().network))


def test_the_manuals_watcher_may_first_look_after_an_update(tmp_path):
    exec(documented("extending.md").rpartition("run = ")[0], names := {})
    run = fit(tmp_path, "steps=400", callbacks=[names["ActionGap"]()], base=PIXELS)
    assert run.summary["path"] == "fused" and run.metrics["mine/q_gap"]["value"][-1] > 0


class WithModes(nn.Module):
    calls = None

    def __init__(self, observation_shape, num_actions):
        super().__init__()
        size = int(np.prod(observation_shape))
        self.norm, self.drop = nn.BatchNorm1d(size), nn.Dropout()
        self.output = nn.Linear(size, num_actions)

    def forward(self, observations):
        modes = (self.norm.training, self.drop.training, self.output.training)
        self.calls.add((torch.is_grad_enabled(), *modes))
        return self.output(self.drop(self.norm(observations.flatten(1) / 255)))


def test_acting_and_bootstrapping_are_in_evaluation_mode_but_for_the_noise(monkeypatch):
    monkeypatch.setattr(WithModes, "calls", calls := set())
    base = [each for each in TINY if not each.startswith("network.")]
    monkeypatch.setattr("tests.helpers.TINY", base)
    own = f"network.custom._target_={__name__}.WithModes"
    loop = catch_loop(own, "network.noisy=true", "agent.double=true", "steps=200")
    calls.clear()
    run_to_end(loop)
    assert calls == {(True, True, True, True), (False, False, False, True)}
    assert loop.agent.online.custom.module.norm.num_batches_tracked == loop.updates


@pytest.mark.parametrize("learner", ["compiled", "torch"])
def test_the_weights_of_a_custom_loss_are_trained(learner):
    own = f"agent.custom_loss._target_={stored_code.__name__}.ScaledLoss"
    loop = catch_loop(own, f"learner={learner}", "steps=120")
    run_to_end(loop)
    assert loop.agent.trained_weights()["own_loss.function.log_scale"] < -1e-3


class Anneals:
    calls = 0

    def __call__(self, q_values, actions, targets):
        Anneals.calls += 1
        return (q_values.gather(1, actions[:, None])[:, 0] - targets) ** 2


@pytest.mark.parametrize(("capturable", "calls"), [(False, 10), (True, 3)])
def test_a_custom_loss_runs_outside_graphs_unless_it_allows_them(monkeypatch, capturable, calls):
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(Anneals, "capturable", capturable, raising=False)
    loop = catch_loop(f"agent.custom_loss._target_={__name__}.Anneals", "steps=140")
    monkeypatch.setattr(Anneals, "calls", 0)
    run_to_end(loop)
    assert Anneals.calls == calls and RecordedGraph.replays


class Penalizes(dqn.Callback):
    def extra_loss(self, update):
        return 1000 * update.q_values.square().mean()

    def after_update(self, update):
        self.norm = torch.cat([each.grad.flatten() for each in update.online.parameters()]).norm()


def test_the_logged_gradient_norm_is_that_of_the_real_update(tmp_path):
    run = fit(tmp_path, "steps=120", callbacks=[callback := Penalizes()], base=PIXELS)
    assert run.metrics["train/gradient_norm"]["value"][-1] == pytest.approx(
        callback.norm.item(), rel=1e-5
    )


@pytest.mark.slow
def test_runs_in_two_threads_repeat(tmp_path):
    def noisy(name, seed):
        fit(tmp_path / name, "network.noisy=true", f"seed={seed}", "steps=600", base=VECTORS)

    state = torch.get_rng_state()
    threads = [threading.Thread(target=noisy, args=(f"thread{seed}", seed)) for seed in (0, 1)]
    for action in ("start", "join"):
        for thread in threads:
            getattr(thread, action)()
    assert torch.equal(torch.get_rng_state(), state)
    for seed in (0, 1):
        noisy(f"alone{seed}", seed)
        assert record(tmp_path / f"thread{seed}") == record(tmp_path / f"alone{seed}")
