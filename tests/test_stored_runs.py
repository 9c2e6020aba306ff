"""Run folders of earlier releases. They must open, play and continue for good.

Never regenerate them. All were stopped at step 240 of 400, with replay wrapped around.
"""

import shutil

import numpy as np
import pytest

import dqn
from dqn.evaluation.rollouts import play
from dqn.reporting.runs import read_runs
from dqn.storage.run_dir import LAST_POLICY
from dqn.system.seeding import RngStream
from dqn.training.checkpoint import read_state
from tests.helpers import scalars, train
from tests.support import stored_code
from tests.support.policies import FIXTURES


def only_keys_of(old, new):
    return {key: only_keys_of(old[key], new[key]) for key in old} if isinstance(old, dict) else new


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "q_values"),
    [
        ("run_v1_nature", [0.391297, 0.375389, -0.211254, 0.262779]),
        ("run_v1_rainbow", [0.347716, -0.556619, 0.402673, 0.612456]),
    ],
)
def test_a_version_1_run_opens_plays_and_continues(tmp_path, capsys, name, q_values):
    run = shutil.copytree(FIXTURES / name, tmp_path / "run")
    policy = dqn.load_policy(run / LAST_POLICY)
    stack = (np.arange(4 * 36 * 36) % 251).astype(np.uint8).reshape(1, 4, 36, 36)
    assert policy.q_values(stack)[0].tolist() == pytest.approx(q_values, abs=1e-5)
    assert play(policy, 1, seed=0, stream=RngStream.EVALUATION, num_envs=1)[0].steps == 20
    [read], _ = read_runs([run])
    assert (read.summary.status, set(read.curves)) == ("interrupted", {"training", "evaluation"})

    # Saved again at once, it holds all that it did.
    before, games = read_state(run), (run / "episodes.csv").read_text()
    train(run, "steps=240", base=["game=Breakout", "device=cpu"])
    after = read_state(run)
    del before["loop"]["seconds"], after["loop"]["seconds"]
    for part in ("loop", "replay"):
        np.testing.assert_equal(only_keys_of(before[part], after[part]), before[part])

    summary = train(run, "steps=400", base=["game=Breakout", "device=cpu"])
    assert (summary["status"], summary["steps"], summary["updates"]) == ("finished", 400, 75)
    assert (run / "episodes.csv").read_text().startswith(games)
    assert [step for step, _ in scalars(run)["eval/mean_score"]] == [200, 240, 400]
    assert "unfinished episodes are truncated" not in capsys.readouterr().out


def continue_with_its_code(run, steps):
    overrides, callbacks = {"steps": steps, "device": "cpu", "run_dir": run}, []
    if run.name == "run_v1_callback":
        callbacks.append(stored_code.Shrinks(0.9))
    else:
        overrides["recipe"] = "cleanrl"
        overrides["callbacks.probe._target_"] = f"{stored_code.__name__}.PredictsReward"
        overrides["agent.custom_loss._target_"] = f"{stored_code.__name__}.ScaledLoss"
    return dqn.Trainer("Breakout", overrides.pop("recipe", "nature"), overrides, callbacks).fit()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "metric", "q_values"),  # those that the release which stored it went on to
    [
        ("run_v1_callback", "shrinks/calls", [0.212647, 0.068039, 0.242122, 0.056254]),
        ("run_v1_extra_loss", "probe/loss", [0.180804, -0.002840, 0.215246, -0.037053]),
    ],
)
def test_a_run_with_a_stateful_callback_opens_and_continues(tmp_path, name, metric, q_values):
    path = shutil.copytree(FIXTURES / name, tmp_path / name)
    stored, before = dqn.load_run(path), read_state(path)
    assert [len(each.actions) for each in stored.replay_episodes()] == [14] * 4 + [30] * 4
    assert stored.metrics[metric]["step"].tolist()[-2:] == [160, 240]
    tables = {each.name: each.read_text() for each in path.glob("*.csv")}

    continue_with_its_code(path, steps=240)
    del before["loop"]["seconds"]
    parts = {part: before[part] for part in ("loop", "replay", "callbacks")}
    np.testing.assert_equal(only_keys_of(parts, read_state(path)), parts)

    run = continue_with_its_code(path, steps=400)
    assert len(tables) == 3
    assert all((path / file).read_text().startswith(text) for file, text in tables.items())
    assert run.metrics[metric]["step"].tolist()[-3:] == [240, 320, 400]
    stack = (np.arange(4 * 36 * 36) % 251).astype(np.uint8).reshape(1, 4, 36, 36)
    # Under prioritized replay, a last bit that differs changes which transitions are drawn.
    tolerance = 4e-3 if run.config.replay.prioritized else 1e-4
    assert run.policy("last").q_values(stack)[0].tolist() == pytest.approx(q_values, abs=tolerance)
