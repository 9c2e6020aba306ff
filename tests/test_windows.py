"""The commands in a Windows console: Ctrl-C, kills, worker processes and long paths."""

import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig
from contextlib import suppress

import psutil
import pytest

from dqn.storage.run_dir import read_summary
from dqn.training.checkpoint import read_state
from tests.helpers import TINY, train
from tests.processes import ROOT, command
from tests.support.resuming import VECTORS, record
from tests.support.sweeps import SMALL, assert_ended, rows, wait_for_training

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "win32", reason="not Windows")]

CTRL_C, CTRL_BREAK = 0, 1
# As the keyboard does: to every process of the command's console.
PRESS = """
import ctypes, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN), signal.signal(signal.SIGBREAK, signal.SIG_IGN)
windows, (process, key) = ctypes.windll.kernel32, map(int, sys.argv[1:])
windows.FreeConsole()
assert windows.AttachConsole(process) and windows.GenerateConsoleCtrlEvent(key, 0)
"""
# Whatever started the tests may have switched Ctrl-C off, and that is inherited. In a virtual
# environment, the process that is started is only a launcher, so this one leaves its own id.
TRAIN = """
import ctypes, os, pathlib, runpy
pathlib.Path("pid").write_text(str(os.getpid()))
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
runpy.run_module("dqn.train", run_name="__main__", alter_sys=True)
"""
ON_WORKERS = [*TINY, "preprocess=pillow", "env.workers=2", "log.every_steps=200", "threads=2"]


@pytest.fixture
def start(tmp_path):
    """Starts `dqn.train` in a console of its own, and ends whatever a failed test leaves of it."""
    processes = []

    def start(*arguments):
        process = subprocess.Popen(
            [sys.executable, "-c", TRAIN, *arguments],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": str(ROOT)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )
        processes.append(process)
        return process

    yield start
    for process in (each for each in processes if each.poll() is None):
        with suppress(psutil.NoSuchProcess):
            trainer(tmp_path).kill()
        process.kill()


def trainer(folder):
    return psutil.Process(int((folder / "pid").read_text()))


def press(key, process):
    subprocess.run([sys.executable, "-c", PRESS, str(process.pid), str(key)], check=True)
    output = process.communicate(timeout=60)[0]
    assert "Traceback" not in output, output
    return output


@pytest.mark.parametrize(("key", "status"), [(CTRL_C, 130), (CTRL_BREAK, 149)])
def test_a_key_saves_a_run_on_the_kernels_and_workers_and_it_continues_exactly(
    tmp_path, start, key, status
):
    if key == CTRL_BREAK and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("Wine cannot send Ctrl-Break")
    process = start(*ON_WORKERS, "steps=1e9", "run_dir=runs/a")
    wait_for_training(process, tmp_path / "runs", 1)
    workers = trainer(tmp_path).children(recursive=True)
    output = press(key, process)
    assert process.returncode == status, output
    assert "compiled learner" in output and "2 worker processes" in output
    assert_ended(workers)
    steps = read_state(tmp_path / "runs/a")["loop"]["steps"]
    assert read_summary(tmp_path / "runs/a")["steps"] == steps > 0
    for run in ("runs/a", "whole"):
        train(tmp_path / run, f"steps={max(1000, steps + 200)}", "env.workers=0", base=ON_WORKERS)
    assert record(tmp_path / "runs/a")["policies"] == record(tmp_path / "whole")["policies"]
    assert record(tmp_path / "runs/a")["episodes.csv"] == record(tmp_path / "whole")["episodes.csv"]


def test_ctrl_c_saves_every_job_of_a_sweep_and_the_same_command_continues(tmp_path, start):
    sweep = ("-m", *SMALL, "seed=0,1", "hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
    process = start(*sweep, "steps=1e9")
    wait_for_training(process, tmp_path / "runs", 2)
    output = press(CTRL_C, process)
    assert [row[0] for row in rows(output).values()] == ["interrupted"] * 2, output
    saved = [read_state(run)["loop"]["steps"] for run in tmp_path.glob("runs/cart*")]
    assert min(saved) > 0
    again = command(tmp_path, "dqn.train", *sweep, f"steps={max(saved) + 16}")
    assert [row[0] for row in rows(again.stdout).values()] == ["finished"] * 2
    assert again.stdout.count("Continuing from step") == 2


def test_a_killed_sweep_saves_its_job_and_leaves_no_process(tmp_path, start):
    process = start("-m", *SMALL, "steps=1e9", "env.workers=1", "run_dir=runs/a")
    wait_for_training(process, tmp_path / "runs", 1)
    family = trainer(tmp_path).children(recursive=True)
    trainer(tmp_path).kill()
    assert_ended(family)
    process.communicate()
    assert read_state(tmp_path / "runs/a")["loop"]["steps"] > 0


def test_evaluating_recording_and_reporting_in_a_folder_with_an_awkward_name(tmp_path):
    (folder := tmp_path / "Zoë's runs (ε)").mkdir()
    trained = command(folder, "dqn.train", *TINY, "eval.episodes=1", r"run_dir=runs\a")
    assert trained.returncode == 0, trained.stderr
    outputs = (r"out=new\a.json", r"video=new\a.mp4", "env.max_episode_frames=200")
    scored = command(folder, "dqn.evaluate", r"checkpoint=runs\a", "episodes=2", *outputs)
    assert "Mean score" in scored.stdout, scored.stderr
    reported = command(folder, "dqn.report", f"runs={folder / 'runs'}")
    assert reported.returncode == 0, reported.stderr
    for name in ("new/a.json", "new/a.mp4", "report/index.html"):
        assert (folder / name).stat().st_size > 100


@pytest.mark.usefixtures("small_chunks_and_logs")
def test_a_run_at_the_longest_path_that_is_allowed_continues(tmp_path):
    run = tmp_path / ("a" * (220 - len(str(tmp_path))))
    train(run, "steps=200", base=VECTORS)
    assert max(len(str(file)) for file in (run / "state").iterdir()) > 260
    assert train(run, "steps=240", base=VECTORS)["steps"] == 240


GREEK = """
import ctypes, msvcrt
from ctypes import wintypes
from dqn.system.output import outlast_lost_output
outlast_lost_output()
print(chr(0x3B5))
screen, shown = wintypes.HANDLE(msvcrt.get_osfhandle(1)), ctypes.create_unicode_buffer(2)
count = ctypes.byref(wintypes.DWORD())
ctypes.windll.kernel32.ReadConsoleOutputCharacterW(screen, shown, 1, 0, count)
raise SystemExit(ord(shown[0]))
"""


def test_a_console_shows_greek():
    program = [sys.executable, "-c", GREEK]
    status = subprocess.call(program, cwd=ROOT, creationflags=subprocess.CREATE_NO_WINDOW)
    assert chr(status) == "ε"


def test_the_console_command_is_installed(tmp_path):
    program = [
        shutil.which("dqn", path=sysconfig.get_path("scripts")),
        "train",
        *SMALL,
        "steps=16",
        "run_dir=a",
    ]
    subprocess.run(program, cwd=tmp_path, check=True)
    assert read_summary(tmp_path / "a")["status"] == "finished"


def test_the_check_passes(tmp_path):
    result = command(tmp_path, "dqn.check", "device=cpu")
    assert result.returncode == 0, result.stdout + result.stderr


def test_submitit_is_refused_with_what_works(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    result = command(tmp_path, "dqn.train", "-m", *SMALL, "hydra/launcher=submitit_local")
    assert "does not run on Windows. Use hydra/launcher=joblib" in result.stderr
