"""Real processes whose terminal, pipe or disk goes away."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from dqn.storage import run_dir
from dqn.storage.run_dir import read_summary
from dqn.training.checkpoint import read_state
from tests.helpers import train
from tests.processes import ROOT, command
from tests.support.policies import VERSION_1
from tests.support.reports import make_run
from tests.support.resuming import VECTORS
from tests.support.sweeps import SMALL, rows, wait_for_training

pytestmark = pytest.mark.slow
resource = pytest.importorskip("resource", reason="Windows has test_windows.py")

HELD = (*SMALL, "game=tests.toys:WaitingLanes-v0", "steps=1600", "run_dir=runs/a")


def start(folder, *arguments, before=(), **options):
    return subprocess.Popen(
        [*before, sys.executable, "-m", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options,
    )


def training(folder, **options):
    (folder / "hold").touch()
    process = start(folder, "dqn.train", *HELD, **options)
    wait_for_training(process, folder / "runs", 1)
    return process


def assert_saved(folder, process, status):
    assert process.wait(60) == status
    summary = read_summary(folder / "runs/a")
    assert summary["status"] == ("interrupted" if status else "finished")
    assert read_state(folder / "runs/a")["loop"]["steps"] == summary["steps"] > 0


def heed_hang_ups():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may be under nohup


def test_a_lost_terminal_saves_and_stops(tmp_path):
    terminal, theirs = os.openpty()
    process = training(tmp_path, stdout=theirs, stderr=theirs, preexec_fn=heed_hang_ups)
    os.close(theirs)
    os.close(terminal)
    process.send_signal(signal.SIGHUP)
    assert_saved(tmp_path, process, 128 + signal.SIGHUP)


def test_under_nohup_and_with_no_reader_training_goes_on(tmp_path):
    process = training(tmp_path, before=["nohup"], stdin=subprocess.DEVNULL)
    process.stdout.close()
    process.send_signal(signal.SIGHUP)
    (tmp_path / "hold").unlink()
    assert_saved(tmp_path, process, 0)
    assert process.stderr.read() == ""


def test_ctrl_c_that_also_ends_the_reader(tmp_path):
    process = training(tmp_path, stderr=subprocess.STDOUT)
    process.stdout.close()
    process.send_signal(signal.SIGINT)
    assert_saved(tmp_path, process, 130)


def test_a_report_needs_no_reader_and_no_notebooks_backend(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    make_run(tmp_path / "runs/a", game="CartPole-v1")
    process = start(tmp_path, "dqn.report")
    process.stdout.close()
    assert (process.wait(120), process.stderr.read()) == (0, "")
    assert "normalised" not in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize("output", ["out=a.json", "video=a.mp4"])
def test_on_a_full_disk_the_scores_are_still_shown(tmp_path, output):
    arguments = ("dqn.evaluate", f"checkpoint={VERSION_1}", "episodes=1", "learner=torch", output)
    process = start(
        tmp_path, *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    said, error = process.communicate(timeout=120)
    assert "Mean score" in said
    assert f"Error: cannot write {output.partition('=')[2]}: File too large." in error
    assert "Traceback" not in error
    assert list(tmp_path.iterdir()) == []


def test_the_console_command_finds_the_users_modules_but_not_their_dqn_py(tmp_path):
    (tmp_path / "dqn.py").write_text("raise SystemExit('my own script ran')")
    (tmp_path / "mine.py").write_text(
        "import gymnasium\ngymnasium.register('A-v0', gymnasium.spec('CartPole-v1').entry_point)"
    )
    arguments = (*SMALL, "game=mine:A-v0", "steps=16", "env.workers=1", "hydra/launcher=joblib")
    console = Path(sys.executable).with_name("dqn")
    result = subprocess.run(
        [console, "train", "-m", *arguments, "seed=0,1"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert [row[0] for row in rows(result.stdout).values()] == ["finished"] * 2, result.stderr


def test_a_sweep_leaves_a_run_that_another_process_has(tmp_path):
    train(tmp_path / "a", "steps=8", base=VECTORS)
    with run_dir.claim(tmp_path / "a"):
        result = command(tmp_path, "dqn.train", "-m", "game=CartPole-v1", "steps=16", "run_dir=a")
    assert "[job] in use by another process" in result.stdout
    assert "failed" not in result.stdout
    assert read_summary(tmp_path / "a")["status"] == "finished"
