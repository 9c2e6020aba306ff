"""`--help` and docs/training.md, against the definitions of the settings."""

import re
import subprocess
import sys
from dataclasses import dataclass
from typing import Literal, get_args, get_origin

import hydra
import pytest
from omegaconf import OmegaConf

from dqn.cli.help import descriptions, register_help
from dqn.config import settings
from dqn.config.hydra_calls import own_hydra
from dqn.config.suggestions import suggestion
from dqn.config.validation import fields_of, keys_of
from dqn.reporting.settings import ReportConfig
from tests.processes import ROOT, command

SCHEMAS = {
    "train": settings.TrainConfig,
    "evaluate": settings.EvaluateConfig,
    "report": ReportConfig,
    "preview": settings.PreviewConfig,
    "convert": settings.ConvertConfig,
    "check": settings.CheckConfig,
}
each_command = pytest.mark.parametrize("name", SCHEMAS)


def help_of(name, *arguments):
    register_help(SCHEMAS[name])
    with own_hydra():
        return hydra.compose(name, list(arguments), return_hydra_config=True).hydra.help.template


def in_one_line(text):
    return " ".join(text.split())


@each_command
def test_every_setting_has_a_description(name):
    described = descriptions(SCHEMAS[name])
    assert set(described) >= set(keys_of(SCHEMAS[name]))
    assert [key for key, text in described.items() if not text.endswith(".")] == []


@dataclass
class Base:
    inherited: int
    """From the
    base."""


@dataclass
class Derived(Base):
    """Of the class, not of its first field."""

    bare: int
    last: int = 0
    """Its own."""


def test_a_field_without_a_string_borrows_no_description():
    found = descriptions(Derived)
    assert found == {"inherited": "From the base.", "bare": "", "last": "Its own."}


def choices_in(annotation):
    if get_origin(annotation) is Literal:
        return {str(each) for each in get_args(annotation)}
    return {choice for each in get_args(annotation) for choice in choices_in(each)}


@each_command
def test_a_description_names_each_choice(name):
    described = descriptions(SCHEMAS[name])
    unnamed = {
        (key, choice)
        for key, _, field in fields_of(SCHEMAS[name])
        for choice in choices_in(field.type) - set(re.findall(r"\w+", described[key]))
    }
    assert unnamed == set()


@each_command
def test_help_has_every_setting_within_100_columns(name):
    text = help_of(name)
    assert max(map(len, text.splitlines())) <= 100
    for key, description in descriptions(SCHEMAS[name]).items():
        value = r"(\._target_)?=\S+" if key in keys_of(SCHEMAS[name]) else ":"
        row = rf" {re.escape(key)}{value} {re.escape(description)}"
        assert re.search(row, in_one_line(text)), key
    assert "not settings" not in text


def test_help_shows_the_values_after_the_overrides():
    text = in_one_line(
        help_of("train", "recipe=drq", "agent.discount=0.5", "preprocess.size=[9,7]", "~learner")
    )
    assert "agent.discount=0.5 The discount factor \N{GREEK SMALL LETTER GAMMA} (gamma)" in text
    assert "callbacks.augment.pixels=4 callbacks.augment.intensity=0.05 Code of your own" in text
    for shown in ("game=???", "agent.n_step=10", "preprocess.size=[9,7]", "learner=torch"):
        assert f" {shown} " in text


def test_help_takes_wrong_settings_and_points_out_unknown_ones():
    text = help_of("train", "steps=soon", "+agent.gamma=0.9")
    assert " steps=soon " in text
    assert text.endswith("would be refused:\n  agent.gamma=0.9\n")


def test_the_docs_name_only_settings_that_exist():
    page, keys = (ROOT / "docs/training.md").read_text("utf-8"), keys_of(settings.TrainConfig)
    groups = "|".join({key.partition(".")[0] for key in keys if "." in key})
    assert set(re.findall(rf"(?<![\w-])(?:{groups})\.(?!md\b)\w+", page)) <= set(keys)


def test_the_peers_names_in_the_docs_are_answered_with_ours():
    page, keys = (ROOT / "docs/training.md").read_text("utf-8"), keys_of(settings.TrainConfig)
    rows = re.findall(r"^\|(.*)\|(.*`.*)\|$", page.partition("## Coming from")[2], re.MULTILINE)
    assert rows
    for theirs, ours in rows:
        for name in set(re.findall(r"`(\w+)", theirs.partition(" \N{MULTIPLICATION SIGN}")[0])):
            if name != "env":  # which is a group here
                assert suggestion(name, keys).split()[-1].rstrip("?") in ours


@pytest.mark.slow
@each_command
def test_the_command_prints_its_help_without_torch(name):
    arguments = [sys.executable, "-X", "importtime", "-m", f"dqn.{name}", "--help"]
    result = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True)
    assert result.stdout.strip() == help_of(name).strip()
    assert "hydra" in (imported := result.stderr.split()) and "torch" not in imported


@pytest.mark.slow
def test_help_takes_a_users_file_recipe_and_interpolation(tmp_path):
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/mine.yaml").write_text(
        "# @package _global_\ndefaults: [quick, _self_]\nrecipe: mine\n"
    )
    (tmp_path / "my.yaml").write_text("game: Pong\nrecipe: mine\nrun_dir: $a/${game}\n")
    text = command(tmp_path, "dqn.train", "-cn", "my", "--help").stdout
    assert all(each in text for each in (" mine, ", " recipe=mine ", " run_dir=$a/${game} "))
    text = command(tmp_path, "dqn.train", "-cn", "my", "--help", "--resolve").stdout
    assert " run_dir=$a/Pong " in text


@pytest.mark.slow
def test_a_copy_of_train_yaml_with_hydras_own_template_still_has_help(tmp_path):
    copy = OmegaConf.load(ROOT / "dqn/conf/train.yaml")
    copy.hydra.help.template = "$APP_CONFIG_GROUPS\n$CONFIG"
    OmegaConf.save(copy, tmp_path / "mine.yaml")
    assert "seed: 7" in command(tmp_path, "dqn.train", "-cn", "mine", "seed=7", "--help").stdout
