"""Real processes, signalled and killed at the worst moments."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from dqn.errors import UserError
from dqn.storage.run_dir import read_summary
from dqn.training.checkpoint import read_state
from tests.helpers import TINY, train
from tests.processes import ROOT
from tests.support.resuming import BUSY, record
from tests.support.sweeps import assert_ended

pytestmark = pytest.mark.slow

OVERRIDES = (*BUSY, "env.num_envs=4", "env.workers=1", "preprocess=pillow", "recipe=cleanrl")

# `dqn.train`, which says so and waits for a line when a function is called for the nth time.
PAUSING = """
import pkgutil, runpy, sys
from dqn.training import checkpoint
checkpoint._CHUNK_STEPS = 34
owner, name, calls = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
original = getattr(owner, name)
def pausing(*arguments, **keywords):
    global calls
    if (calls := calls - 1) == 0:
        print("paused", flush=True)
        sys.stdin.readline()
    return original(*arguments, **keywords)
setattr(owner, name, pausing)
runpy.run_module("dqn.train", run_name="__main__")
"""


def paused_in(folder, place, *overrides):
    process = subprocess.Popen(
        [
            sys.executable,
            "-c",
            PAUSING,
            *place.split(),
            *TINY,
            *OVERRIDES,
            *overrides,
            "run_dir=run",
        ],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    lines = []
    for line in process.stdout:
        if line == "paused\n":
            return process
        lines.append(line)
    pytest.fail("".join(lines))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder, *OVERRIDES)
    return record(folder)


STEP = "dqn.algorithm.loop:TrainingLoop step"


def test_hard_kills_lose_nothing_and_leave_no_process(tmp_path, unbroken):
    for place in [
        "dqn.training.checkpoint:Checkpoint save 1",  # before there is any state
        f"{STEP} 73",  # mid-game, with games logged and replay written since the only save
        "dqn.policies.policy:Policy q_values 5",  # mid-evaluation
        "dqn.training.best_policy:Policies write 2",  # between the state and the best policy
        "os replace 5",  # mid-save
    ]:
        process = paused_in(tmp_path, place)
        workers = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        assert_ended(workers)
    train(tmp_path / "run", *OVERRIDES)
    assert record(tmp_path / "run") == unbroken


def test_each_signal_saves_and_stops(tmp_path, unbroken):
    for number, place, steps in [
        (signal.SIGINT, f"{STEP} 10", 40),  # in the warm-up
        (signal.SIGTERM, f"{STEP} 30", 160),
        (signal.SIGUSR1, "dqn.policies.policy:Policy q_values 5", 300),
        (signal.SIGUSR2, f"{STEP} 20", 380),
    ]:
        process = paused_in(tmp_path, place)
        with pytest.raises(UserError, match="in use by another process"):
            train(tmp_path / "run", *OVERRIDES)
        os.killpg(process.pid, number)
        output, _ = process.communicate("\n")
        assert process.returncode == 128 + number
        assert "same command continues it" in output
        assert "Evaluation score" not in output
        assert "Traceback" not in output
        assert read_state(tmp_path / "run")["loop"]["steps"] == steps
    train(tmp_path / "run", *OVERRIDES)
    assert record(tmp_path / "run") == unbroken


def test_a_second_ctrl_c_stops_at_once(tmp_path):
    process = paused_in(tmp_path, f"{STEP} 30")
    for _ in range(2):
        assert process.poll() is None
        process.send_signal(signal.SIGINT)
        time.sleep(0.5)
    assert process.wait(timeout=10) == -signal.SIGINT
    assert read_state(tmp_path / "run")["loop"]["steps"] == 0


@pytest.mark.skipif(not psutil.LINUX, reason="sets another process's limits")
def test_a_full_disk_gets_a_message_and_leaves_a_whole_checkpoint(tmp_path, unbroken):
    process = paused_in(tmp_path, f"{STEP} 100")
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (8000, 8000))
    output, _ = process.communicate("\n")
    assert process.returncode == 1
    assert "The last checkpoint is intact" in output
    assert "Traceback" not in output
    assert read_summary(tmp_path / "run")["status"] == "failed"
    train(tmp_path / "run", *OVERRIDES)
    assert record(tmp_path / "run") == unbroken
