"""A sweep's job, in a process of its own: a crash ends no other, and all its memory comes back.

It receives the job and replies with a record. Closing its standard input asks it to save and stop,
so it also stops when its parent is killed.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

from dqn.cli.common import explain, run_command
from dqn.config.settings import TrainConfig
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.sweeping.job import Job, Record, say
from dqn.system.job_resources import Share
from dqn.system.signals import STOP_SIGNALS
from dqn.system.spawn import spawn

_POLL_SECONDS = 0.1


def run_in_child(
    job: Job, share: Share, should_stop: Callable[[], bool], should_kill: Callable[[], bool]
) -> Record:
    child, connection = spawn(
        __name__,
        job.environment | share.as_environment() | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    assert child.stdin

    def relay_output() -> None:
        for line in child.stdout or ():
            say(job.label, line.rstrip())

    (relay := threading.Thread(target=relay_output, daemon=True)).start()
    with child, connection:
        with suppress(ConnectionError):  # its exit status says why
            connection.send(job)
        while child.poll() is None:
            if should_stop():
                child.stdin.close()
            if should_kill():
                child.kill()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_POLL_SECONDS)
        relay.join()
        with suppress(EOFError, ConnectionError):
            reply: Record = connection.recv()
            return reply
    status = child.returncode
    if status - 128 in STOP_SIGNALS or (status < 0 and should_stop()):
        return job.record("interrupted")
    if status < 0:
        return _killed(job, signal.Signals(-status))
    return job.record("failed", error=f"its process ended with status {status}")


def _killed(job: Job, number: signal.Signals) -> Record:
    error = f"killed by {number.name}" + ", perhaps for lack of memory" * (number == signal.SIGKILL)
    say(job.label, f"Error: {error}. The same command continues it from its last save.")
    with suppress(UserError, OSError), run_dir.claim(job.run_dir) as held:
        if (summary := run_dir.read_summary(job.run_dir)).get("status") == "running":
            run_dir.write_summary(held, summary | {"status": "failed", "error": error})
    return job.record("failed", error=error)


def _main() -> None:
    parent = Connection(int(sys.argv[1]))
    job: Job = parent.recv()
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    try:
        from dqn.api.trainer import train_as_command

        record = job.finished(train_as_command(job.request))
    except run_dir.InUse:
        print(f"{job.run_dir} is in use by another process, and is left to it.")
        record = job.record("in use", error="by another process")
    except Exception as error:
        message = explain(error, TrainConfig) or f"{type(error).__name__}: {error}"
        # Short, since the parent reads it only once this process has ended.
        cause = message.removeprefix("Error: ").splitlines()[0][:1000]
        parent.send(job.record("failed", error=cause))
        raise
    with suppress(ConnectionError):  # the parent was killed
        parent.send(record)


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    run_command(_main, TrainConfig)
