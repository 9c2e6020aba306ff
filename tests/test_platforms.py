"""What differs between machines, as far as any one machine can test it."""

import argparse
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import av
import pygame
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser

from dqn.cli.common import quote_paths
from dqn.cli.lazy_help import accept_lazy_help
from dqn.errors import UserError
from dqn.evaluation.video.window import has_display
from dqn.storage import run_dir
from dqn.system.shell import path_argument
from dqn.system.spawn import Channel
from tests.processes import ROOT
from tests.support.policies import evaluate


def as_hydra_reads(argument):
    return OverridesParser.create().parse_override(quote_paths(argument)).value()


def test_the_readmes_first_command_scores_and_records_with_no_display(
    tmp_path, monkeypatch, capsys
):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    checkpoint, *rest = re.search(r"^    scripts/\w+ (.*)", readme, re.M)[1].split()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    evaluate(checkpoint.partition("=")[2], *rest, "episodes=1", "env.max_episode_frames=60")
    said = capsys.readouterr().out
    assert "no display here" in said and "Mean score" in said
    with av.open(re.search("Wrote (.*): the first episode", said)[1]) as video:
        assert Path(video.name).is_relative_to(tmp_path / "runs")
        assert len(list(video.decode())) == 60


@pytest.mark.parametrize(
    ("driver", "here", "over_ssh"),
    [
        ("x11", True, True),
        ("cocoa", True, False),
        ("windows", True, False),
        ("dummy", False, False),
    ],
)
def test_a_window_is_opened_only_where_it_would_be_seen(monkeypatch, driver, here, over_ssh):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(pygame.display, "get_driver", lambda: driver)
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    assert has_display() == here
    monkeypatch.setenv("SSH_CONNECTION", "anywhere")
    assert has_display() == over_ssh


@pytest.mark.parametrize("typed", [r"\\server\share\a", r"C:\Users\Zoë B\(old)\=1", "runs\\a\\"])
def test_a_windows_path_keeps_its_meaning(monkeypatch, typed):
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        value = as_hydra_reads(f"run_dir={typed}")
    assert PureWindowsPath(value) == PureWindowsPath(typed)


@pytest.mark.parametrize("name", ["runs/a", "my runs/it's a=b, é & (c)"])
def test_a_printed_path_survives_the_shell_and_hydra(name):
    echo = "import sys; print(ascii(sys.argv[1:]))"
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    line = f"{join([sys.executable, '-Sc', echo])} {path_argument('runs', Path(name))}"
    [argument] = eval(subprocess.check_output(line, shell=True))
    assert as_hydra_reads(argument) == name


def test_a_folder_whose_files_windows_could_not_open_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(run_dir, "MAX_PATH_CHARACTERS", len(str(tmp_path)) + 50)
    with run_dir.claim(tmp_path / ("a" * 11)):
        pass
    with (
        pytest.raises(UserError, match="1 characters too long"),
        run_dir.claim(tmp_path / ("a" * 12)),
    ):
        pass
    assert list(tmp_path.iterdir()) == []


def test_help_that_is_not_a_string_is_kept_and_not_asked_for():
    """Python 3.14 alone would refuse it."""

    class Lazy:
        def __repr__(self):
            raise AssertionError

    accept_lazy_help()
    parser, lazy = argparse.ArgumentParser(), Lazy()
    assert parser.add_argument("--flag", action="store_true", help=lazy).help is lazy
    assert parser.parse_args(["--flag"]).flag


def test_a_message_that_is_cut_short_is_the_end_of_its_sender():
    (incoming, theirs), (unread, outgoing) = os.pipe(), os.pipe()
    channel = Channel(incoming, outgoing)
    channel.send(list(range(100)))
    with io.FileIO(theirs, "w") as file:
        file.write(os.read(unread, 50))
    os.close(unread)
    channel.send("to nobody")
    with pytest.raises(EOFError):
        channel.recv()
    channel.close()
