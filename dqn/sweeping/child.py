"""A sweep's job, in a process of its own: a crash ends no other, and all its memory comes back.

The request comes as a line on standard input. Closing that input asks the job to save and stop, so
it also stops when its parent is killed.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from dqn.cli.common import run_command
from dqn.config.settings import TrainConfig
from dqn.config.validation import parse, to_plain
from dqn.storage.atomic import write_json
from dqn.storage.run_dir import InUse
from dqn.system.signals import STOP_SIGNALS
from dqn.training.resume_rules import Request

IN_USE = os.EX_TEMPFAIL  # the exit status where another process holds the run's folder
_POLL_SECONDS = 0.1


def run_in_child(
    request: Request,
    summary_file: Path,
    environment: Mapping[str, str],
    on_line: Callable[[str], object],
    should_stop: Callable[[], bool],
    should_kill: Callable[[], bool],
) -> int:
    """Returns the child's exit status, which is negative if a signal killed it.

    A finished run's summary goes to `summary_file`, since its folder may have been moved by then.
    """
    environment = {**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)}
    # The mask is inherited, so a signal waits until the run is ready to answer it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        child = subprocess.Popen(
            [sys.executable, "-u", "-m", __name__, str(summary_file)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            text=True,
            errors="replace",
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert child.stdin and child.stdout
    content = dict(vars(request), config=to_plain(request.config), overrides=[*request.overrides])
    print(json.dumps(content), file=child.stdin, flush=True)

    relay = threading.Thread(target=lambda: list(map(on_line, child.stdout or ())), daemon=True)
    relay.start()
    while child.poll() is None:
        if should_stop():
            child.stdin.close()
        if should_kill():
            child.kill()
        with suppress(subprocess.TimeoutExpired):
            child.wait(_POLL_SECONDS)
    child.stdin.close()
    relay.join()
    return child.returncode


def _main() -> None:
    content = json.loads(sys.stdin.readline())
    request = Request(**content | {"config": parse(TrainConfig, content["config"])})
    threading.Thread(target=_stop_when_input_closes, daemon=True).start()
    from dqn.api.trainer import train_as_command

    try:
        write_json(Path(sys.argv[1]), train_as_command(request))
    except InUse:
        sys.exit(IN_USE)


def _stop_when_input_closes() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    run_command(_main, TrainConfig)
