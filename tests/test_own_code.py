"""A stored file alone runs no code, and a run keeps a copy of the user's."""

import importlib
import shutil
import sys

import pytest

from dqn.errors import UserError
from dqn.storage import serialization
from dqn.storage.run_dir import CONFIG, STATE
from dqn.training.checkpoint import read_state
from tests.helpers import train
from tests.support.resuming import VECTORS

LOSS = "agent.custom_loss._target_=my_loss.loss"
SOURCE = """
from subprocess import Popen
from my_numbers import SCALE

def loss(q_values, actions, targets):
    return SCALE * (q_values.gather(1, actions[:, None])[:, 0] - targets) ** 2
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "my_loss.py").write_text(SOURCE)
    (tmp_path / "my_numbers.py").write_text("SCALE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    train(tmp_path / "run", "steps=8", "eval.episodes=1", LOSS, base=VECTORS)
    yield tmp_path / "run"
    for module in ("my_loss", "my_numbers", "run"):
        sys.modules.pop(module, None)


def test_the_same_command_names_it_again(run, capsys):
    assert train(run, "steps=16", LOSS, base=VECTORS)["steps"] == 16
    assert "changed" not in capsys.readouterr().out


def test_a_change_is_noticed_and_each_version_is_kept(run, capsys):
    (run.parent / "my_numbers.py").write_text("SCALE = 2")
    for steps, times in [(8, 1), (16, 1), (24, 0)]:
        train(run, f"steps={steps}", LOSS, base=VECTORS)
        assert capsys.readouterr().out.count("Note: my_numbers.py changed since") == times
    copies = {path.parent.name: path.read_text() for path in run.glob("code/*/my_numbers.py")}
    assert copies == {"001-from-step-0": "SCALE = 1", "002-from-step-8": "SCALE = 2"}
    assert (run / "code/001-from-step-0/my_loss.py").read_text() == SOURCE


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    "target",
    [
        "my_loss.loss",
        "subprocess.Popen",
        "my_loss.Popen",  # which that module only imports
        "torch.nn.MSELoss",
        "dqn.algorithm.extensions.losses.mse_loss",
        "run.brought.loss",  # in the run's own folder
        "other.brought.loss",  # in another run's
    ],
)
def test_other_code_has_to_be_named_again(run, target):
    (run / "brought.py").write_text("raise SystemExit('it ran')\ndef loss(): pass")
    shutil.copytree(run, run.with_name("other"))
    importlib.invalidate_caches()
    state = read_state(run)
    state["config"]["agent"]["custom_loss"]["_target_"] = target
    (run / STATE).write_bytes(serialization.pack(state))
    (run / CONFIG).write_text((run / CONFIG).read_text().replace("my_loss.loss", target))
    with pytest.raises(UserError, match=f"name it again: agent.custom_loss._target_={target}"):
        train(run, "steps=16", base=VECTORS)


def test_the_best_policy_in_the_training_state_names_no_code(run):
    (run / "brought.py").write_text("raise SystemExit('it ran')")
    state = read_state(run)
    state["policies"]["best"]["info"]["network"]["custom"] = {"_target_": "run.brought.Net"}
    (run / STATE).write_bytes(serialization.pack(state))
    assert train(run, "steps=16", LOSS, base=VECTORS)["steps"] == 16
