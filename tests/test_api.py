"""`dqn.Trainer`, `dqn.load_run` and `dqn.evaluate_policy`, from a program."""

import signal
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import numpy as np
import pytest
import torch

import dqn
from dqn.training import checkpoint
from tests.helpers import documented, fit, train
from tests.support.policies import evaluate
from tests.support.resuming import VECTORS, record


def switches():
    flushes = torch.tensor(1e-30).mul(1e-10).item() == 0
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return torch.get_num_threads(), flushes, handlers, torch.get_rng_state().tolist()


def test_it_is_the_commands_run_and_leaves_the_process_as_it_was(tmp_path):
    options = ("steps=160", "eval.episodes=2", "threads=2")
    train(tmp_path / "command", *options, base=VECTORS)
    torch.set_flush_denormal(False)
    torch.set_num_threads(1)
    before = switches()
    run = fit(tmp_path / "python", *options, base=VECTORS)
    result = dqn.evaluate_policy(run.policy(), episodes=3, seed=1)
    assert switches() == before
    assert record(run.path) == record(tmp_path / "command")
    by_command = evaluate(run.path, "episodes=3", "seed=1", f"out={tmp_path}/a.json")
    assert result.items() < by_command.items()

    loaded = dqn.load_run(str(run.path))
    assert (loaded.summary, loaded.config.optimizer.lr) == (run.summary, 2.5e-4)
    assert len(loaded.episodes["score"]) == run.summary["episodes"] > 0
    assert loaded.evaluations["step"].tolist() == [160]


def test_a_loop_over_seeds_frees_each_run_before_the_next(tmp_path):
    networks, alive = weakref.WeakSet(), []

    class Counts(dqn.Callback):
        def on_start(self, trainer):
            networks.add(trainer.agent.online)
            alive.append(len(networks))

    for seed in range(3):
        overrides = {"steps": 8, "seed": seed, "eval.episodes": 0, "run_dir": tmp_path / str(seed)}
        dqn.Trainer("CartPole-v1", "vector", overrides, [Counts()]).fit()
    assert alive == [1, 1, 1]


def test_in_a_thread_and_inside_another_hydra_application(tmp_path):
    (tmp_path / "theirs.yaml").write_text("answer: 42")
    with (
        hydra.initialize_config_dir(str(tmp_path), version_base="1.2"),
        ThreadPoolExecutor() as pool,
    ):
        run = pool.submit(fit, tmp_path / "run", "steps=8", base=VECTORS).result()
        assert pool.submit(dqn.evaluate_policy, run.policy(), 1).result()["episodes"] == 1
        assert hydra.compose("theirs").answer == 42
        assert str(hydra.version.getbase()) == "1.2"


def test_overrides_may_be_nested_and_of_numpys_types():
    overrides = {
        "optimizer": {"lr": np.float64(1e-4)},
        "preprocess": "pillow",
        "network.channels": np.array([1, 2, 3]),
        "agent.double": True,
        "run_dir": Path('~/a "b", (c)=1'),
    }
    config = dqn.Trainer("ALE/Pong-v5", "c51", overrides).config
    found = (
        config.optimizer.lr,
        config.preprocess.name,
        config.network.channels,
        config.agent.double,
    )
    assert found == (1e-4, "pillow", [1, 2, 3], True)
    assert config.run_dir == str(Path.home() / 'a "b", (c)=1')


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dqn.Trainer("Pong", overrides={"gamma": 1}), "Did you mean agent.discount"),
        (lambda: dqn.Trainer("Pong", overrides={"env": "Pong"}), "a group .* Did you mean game"),
        (lambda: dqn.Trainer("Pong", "fast"), "quick"),
        (lambda: dqn.Trainer("Pong", overrides={"agent.target_tau": 2}), "target_tau=2"),
        (lambda: dqn.load_run("."), "is not a run"),
        (lambda: dqn.evaluate_policy("runs/a"), "is not a policy"),
    ],
)
def test_a_mistake_raises_a_value_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class CtrlC(dqn.Callback):
    affects_result = False

    def on_step(self, trainer):
        signal.raise_signal(signal.SIGINT)


def test_ctrl_c_saves_and_then_raises(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path, callbacks=[CtrlC()], base=VECTORS)
    assert dqn.load_run(tmp_path).summary["status"] == "interrupted"
    assert fit(tmp_path, "steps=8", base=VECTORS).summary["steps"] == 8


class KeepsReplay(dqn.Callback):
    def on_end(self, trainer, summary):
        replay = trainer._loop.replay
        self.batch = replay.transitions(replay.indices_in(replay.complete_vector_steps))


def rows(batch):
    return Counter(
        zip(*([each.numpy().tobytes() for each in column] for column in batch), strict=True)
    )


@pytest.mark.parametrize("padding", ["zero", "repeat"])
def test_the_stored_replay_is_read_as_the_transitions_that_training_had(
    tmp_path, monkeypatch, padding
):
    monkeypatch.setattr(checkpoint, "_CHUNK_STEPS", 34)
    options = ("game=tests.toys:VectorLanes-v0", f"preprocess.padding={padding}", "steps=120")
    run = fit(tmp_path, *options, callbacks=[kept := KeepsReplay()], base=VECTORS)
    chunks = list(run.replay_transitions(chunk_size=3))
    assert max(len(chunk.actions) for chunk in chunks) == 3
    assert sum(map(rows, chunks), Counter()) == rows(kept.batch)
    episodes = list(run.replay_episodes())[: run.summary["episodes"]]
    assert [len(each.actions) for each in episodes] == run.episodes["episode_steps"].tolist()
    assert [each.truncated for each in episodes] == run.episodes["timed_out"].tolist()


@pytest.mark.slow
def test_the_documented_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(documented("python.md").replace("20_000", "1_100"), names := {})
    assert names["result"]["episodes"] == 30
    exec(documented("extending.md").replace("20_000", "1_200"), names)
    assert names["run"].metrics["mine/q_gap"]["value"][-1] >= 0
