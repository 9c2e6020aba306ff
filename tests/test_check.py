"""`dqn.check` passes here, and each of its checks fails with a fault planted in its path."""

import itertools

import pytest

from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.accel.torch_backend import TorchBackend
from dqn.algorithm import loop
from dqn.checking import command, fast_path
from dqn.checking.repeatability import Runs
from dqn.config.settings import CheckConfig
from dqn.errors import UserError
from dqn.replay.samplers import UniformSampler
from tests.helpers import tiny

SMALL = ["device=cpu", "threads=1", "preprocess.size=36", "agent.batch_size=4", "env.num_envs=2"]


def never_steps(patch):
    patch.setattr("dqn.accel.compiled.optimizer.steps.RATE", 1)  # which leaves the rate at zero


def reads_the_wrong_frames(patch):
    sources = SparseFrames.sources
    patch.setattr(SparseFrames, "sources", lambda self, indices: sources(self, indices // 2))


def keeps_a_stale_batch(patch):
    """As a CUDA graph would, if it were not given its new inputs."""
    first, learn = [], TorchBackend.transitions
    patch.setattr(TorchBackend, "transitions", lambda *each: first.append(each) or learn(*first[0]))


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("options", "plant"),
    [
        ("learner=compiled", never_steps),
        ("learner=compiled", reads_the_wrong_frames),
        ("learner=torch", keeps_a_stale_batch),
        ("learner=torch precision=bfloat16", keeps_a_stale_batch),
    ],
)
def test_a_fault_in_the_fast_path_is_found(monkeypatch, options, plant):
    config = tiny("network.standardize_pixels=true", *options.split())
    assert fast_path.compare(config)[0]
    plant(monkeypatch)
    assert not fast_path.compare(config)[0]


@pytest.mark.slow
def test_a_seed_that_does_not_repeat_and_state_that_is_lost_are_found(monkeypatch):
    monkeypatch.setattr("dqn.checking.repeatability._STEPS", 600)
    runs = Runs(SMALL)
    with monkeypatch.context() as patch:
        patch.setattr(UniformSampler, "load_state_dict", lambda *_: None)
        assert (runs.repeat()[0], runs.resume()[0]) == (True, False)
    assert runs.resume()[0]
    seeds = itertools.count()
    monkeypatch.setattr(loop, "draw_seed", lambda rng: next(seeds))
    assert not runs.repeat()[0]


@pytest.mark.slow
def test_the_command_describes_the_machine_and_fails_if_a_check_does(monkeypatch, capsys):
    checks = [("good", lambda: (True, "fine")), ("bad", lambda: (False, "off"))]
    first = next(command._checks(["device=cpu"]))
    monkeypatch.setattr(command, "_checks", lambda typed: [first, *checks])
    monkeypatch.setattr(command, "TIMED_SECONDS", 0.01)
    monkeypatch.setattr(command, "SETTLING_UPDATES", 1)
    with pytest.raises(UserError, match="1 of the checks failed"):
        command.check_machine(CheckConfig("cpu"))
    said = capsys.readouterr().out
    for words in (
        "torch 2.",
        " cores, ",
        "ok     nature against",
        "FAILED bad",
        "50,000,000 steps",
    ):
        assert words in said
