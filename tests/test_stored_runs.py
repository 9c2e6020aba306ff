"""Run folders of the first release. They must open, play and continue for good.

Never regenerate them. Both were stopped at step 240 of 400, with replay wrapped around.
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
from tests.support.policies import FIXTURES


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
        np.testing.assert_equal({key: after[part][key] for key in before[part]}, before[part])

    summary = train(run, "steps=400", base=["game=Breakout", "device=cpu"])
    assert (summary["status"], summary["steps"], summary["updates"]) == ("finished", 400, 75)
    assert (run / "episodes.csv").read_text().startswith(games)
    assert [step for step, _ in scalars(run)["eval/mean_score"]] == [200, 240, 400]
    assert "unfinished episodes are truncated" not in capsys.readouterr().out
