import gc
import os
from collections import Counter

import pytest
from hypothesis import settings

# The tests run in several processes, and idle threads that spin would starve each other.
os.environ["OMP_NUM_THREADS"] = "1"

import torch

if not torch.cuda.is_available():  # Triton then runs its kernels in numpy
    os.environ["TRITON_INTERPRET"] = "1"

pytest.register_assert_rewrite("tests.support")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    # An option, and not `-m "not slow"`, so that it combines with a `-m` of the user's own.
    parser.addoption("--fast", action="store_true", help="leave out the tests marked slow")


@pytest.hookimpl(tryfirst=True)  # so that `-m` sees the marks added here
def pytest_collection_modifyitems(config, items):
    cases = Counter()
    for item in items:
        if marker := item.get_closest_marker("slow_after"):
            cases[item.function] += 1
            if cases[item.function] > marker.args[0]:
                item.add_marker(pytest.mark.slow)
    if config.getoption("fast"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through all that torch and its peers imported


def pytest_unconfigure():
    gc.unfreeze()  # or Triton's bindings report its objects as leaked


@pytest.fixture
def small_chunks_and_logs(monkeypatch):
    """So that a short run writes replay in several chunks, and reseeds its environments."""
    monkeypatch.setattr("dqn.training.checkpoint._CHUNK_STEPS", 34)
    monkeypatch.setattr(
        "dqn.environments.vector.resumable.reseed_after_vector_steps", lambda _: 100
    )


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """Only a power cut would show a missing fsync. Commands in other processes still call it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield
