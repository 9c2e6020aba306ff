"""A run's tables, after people have saved, cut and lost them; and a folder that is moved."""

import errno
import os
import shutil
import stat

import numpy as np
import pytest

from dqn.algorithm.loop import TrainingLoop
from dqn.errors import UserError
from dqn.storage import serialization
from dqn.storage.run_dir import EPISODES, EVALUATIONS, STATE, read_summary
from dqn.storage.tables import read_columns
from dqn.system import locks
from dqn.training.checkpoint import read_state
from tests.helpers import contents, train
from tests.processes import posix_only
from tests.support.reports import flags
from tests.support.resuming import VECTORS, record

BASE = [*VECTORS, "eval.episodes=2", "eval.every_steps=100", "steps=200"]


def cells(text, change):
    return "".join(",".join(change(line.split(","))) + "\n" for line in text.splitlines())


def sorted_by_score(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(sorted(rows, key=lambda row: float(row.split(",")[1])))


SAVES = {
    "excel": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "no last newline": lambda text: text.strip().encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "whole numbers": lambda text: text.replace(".0,", ",").encode(),
    "quoted": lambda text: cells(text, lambda row: [f'"{cell}"' for cell in row]).encode(),
    "columns moved": lambda text: cells(text, lambda row: ["é", *row[::-1]]).encode("cp1252"),
    "sorted": lambda text: sorted_by_score(text).encode(),
    "title and empty rows": lambda text: f"sep=,\nMy run\n\n{text},,,,,\n".encode(),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    train(root / "half", base=BASE)
    train(shutil.copytree(root / "half", root / "whole"), "steps=400", base=BASE)
    return root


@pytest.fixture
def run(runs, tmp_path):
    return shutil.copytree(runs / "half", tmp_path / "run")


def without_its_tables(run):
    """As the first release's training state is."""
    state = read_state(run)
    del state["tables"]
    (run / STATE).write_bytes(serialization.pack(state))


@pytest.mark.parametrize("way", SAVES)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way):
    text = "step,score,seconds\n16,21.0,0.5\n32,-3.25,1234.5\n"
    (tmp_path / "table.csv").write_bytes(SAVES[way](text))
    found = read_columns(tmp_path / "table.csv", ["step", "seconds", "score"])
    np.testing.assert_array_equal(found, [[16, 32], [0.5, 1234.5], [21, -3.25]])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"step\tscore\n10,000\t1\n", "10,000 is ambiguous"), (b'step,score\n"10,000",1\n', "10,000")],
)
def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path, content, message):
    (tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_columns(tmp_path / "table.csv", ["step", "score"])


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("way", SAVES)
@pytest.mark.parametrize("is_old", [False, True])
def test_every_row_is_kept_however_the_tables_were_saved(runs, run, capsys, way, is_old):
    if is_old:
        without_its_tables(run)
    for file in run.glob("e*.csv"):
        file.write_bytes(SAVES[way](file.read_text()))
    saved = (run / EPISODES).read_bytes()
    train(run, "steps=400", base=BASE)
    found, expected = record(run), record(runs / "whole")
    for name in (EPISODES, EVALUATIONS):  # sorting may swap episodes that ended together
        assert sorted(found[name]) == sorted(expected[name])
    said = capsys.readouterr().out
    assert "lack" not in said
    if way in ("excel", "old mac", "no last newline"):
        assert ".csv" not in said
    else:
        assert (run / "edited/1-episodes.csv").read_bytes() == saved


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("kept_bytes", [100, 0, None])
def test_rows_that_are_missing_are_named_and_restored(runs, run, capsys, kept_bytes):
    file = run / EPISODES
    steps = [line.split(",")[0] for line in file.read_text().splitlines()[1:]]
    file.unlink() if kept_bytes is None else os.truncate(file, kept_bytes)
    first = file.read_text().count("\n") - 1 if kept_bytes else 0
    assert "Episodes missing" in flags(run)
    train(run, "steps=400", base=BASE)
    assert f"from step {steps[first]} to {steps[-1]}. They are restored" in capsys.readouterr().out
    assert record(run) == record(runs / "whole")


def test_an_older_run_says_what_it_lacks_and_fuses_no_row(runs, run, capsys):
    without_its_tables(run)
    lines = (run / EPISODES).read_text().splitlines(keepends=True)
    (run / EPISODES).write_text("".join(lines[:3]) + lines[3][:4])
    train(run, "steps=400", base=BASE)
    said = capsys.readouterr().out
    assert f"lacks {len(lines) - 3} of its {len(lines) - 1} rows" in said
    assert f"It ends at step {lines[2].split(',')[0]}," in said
    whole = record(runs / "whole")[EPISODES]
    assert record(run)[EPISODES] == whole[:3] + whole[len(lines) :]


def test_an_older_run_loses_only_the_rows_that_cannot_be_read(runs, run, capsys):
    without_its_tables(run)
    text = (run / EPISODES).read_text()
    (run / EPISODES).write_text(text.replace("score,", "points,"))
    before = contents(run)
    with pytest.raises(UserError, match="no column score"):
        train(run, "steps=400", base=BASE)
    assert contents(run) == before
    (run / EPISODES).write_text(text + "average,21.5,,,,\n")
    train(run, "steps=400", base=BASE)
    assert record(run)[EPISODES] == record(runs / "whole")[EPISODES]


def at_step(monkeypatch, step, action):
    usual, waiting = TrainingLoop.step, [action]

    def step_and_act(loop):
        if loop.steps == step and waiting:
            waiting.pop()()
        return usual(loop)

    monkeypatch.setattr(TrainingLoop, "step", step_and_act)


@posix_only
def test_a_table_that_is_saved_over_during_training_loses_no_later_row(runs, run, monkeypatch):
    def save():
        (run / "new").write_bytes(SAVES["excel"]((run / EPISODES).read_text()))
        (run / "new").replace(run / EPISODES)

    at_step(monkeypatch, 320, save)
    train(run, "steps=400", base=BASE)
    assert record(run) == record(runs / "whole")


@posix_only
def test_a_run_writes_only_to_the_folder_that_it_locked(runs, run, monkeypatch, capsys):
    moved, second = run.with_name("old"), {}

    def replace_it():
        run.rename(moved)
        train(run, "seed=2", base=BASE)
        second.update(contents(run))

    at_step(monkeypatch, 240, replace_it)
    assert train(run, "steps=400", base=BASE)["seed"] == 0
    assert contents(run) == second
    assert record(moved) == record(runs / "whole")
    assert "was moved" in capsys.readouterr().out


@posix_only
def test_a_folder_that_is_deleted_gets_a_message(run, monkeypatch):
    at_step(monkeypatch, 240, lambda: shutil.rmtree(run))
    with pytest.raises(UserError, match="was deleted"):
        train(run, "steps=400", base=BASE)
    assert not run.exists()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
@posix_only
def test_a_share_without_locks_or_folder_sync(tmp_path, monkeypatch, capsys, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))

    monkeypatch.setattr("fcntl.flock", flock)
    monkeypatch.setattr(os, "fsync", fsync)
    locks._say_there_are_none.cache_clear()
    train(tmp_path, "steps=8", base=VECTORS)
    assert read_summary(tmp_path)["status"] == "finished"
    assert "has no locks" in capsys.readouterr().out
