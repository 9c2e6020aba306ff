"""Commands in processes of their own, as a user types them."""

import itertools
import multiprocessing
import os
import pkgutil
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

# Importing torch takes longer than most of these commands, so they fork from a process that has.
if sys.platform == "win32":  # which cannot fork
    _FORKS = multiprocessing.get_context("spawn")
else:
    _FORKS = multiprocessing.get_context("forkserver")
    _FORKS.set_forkserver_preload(["dqn.api.trainer", "dqn.accel.compiled.backends", __name__])

# For signals, links, shell scripts, submitit, and changing a file that is open.
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Linux or macOS")


def fresh_command(folder, *arguments, path=ROOT):
    """`python -m ...` in a new interpreter."""
    return subprocess.run(
        [sys.executable, "-m", *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(path)},
        capture_output=True,
        text=True,
        timeout=300,
    )


def command(folder, *arguments):
    """The same, sooner."""
    # submitit starts processes its own way.
    if sys.platform == "win32" or any("submitit" in each for each in arguments):
        return fresh_command(folder, *arguments)
    with tempfile.TemporaryDirectory() as streams:
        files = [Path(streams, name) for name in ("out", "err")]
        process = _FORKS.Process(target=_run, args=(folder, arguments, dict(os.environ), files))
        process.start()
        process.join(300)
        process.kill()
        texts = (file.read_text() for file in files)
        return subprocess.CompletedProcess(arguments, process.exitcode, *texts)


def _run(folder, arguments, environment, files):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, file in enumerate(files, start=1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.path[:0], sys.argv = [str(folder), str(ROOT)], list(arguments)
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


class PausedCommand:
    """`dqn.train` in a process group of its own, waiting in the nth call of a function."""

    def __init__(self, folder, place, arguments):
        """`place` is `module:Class function n`."""
        self._output = Path(tempfile.mkdtemp(dir=folder), "output")
        self._connection, its_end = _FORKS.Pipe()
        run = (folder, ["dqn.train", *arguments], dict(os.environ), [self._output] * 2)
        self.process = _FORKS.Process(target=_run_and_pause, args=(place, its_end, *run))
        self.process.start()
        its_end.close()
        try:
            self._connection.recv()
        except EOFError:
            raise AssertionError(self._output.read_text()) from None

    def finish(self):
        """Lets it go on. Returns its exit status, and its output from now on."""
        before = self._output.read_text()
        self._connection.send("go on")
        self.process.join(300)
        return self.process.exitcode, self._output.read_text().removeprefix(before)


def _run_and_pause(place, connection, *run):
    os.setsid()
    pkgutil.resolve_name("dqn.training.checkpoint")._CHUNK_STEPS = 34
    owner, name, number = place.split()
    owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
    original = getattr(owner, name)

    def pausing(*arguments, **keywords):
        if next(calls) == int(number):
            sys.stdout.flush()
            connection.send("paused")
            connection.recv()
        return original(*arguments, **keywords)

    setattr(owner, name, pausing)
    _run(*run)
