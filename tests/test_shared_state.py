"""Environments that share something: a generator, a process, or an id that is registered again."""

import multiprocessing
import random
import sys
import threading
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

import dqn
from dqn.environments.spec import Spaces, probe
from dqn.environments.vector.ale import NativeEnvironments
from dqn.environments.vector.make import make_environments
from dqn.errors import UserError
from tests.helpers import CPU, contents, settings, train
from tests.support.registering import registered
from tests.support.resuming import VECTORS, record, train_with_stops
from tests.toys import Shows

SHORT = [*VECTORS, "steps=160", "learner=torch", "agent.update_every_steps=20"]


def setup_of(game):
    return replace(settings(*SHORT).setup, game=game)


def frames(game, seeds, workers=0):
    """[steps, environments, ...]"""
    with closing(make_environments(setup_of(game), len(seeds), CPU, workers=workers)) as envs:
        seen = [envs.reset(dict(enumerate(seeds)))]
        for _ in range(12):
            envs.send(np.ones(len(seeds), np.int64))
            seen.append(envs.recv().frames)
    return np.array(seen)


@pytest.mark.parametrize("name", ["Careless", "Seeding", "Drawing"])
def test_each_environment_draws_from_its_own_seed_and_leaves_the_callers_alone(name):
    np.random.seed(1), random.seed(1)
    both = frames(f"tests.toys:{name}-v0", [5, 6])
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert random.random() == random.Random(1).random()
    np.testing.assert_array_equal(both[:, 1:], frames(f"tests.toys:{name}-v0", [6]))
    assert len(np.unique(both[..., :2])) == both[..., :2].size
    assert (both[0, 0, 2] != both[0, 1, 2]) == (name == "Drawing")


@pytest.mark.slow
def test_neither_evaluation_nor_a_stop_changes_a_run_that_seeds_the_global_generators(tmp_path):
    game, evaluation = "game=tests.toys:Seeding-v0", ("eval.episodes=2", "eval.every_steps=50")
    train(tmp_path / "whole", game, base=SHORT)
    train_with_stops(tmp_path / "cut", [120], game, *evaluation, base=SHORT)
    assert record(tmp_path / "cut")["state"] == record(tmp_path / "whole")["state"]


@pytest.mark.slow
def test_workers_get_an_id_as_this_process_has_registered_it():
    class Local(Shows):
        pass

    make = partial(Local, Box(0, 9, (1,)), [7])
    with registered("Careless-v0", make):  # which its module registers otherwise
        assert set(frames("tests.toys:Careless-v0", [0], workers=1).ravel()) == {7}
    Local.lock = threading.Lock()
    with registered("Local-v0", make), pytest.raises(UserError, match="game=module:Local-v0"):
        frames("Local-v0", [0], workers=1)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "workers"), [("Solo", "auto"), ("Shared", 2)])
def test_what_cannot_share_a_process_trains_and_is_scored(tmp_path, name, workers):
    options = (f"game=tests.toys:{name}-v0", "env.num_envs=2", f"env.workers={workers}")
    summary = train(tmp_path, *options, "steps=16", "eval.episodes=2", base=SHORT)
    assert len(scores := summary["last_eval"]["scores"]) == 2
    assert name == "Solo" or scores == [4, 4]


def test_one_object_for_every_copy_is_refused():
    env = Shows(Discrete(2), [0])
    with registered("Same-v0", lambda: env), pytest.raises(UserError, match="the same object"):
        frames("Same-v0", [0, 1])


def test_copies_with_different_spaces_are_refused():
    sizes = iter(range(1, 99))
    with (
        registered("Grows-v0", lambda: Shows(Discrete(next(sizes)), [0])),
        pytest.raises(UserError, match="Every copy needs the same spaces"),
    ):
        frames("Grows-v0", [0])


def test_an_edited_environment_is_seen_anew_and_does_not_pass_for_the_old_run(tmp_path):
    class Cell(Shows):
        pass

    with registered("Cell-v0", partial(Cell, Box(0, 9, (1,)), [7])) as game:
        train(tmp_path, f"game={game}", "steps=8", base=SHORT)
        before, Cell.action_space = contents(tmp_path), Discrete(4)
        assert probe(setup_of(game)) == Spaces(4, (1,), "float32")
        for steps in (8, 16):
            with pytest.raises(UserError, match=r"num_actions=2.*now has.*num_actions=4"):
                train(tmp_path, f"game={game}", f"steps={steps}", base=SHORT)
    assert contents(tmp_path) == before
    policy = dqn.load_policy(tmp_path)
    with pytest.raises(UserError, match="Register it first"):
        policy.make_env()


@pytest.mark.parametrize(
    ("name", "cause"), [("pong.bin", "hash of pong.bin"), ("Pong.a26", "No such"), (None, "exist")]
)
def test_a_rom_that_is_changed_or_missing_is_one_line(tmp_path, monkeypatch, name, cause):
    setup = settings("game=Pong").setup
    if name:
        (tmp_path / name).write_bytes(b"another cartridge")
    monkeypatch.setenv("ALE_ROMS_DIR", str(tmp_path if name else tmp_path / "absent"))
    native = NativeEnvironments(setup, Spaces(6, (84, 84), "uint8"), 1, False, 1)
    for make in (partial(dqn.make_env, "Pong"), partial(native.reset, {0: 0})):
        with pytest.raises(UserError, match=f"^The ROM of Pong .*{cause}.*ALE_ROMS_DIR=.*$"):
            make()


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork the default")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_after_torch_has_used_threads_can_use_them_too():
    threads = torch.get_num_threads()
    work = torch.ones(1_000_000).exp
    torch.set_num_threads(2)
    try:
        work()
        child = multiprocessing.get_context("fork").Process(target=work)
        child.start()
        child.join(30)
        child.kill()
    finally:
        torch.set_num_threads(threads)
    assert child.exitcode == 0
