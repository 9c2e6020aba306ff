import numpy as np
import pytest
import torch

from dqn.algorithm.exploration import epsilon_at
from dqn.config.settings import ExplorationConfig
from tests.helpers import catch_loop, run_to_end, weights
from tests.support.agents import CATCH, record_calls


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("num_envs", "steps", "updates", "sync_steps"),
    [
        (1, 500, 100, [100, 200, 300, 400, 500]),
        (3, 501, 100, [102, 201, 300, 402, 501]),
        (8, 504, 101, [104, 200, 304, 400, 504]),
        (64, 512, 103, [128, 256, 320, 448, 512]),
    ],
)
def test_counts_of_updates_and_syncs(monkeypatch, num_envs, steps, updates, sync_steps):
    loop = catch_loop(f"env.num_envs={num_envs}", "steps=500")
    made, synced, batch_sizes = [], [], []
    record_calls(monkeypatch, made, loop.agent.optimizer, "step", lambda: loop.steps)
    record_calls(monkeypatch, synced, loop.agent, "sync_target", lambda: loop.steps)
    record_calls(
        monkeypatch,
        batch_sizes,
        loop.agent,
        "fit",
        lambda batch, *_: len(batch.actions),
    )
    run_to_end(loop)
    assert (loop.steps, loop.updates, loop.target_syncs) == (steps, updates, 5)
    # Update k falls due at step 100 + 4k, and is made in the vector step that reaches that step.
    assert made == [-(-(100 + 4 * k) // num_envs) * num_envs for k in range(1, updates + 1)]
    assert synced == sync_steps
    assert batch_sizes == [8] * updates


def test_updates_run_while_the_emulator_works_and_before_the_sync(monkeypatch):
    loop = catch_loop("env.num_envs=1", "steps=199")
    run_to_end(loop)
    order = []
    record_calls(monkeypatch, order, loop.envs, "send", lambda actions: "send")
    record_calls(monkeypatch, order, loop.envs, "recv", lambda: "recv")
    record_calls(monkeypatch, order, loop.agent.optimizer, "step", lambda: "update")
    record_calls(monkeypatch, order, loop.agent, "sync_target", lambda: "sync")
    loop.step()
    assert order == ["send", "update", "sync", "recv"]


def test_updates_due_before_replay_has_a_whole_transition_are_made_later():
    loop = catch_loop("replay.warmup_steps=0", "agent.n_step=5", "env.num_envs=8", "steps=80")
    run_to_end(loop)
    assert loop.updates == 20


def test_epsilon_by_hand():
    after_warmup = ExplorationConfig(1.0, 0.1, 1000, decay_after_warmup=True)
    epsilons = [epsilon_at(steps, after_warmup, 200) for steps in (0, 200, 700, 1200, 10**9)]
    assert epsilons == pytest.approx([1, 1, 0.55, 0.1, 0.1])
    from_the_start = ExplorationConfig(1.0, 0.1, 1000, decay_after_warmup=False)
    assert epsilon_at(500, from_the_start, 200) == pytest.approx(0.55)
    btr = ExplorationConfig(1.0, 0.1, 1000, False, schedule="exponential", stop_steps=3000)
    epsilons = [epsilon_at(steps, btr, 200) for steps in (0, 1000, 2000, 3000)]
    assert epsilons == pytest.approx([1, 0.43109, 0.22180, 0], abs=1e-5)


def test_each_environment_explores_on_its_own_at_rate_epsilon(monkeypatch):
    fixed = ["exploration.initial_epsilon=0.3", "replay.capacity=6400", "replay.warmup_steps=6400"]
    loop = catch_loop(*fixed, "env.num_envs=64", "steps=6400")
    with torch.no_grad():
        loop.agent.online.head.output.bias[2] = 100
    sent = []
    record_calls(monkeypatch, sent, loop.envs, "send", np.copy)
    run_to_end(loop)
    assert np.bincount(np.ravel(sent)) / 6400 == pytest.approx([0.1, 0.1, 0.8], abs=0.02)
    assert all(0 < (actions != 2).sum() < 32 for actions in sent)


def test_two_seeds_share_no_environment_seed(monkeypatch):
    seeds = []
    for seed in range(6):
        with monkeypatch.context() as patch:
            patch.setattr("dqn.replay.buffer.Replay.start", lambda self, frames: None)
            patch.setattr("tests.helpers.Catch.reset", lambda _, s: seeds.extend(s.values()))
            catch_loop(f"seed={seed}", "env.num_envs=64")
    assert len(set(seeds)) == 6 * 64


@pytest.mark.slow
def test_a_seed_repeats():
    loops = [catch_loop(f"seed={seed}") for seed in (0, 0, 1)]
    for loop in loops:
        run_to_end(loop)
    first, again, other = (weights(loop.agent.online) for loop in loops)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant",
    [
        "recipe=nature",
        "recipe=nature learner=compiled",
        "recipe=pqn agent.rollout_steps=8 learner=compiled",
        "recipe=rainbow network.atoms=11 network.value_range=[-1,1] learner=compiled",
        "recipe=quick agent.double=true agent.n_step=2 agent.update_every_steps=4",
        "recipe=rainbow network.atoms=11 network.value_range=[-1,1] network.noise_scale=0.5",
        "recipe=qrdqn network.quantiles=8 network.layer_norm=true",
        "recipe=iqn network.iqn_samples=4 agent.munchausen=true network.trunk=data_efficient",
    ],
)
def test_it_learns_to_catch(variant):
    scores = [episode.score for episode in run_to_end(catch_loop(*CATCH, *variant.split()))]
    assert np.mean(scores[:100]) < -0.2  # chance is -0.6
    assert np.mean(scores[-200:]) > 0.9
