"""A sweep's job, in a process of its own: a crash ends no other, and all its memory comes back.

It receives the job and replies with a record. Dismissing it asks it to save and stop, so it also
stops when its parent is killed.
"""

import _thread
import signal
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from dqn.cli.common import exiting_on_mistakes, explain
from dqn.config.settings import TrainConfig
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.sweeping.job import Job, Record, say
from dqn.system.garbage import collector_paused
from dqn.system.job_resources import JobResources
from dqn.system.output import outlast_lost_output
from dqn.system.signals import STOP_SIGNALS
from dqn.system.spawn import Child, connect_to_parent

_POLL_SECONDS = 0.1


def run_in_child(
    job: Job,
    slot: JobResources,
    should_stop: Callable[[], bool],
    should_kill: Callable[[], bool],
) -> Record:
    output = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    child = Child(
        __name__,
        job.environment | slot.as_environment() | output,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )

    def relay_output() -> None:
        for line in child.process.stdout or ():
            say(job.label, line.rstrip())

    def exchange() -> Record:
        child.send(job)
        reply: Record = child.recv()
        return reply

    with closing(child), child.process as process, ThreadPoolExecutor(2) as pool:
        pool.submit(relay_output)
        reply = pool.submit(exchange)
        try:
            while process.poll() is None:
                if should_stop():
                    child.dismiss()
                if should_kill():
                    process.kill()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
        finally:
            child.dismiss()  # or after an error here, the pool would wait for the whole job
    with suppress(EOFError):  # its exit status says why
        return reply.result()
    if process.returncode - 128 in STOP_SIGNALS or should_stop():
        return job.record("interrupted")
    return _died(job, process.returncode)


def _died(job: Job, status: int) -> Record:
    error = f"its process ended with status {status}"
    if status < 0:
        name = signal.Signals(-status).name
        error = f"killed by {name}" + ", perhaps for lack of memory" * (name == "SIGKILL")
    say(job.label, f"Error: {error}. The same command continues it from its last save.")
    with suppress(UserError, OSError), run_dir.claim(job.run_dir) as held:
        if (summary := run_dir.read_summary(job.run_dir)).get("status") == "running":
            run_dir.write_summary(held, summary | {"status": "failed", "error": error})
    return job.record("failed", error=error)


def _main() -> None:
    parent = connect_to_parent(on_dismissal=_ask_to_stop)
    job: Job = parent.recv()
    try:
        with collector_paused():
            from dqn.api.trainer import train_as_command
        record = job.finished(train_as_command(job.request))
    except run_dir.InUse:
        print(f"{job.run_dir} is skipped, because another process is using it.")
        record = job.record("in use", error="by another process")
    except Exception as error:
        message = explain(error, TrainConfig) or f"{type(error).__name__}: {error}"
        parent.send(job.record("failed", error=message.splitlines()[0][:1000]))
        raise
    parent.send(record)


def _ask_to_stop() -> None:
    """This calls the handler, as Windows's own SIGTERM would not. It is lost until there is one."""
    while True:
        _thread.interrupt_main(signal.SIGTERM)
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__":
    outlast_lost_output()
    with exiting_on_mistakes(TrainConfig):
        _main()
