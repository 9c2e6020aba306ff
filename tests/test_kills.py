"""Real processes, signalled and killed at the worst moments."""

import os
import signal
import time

import psutil
import pytest

from dqn.errors import UserError
from dqn.storage.run_dir import read_summary
from dqn.training.checkpoint import read_state
from tests.helpers import TINY, train
from tests.processes import PausedCommand, posix_only
from tests.support.resuming import BUSY, record
from tests.support.sweeps import assert_ended

pytestmark = [pytest.mark.slow, posix_only]  # see test_windows.py

OVERRIDES = (*BUSY, "env.num_envs=4", "env.workers=1", "preprocess=pillow", "recipe=cleanrl")


def paused_in(folder, place):
    return PausedCommand(folder, place, [*TINY, *OVERRIDES, "run_dir=run"])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder, *OVERRIDES)
    return record(folder)


STEP = "dqn.algorithm.loop:TrainingLoop step"


def test_hard_kills_lose_nothing_and_leave_no_process(tmp_path, unbroken):
    for place in [
        "dqn.training.checkpoint:Checkpoint save 1",  # before there is any state
        f"{STEP} 73",  # mid-episode, with episodes logged and replay written since the only save
        "dqn.policies.policy:Policy q_values 5",  # mid-evaluation
        "dqn.training.best_policy:Policies write 2",  # between the state and the best policy
        "os replace 5",  # mid-save
    ]:
        process = paused_in(tmp_path, place).process
        workers = psutil.Process(process.pid).children()
        assert workers
        process.kill()
        process.join()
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
        paused = paused_in(tmp_path, place)
        with pytest.raises(UserError, match="in use by another process"):
            train(tmp_path / "run", *OVERRIDES)
        os.killpg(paused.process.pid, number)
        status, output = paused.finish()
        assert status == 128 + number
        assert "same command continues it" in output
        assert "Evaluation score" not in output
        assert "Traceback" not in output
        assert read_state(tmp_path / "run")["loop"]["steps"] == steps
    train(tmp_path / "run", *OVERRIDES)
    assert record(tmp_path / "run") == unbroken


def test_a_second_ctrl_c_stops_at_once(tmp_path):
    paused = paused_in(tmp_path, f"{STEP} 30")
    for _ in range(2):
        assert paused.process.is_alive()
        os.kill(paused.process.pid, signal.SIGINT)
        time.sleep(0.5)
    paused.process.join(10)
    assert paused.process.exitcode == -signal.SIGINT
    assert read_state(tmp_path / "run")["loop"]["steps"] == 0


@pytest.mark.skipif(not psutil.LINUX, reason="sets another process's limits")
def test_a_full_disk_gets_a_message_and_leaves_an_intact_checkpoint(tmp_path, unbroken):
    paused = paused_in(tmp_path, f"{STEP} 100")
    psutil.Process(paused.process.pid).rlimit(psutil.RLIMIT_FSIZE, (8000, 8000))
    status, output = paused.finish()
    assert status == 1
    assert "The last checkpoint is intact" in output
    assert "Traceback" not in output
    assert read_summary(tmp_path / "run")["status"] == "failed"
    train(tmp_path / "run", *OVERRIDES)
    assert record(tmp_path / "run") == unbroken
