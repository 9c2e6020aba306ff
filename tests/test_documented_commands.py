"""Each command of the manual and of `--help`, as it is written there."""

import re
import shlex
from pathlib import Path
from unittest import mock

import pytest

from tests import processes
from tests.helpers import documented, train
from tests.processes import ROOT
from tests.support.in_process import run_here
from tests.support.resuming import VECTORS

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("dqn/conf/*.yaml"))]


def commands_in(page):
    text = page.read_text(encoding="utf-8").replace("\\\n", "")
    lines = re.findall(r"^ *(?:python -m dqn\.|scripts/(?=train|evaluate))(.*)", text, re.MULTILINE)
    return [shlex.join(shlex.split(line, comments=True)) for line in lines]


COMMANDS = sorted({command for page in PAGES for command in commands_in(page)})
# Where each command's work begins, once its settings have been read and checked.
WORK = {
    "train": "dqn.api.trainer.train_as_command",
    "evaluate": "dqn.evaluation.command.score_checkpoint",
    "report": "dqn.reporting.build.build_report",
    "check": "dqn.checking.command.check_machine",
    "preview": "dqn.cli.preview_sheet.draw_presets",
    "convert": "dqn.conversion.command.convert",
}


class Reached(BaseException):
    pass


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_command_is_documented():
    assert {each.split()[0] for each in COMMANDS} == set(WORK)


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_documented_command_gets_as_far_as_its_work(command, monkeypatch, capsys):
    name, *arguments = shlex.split(command)
    if "my.yaml" in arguments:
        page = (ROOT / "docs/training.md").read_text(encoding="utf-8")
        Path("my.yaml").write_text(re.search("# my.yaml[^`]*", page)[0])
    if "runs/mine/config.yaml" in arguments:
        train(Path("runs/mine"), "steps=8", base=VECTORS)
    if other := re.search(r"game=(\w+):(\S+)", command):  # a package that need not be installed
        source = f"import gymnasium\ngymnasium.register({other[2]!r}, 'tests.toys:Grid')"
        Path(f"{other[1]}.py").write_text(source)
        monkeypatch.syspath_prepend(".")
    monkeypatch.setattr("shutil.which", lambda name: name)  # srun
    for work in (WORK[name], "dqn.sweeping.sweep._Sweep"):
        monkeypatch.setattr(work, mock.Mock(side_effect=Reached))
    if "--help" in arguments:
        assert run_here(f"dqn.{name}", *arguments) is None
        assert "Settings, with their values" in capsys.readouterr().out
        return
    with pytest.raises(Reached):
        pytest.fail(str(run_here(f"dqn.{name}", *arguments)))


@pytest.mark.slow
def test_the_commands_for_your_own_code_run_to_the_end(tmp_path):
    callback, network, wrapper = (documented("extending.md", index) for index in range(3))
    Path("mine.py").write_text(callback.rpartition("run = ")[0] + wrapper)
    Path("my_idea.py").write_text(network)
    brief = ["steps=400", "agent.update_every_steps=100", "eval.episodes=0", "learner=torch"]
    shorter = {
        "train": [*brief, "env.num_envs=2", "replay.warmup_steps=100"],
        "evaluate": ["episodes=1", "env.max_episode_frames=40", "learner=torch"],
        "report": [],
    }
    *commands, offline = commands_in(ROOT / "docs/extending.md")
    for command in (*commands, "train game=Pong run_dir=runs/pong-nature-seed0", offline):
        name, *arguments = shlex.split(command)
        arguments += brief if command == offline else shorter[name]
        result = processes.command(tmp_path, f"dqn.{name}", *arguments)
        assert result.returncode == 0, result.stderr
    assert list(Path("report/figures").glob("*q_gap*"))
