"""Input far past any real use is refused at once, and a run stops before its memory does."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dqn
from dqn.config import limits
from dqn.errors import UserError
from dqn.replay.layout import ReplayLayout
from dqn.storage.run_dir import read_config
from dqn.training import memory_watch
from tests.helpers import CPU, tiny
from tests.support.in_process import run_here


def chain(line, count):
    return "k0: &k0 {a: 1}\n" + "".join(f"k{n + 1}: &k{n + 1} {line(n)}\n" for n in range(count))


FILES = {
    "aliases": (lambda: chain(lambda n: f"[{f'*k{n},' * 9}]", 9), "5,000 values"),
    "merges": (lambda: chain(lambda n: f"{{{f'<<: *k{n},' * 9}}}", 9), "5,000 values"),
    "interpolations": (lambda: chain(lambda n: f"${{k{n}}}" * 9, 9), "5,000 values"),
    "keys": (lambda: "".join(f"k{n}: 1\n" for n in range(6000)), "5,000 values"),
    "bytes": (lambda: "k: 1\n" * 1_000_000, "1,000,000 bytes"),
    "brackets": (lambda: f"k: {'[' * 400}{']' * 400}", "20 levels"),
    "more brackets": (lambda: f"k: {'[' * 100_000}{']' * 100_000}", " nest"),
    "dots": (lambda: f"{'k.' * 400}k: 1", "20 levels"),
    "deep aliases": (lambda: chain(lambda n: f"[*k{n}]", 60), "20 levels"),
    "deep interpolation": (lambda: f"k: {'${' * 400}a{'}' * 400}", "20 levels"),
    "itself": (lambda: "k: &k [*k]", "refers to itself"),
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", FILES)
def test_a_config_file_past_a_limit_is_refused(kind):
    text, limit = FILES[kind]
    Path("config.yaml").write_text(text())
    message = run_here("dqn.train", "--config-name", "config.yaml")
    assert "config.yaml" in message and limit in message
    with pytest.raises(UserError, match=limit):
        read_config(Path())


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        ("", "--config-dir . recipe=mine"),
        ("", "--config-dir . -m recipe=nature,mine"),
        ("recipe: mine", "--config-name my"),
        ("defaults: [train, override recipe: mine]", "--config-name my"),
        ("defaults: [train, recipe/mine]", "--config-name my"),
        ("defaults: [train, override recipe: upon]", "--config-name my"),
    ],
)
def test_so_is_a_file_that_hydra_would_read(content, arguments):
    Path("recipe").mkdir()
    Path("recipe/mine.yaml").write_text(FILES["aliases"][0]())
    Path("recipe/upon.yaml").write_text("defaults: [mine]")
    Path("my.yaml").write_text(content)
    assert "mine.yaml has over 5,000 values" in run_here("dqn.train", *arguments.split())


def test_so_are_settings_that_are_typed_or_given_in_python():
    for argument in (f"seed={'[' * 999}{']' * 999}", f"+{'k.' * 999}k=1"):
        assert "20 levels" in run_here("dqn.train", "game=Pong", argument)
    endless = {}
    endless["k"] = endless
    for settings in (endless, {"seed": np.zeros(10**6)}, {"seed": range(10**12)}):
        with pytest.raises(UserError, match="the limit for settings"):
            dqn.Trainer("Pong", overrides=settings)


def test_what_is_just_within_the_limits_passes():
    Path("my.yaml").write_text(f"{'k.' * 19}k: 1\nlr: ${{a.lr}}\na: {{lr: 1, b: '${{.lr}}'}}\n")
    assert limits.read_yaml_bytes(Path("my.yaml")) == Path("my.yaml").read_bytes()
    limits.check_values(list(range(5000)), "it")
    with pytest.raises(UserError, match="5,000 values"):
        limits.check_values(list(range(5001)), "it")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("seed=range(0,101) steps=shuffle(range(1,101))", "10,100 jobs"),
        ("seed=range(0,1e30,0.5)", "the limit for a sweep is 10,000"),
        ("seed=range(0,9,0)", "never goes from its start to its stop"),
        ("hydra/sweeper=optuna search=vector hydra.sweeper.n_trials=10001", "10,001 jobs"),
    ],
)
def test_a_sweep_of_too_many_jobs_is_refused(sweep, message):
    assert message in run_here("dqn.train", "-m", "game=Pong", *sweep.split())
    assert not Path("runs").exists()


@pytest.mark.parametrize("shape", [(84, 84), (240, 240, 3), (1080, 1920, 3)])
def test_the_memory_watch_stops_a_run_while_there_is_room_to_save_it(monkeypatch, shape):
    layout = ReplayLayout(10**6, 64, shape, 4, 1, 1)
    replay = type("Replay", (list,), {"layout": layout, "nbytes": 1, "device": CPU})()
    loop = SimpleNamespace(config=tiny(), replay=replay, agent=replay, steps=0)
    loop.passed_multiple_of = lambda period: loop.steps % period < 64

    def free():
        return 4 * 10**9 - loop.steps * layout.frame_bytes

    monkeypatch.setattr(memory_watch, "free_memory_bytes", free)
    with pytest.raises(memory_watch.OutOfMemory):
        while free() > 0:
            loop.steps += 64
            memory_watch.check_memory(loop)
    assert free() > 180_000_000 + 2 * 64 * layout.frame_bytes
