"""Sweeps and other commands that run as processes."""

import time

import psutil

from dqn.storage.run_dir import read_summary

SMALL = ("game=CartPole-v1", "recipe=vector", "eval.episodes=2", "log.every_steps=320")


def rows(output):
    """The closing table, as job: (status, score, folder)."""
    lines = output.partition("\n---")[2].partition("\n\n")[0].splitlines()[1:]
    cells = ([cell.strip() for cell in line.split("  ") if cell] for line in lines)
    return {job: tuple(rest) for job, *rest in cells}


def wait_for_training(process, runs, count):
    deadline = time.monotonic() + 120
    while sum(read_summary(run).get("steps", 0) > 0 for run in runs.glob("[!.]*/")) < count:
        assert process.poll() is None, process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_ended(workers):
    assert workers
    _, alive = psutil.wait_procs(workers, timeout=0)
    deadline = time.monotonic() + 20
    while any(is_alive(worker) for worker in alive):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
