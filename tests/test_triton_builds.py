"""Compiling the Triton kernels: for a GPU that is not here, and as a run starts."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

pytest.importorskip("triton")

from dqn.accel.triton import layers, probe
from dqn.accel.triton.backend import TritonBackend
from dqn.accel.triton.shapes import Shape
from tests.helpers import Catch, tiny
from tests.processes import ROOT

CONSUMER_SHARED_BYTES = 101_376  # for one program, on the RTX 30, 40 and 50 series
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.slow
def test_every_tile_fits_the_shared_memory_of_a_consumer_gpu():
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    command = [sys.executable, "-m", "tests.support.absent_gpu", "86"]
    kernels = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert {name for name, _ in kernels} == {"forward", "backward", "_step"}
    assert CONSUMER_SHARED_BYTES / 2 < max(size for _, size in kernels) <= CONSUMER_SHARED_BYTES


def test_an_edit_to_what_a_shape_derives_changes_its_key_in_tritons_cache(monkeypatch):
    shape = Shape(4, 84, 84, 32, 8, 4, False, 1.0)
    before = str(shape)
    monkeypatch.setattr(Shape, "cells", property(lambda _: 7))
    assert str(shape) != before
    assert str(replace(shape, scale=0.5)) != str(shape)


@pytest.fixture
def why_not(monkeypatch):
    """Without a GPU, the kernels run in Triton's interpreter."""
    monkeypatch.setattr(probe, "_findings", {})
    monkeypatch.setattr(probe, "has_native_bfloat16", lambda device: True)
    monkeypatch.setattr(TritonBackend, "DTYPE", torch.float16)

    def ask(learner="auto"):
        # On a CPU, the learning rate is a tensor only if it has a schedule.
        config = tiny("agent.batch_size=2", "optimizer.final_lr=0")
        config = replace(config, device=DEVICE, learner=learner)
        return probe.why_no_kernel_runs(config, Catch.spaces)

    return ask


def test_kernels_that_work_are_accepted_and_no_generator_moves(why_not):
    before = torch.get_rng_state()
    assert why_not() is None
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (ValueError("at 3:1\nout of shared memory"), "kernels: ValueError: out of shared memory"),
        (RuntimeError("Failed to find C compiler."), "needs a C compiler"),
        (subprocess.CalledProcessError(1, "gcc"), "needs a C compiler"),
    ],
)
def test_a_backward_pass_that_fails_is_found_at_the_start(why_not, monkeypatch, error, reason):
    def fail(*_):
        raise error

    monkeypatch.setattr(layers, "backward_tiles", fail)
    assert why_not("torch") is None  # which compiles nothing
    assert reason in why_not()
    assert reason in why_not("torch")  # for the opening line of the run that fell back on it


def test_without_triton_the_cause_is_given(why_not, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert why_not().startswith("needs Triton")
