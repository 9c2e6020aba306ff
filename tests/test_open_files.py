"""Files that another program has open. Windows denies changing those; elsewhere that is acted."""

import errno
import os
import shutil
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest

from dqn.cli.common import explain
from dqn.storage import atomic
from dqn.storage.folder import Folder
from dqn.storage.run_dir import EPISODES, LAST_POLICY, STATE, SUMMARY, read_summary
from dqn.training.checkpoint import Checkpoint
from tests.helpers import train
from tests.support.resuming import VECTORS, record

BASE = [*VECTORS, "eval.episodes=1", "eval.every_steps=100", "steps=200"]

pytestmark = pytest.mark.usefixtures("small_chunks_and_logs")


@contextmanager
def held(*files):
    """Open for reading, with others allowed only to read, as Excel has a file."""
    with ExitStack() as stack:
        if sys.platform == "win32":
            import _winapi

            for file in files:
                read, share_read, existing = _winapi.GENERIC_READ, 1, _winapi.OPEN_EXISTING
                handle = _winapi.CreateFile(str(file), read, share_read, 0, existing, 0, 0)
                stack.callback(_winapi.CloseHandle, handle)
        else:
            patch, names = (
                stack.enter_context(pytest.MonkeyPatch.context()),
                {f.name for f in files},
            )
            patch.setattr(os, "replace", denying(os.replace, names, lambda *paths: paths))
            patch.setattr(os, "unlink", denying(os.unlink, names, lambda path: [path]))
            patch.setattr(os, "open", denying(os.open, names, written_by_open))
        yield


def written_by_open(path, flags, *_):
    return [path] if flags & (os.O_WRONLY | os.O_RDWR) else []


def denying(function, names, changed):
    def call(*arguments, **options):
        if names & {Path(path).name for path in changed(*arguments)}:
            raise PermissionError(errno.EACCES, "Permission denied")
        return function(*arguments, **options)

    return call


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dqn.training.checkpoint._CHUNK_STEPS", 34)
        patch.setattr("dqn.environments.vector.resumable.reseed_after_vector_steps", lambda _: 100)
        train(root / "half", base=BASE)
        train(shutil.copytree(root / "half", root / "whole"), "steps=500", base=BASE)
    return root


@pytest.fixture
def run(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "_PATIENCE_SECONDS", 0)
    return shutil.copytree(runs / "half", tmp_path / "run")


def test_with_every_file_open_for_a_while_a_run_ends_as_it_would_have(
    runs, run, monkeypatch, capsys
):
    save, saves = Checkpoint.save, []
    with ExitStack() as holding:
        holding.enter_context(held(*(file for file in run.rglob("[!.]*") if file.is_file())))

        def save_and_then_let_go(checkpoint, state):
            save(checkpoint, state)
            saves.append(state["loop"]["steps"])
            if saves[-1] == 400:
                holding.close()

        monkeypatch.setattr(Checkpoint, "save", save_and_then_let_go)
        train(run, "steps=500", base=BASE)
    assert 400 in saves
    assert record(run) == record(runs / "whole")
    found, expected = ({file.name for file in it.glob("state/*")} for it in (run, runs / "whole"))
    assert found == expected
    said = capsys.readouterr().out
    assert said.count(f"{run / LAST_POLICY} is out of date") == 1
    assert "by hand" not in said and "lacked" not in said


def test_what_is_open_to_the_end_gets_its_new_content_beside_it(runs, run, capsys):
    with held(run / EPISODES, run / LAST_POLICY):
        train(run, "steps=500", base=BASE)
    assert read_summary(run)["status"] == "finished"
    said = capsys.readouterr().out
    for name in (EPISODES, LAST_POLICY):
        assert f"Replace it with new-{name}" in said
        (run / f"new-{name}").replace(run / name)
    assert record(run) == record(runs / "whole")


def test_a_state_that_cannot_be_replaced_keeps_its_replay_and_can_be_continued(runs, run):
    with held(run / STATE):
        train(run, "steps=400", base=BASE)  # in which replay is overwritten
    train(run, "steps=500", base=BASE)
    assert record(run)["state"] == record(runs / "whole")["state"]


def test_a_scanner_that_has_a_new_file_open_is_waited_for(tmp_path, monkeypatch):
    usual, denials = os.replace, [PermissionError(errno.EACCES, "Permission denied")] * 2

    def replace(*paths, **options):
        if denials:
            raise denials.pop()
        usual(*paths, **options)

    monkeypatch.setattr(os, "replace", replace)
    with closing(Folder(tmp_path)) as folder:
        folder.write("state/chunk", b"new")
        assert (folder.read("state/chunk"), denials) == (b"new", [])


def test_an_output_that_stays_open_gets_a_message(run):
    with held(run / SUMMARY), pytest.raises(PermissionError) as caught:
        atomic.write_whole(run / SUMMARY, b"")
    assert f"{run / SUMMARY}: another program has it open" in explain(caught.value, dict)
    assert not list(run.glob(".*.partial"))


def test_a_file_that_is_written_only_once_catches_up_with_the_next_write(tmp_path):
    with closing(Folder(tmp_path)) as folder:
        for name in ("best", "last"):
            folder.write(name, b"old")
        with held(tmp_path / "best"):
            folder.write("best", b"new")
        assert folder.read("best") == b"old"
        folder.write("last", b"new")
        assert folder.read("best") == b"new"
