"""Starts a module in a new interpreter, connected to this one."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any

from dqn.system.signals import STOP_SIGNALS


def spawn(
    module: str, environment: Mapping[str, str], **options: Any
) -> tuple[subprocess.Popen[Any], Connection]:
    """The child's end of the connection is `Connection(int(sys.argv[1]))`.

    Its standard input closes when this process ends, even by a kill. Terminals and batch systems
    signal every process of a job, so it starts with the stop signals blocked. The mask is
    inherited, and so holds from its first instant until it unblocks them.
    """
    ours, theirs = Pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        process = subprocess.Popen(
            [sys.executable, "-m", module, str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            **options,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()
    return process, ours
