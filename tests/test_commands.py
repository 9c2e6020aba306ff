"""The commands, in real processes, as a user types them."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from PIL import Image

from dqn.cli.common import quote_paths
from tests.helpers import TINY
from tests.processes import ROOT, command, fresh_command, posix_only
from tests.support.policies import VERSION_1


@pytest.mark.slow
def test_train_then_evaluate_from_the_weights_alone(tmp_path):
    trained = command(
        tmp_path, "dqn.train", *TINY, "game=ALE/MsPacman-v5", "env.max_episode_frames=600"
    )
    assert (trained.returncode, trained.stderr) == (0, "")
    assert "The recipe sets the protocol, not the suffix -v5: env.sticky=0.0" in trained.stdout
    [run] = tmp_path.glob("*/*")
    assert run.match("runs/ms_pacman-nature-seed0-*")
    assert "=" not in run.name

    shutil.copy(run / "last.safetensors", tmp_path / "my weights.safetensors")
    results = []
    for checkpoint in (f"runs/{run.name}/", "my weights.safetensors"):
        arguments = (f"checkpoint={checkpoint}", "episodes=3", "out=new/scores.json")
        evaluated = command(tmp_path, "dqn.evaluate", *arguments)
        assert (evaluated.returncode, evaluated.stderr) == (0, "")
        results.append(json.loads((tmp_path / "new/scores.json").read_text()))
        assert f"Mean score {results[-1]['mean']:.2f} over 3 episodes" in evaluated.stdout
        shutil.rmtree(tmp_path / "runs", ignore_errors=True)
    assert results[0]["scores"] == results[1]["scores"]
    assert len(results[0]["scores"]) == 3
    assert results[0]["protocol"] == {
        "epsilon": 0.05,
        "sticky": 0,
        "noop_max": 30,
        "max_episode_frames": 600,
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dqn.train"], "game must be given"),
        (["dqn.train", "game=Pnog"], "Did you mean Pong"),
        (["dqn.train", "game=Combat"], "cannot play"),
        (["dqn.train", "game=Pong", "recipe=fast"], "quick"),
        (["dqn.train", "game=Pong", "lr=1"], "no setting 'lr'. Did you mean optimizer.lr?"),
        (["dqn.train", "game=Pong", "--seed", "1"], "key=value, with no dashes"),
        (
            ["dqn.evaluate", "checkpoint=pretrained/pnog"],
            "the pretrained policies are breakout, pong",
        ),
        (["dqn.train", "game=Pong", "env.num_envs=0"], "env.num_envs=0"),
        (["dqn.train", "game=Pong", "device=cuda:99"], "device=auto"),
        (["dqn.train", "game=Pong", "steps=1e10", "replay.capacity=1e10"], "Use replay.capacity="),
        (["dqn.train", "game=Pendulum-v1"], "DQN needs discrete actions"),
        (["dqn.preview", "game=Freeway", "preprocess.fire=once", "out=a/b.png"], "no FIRE"),
        (["dqn.train", "game=atari57"], "Add -m"),
        (
            ["dqn.train", "-m", "game=Pong", "steps=1e6,2e6"],
            "'run_dir=runs/${game}-${recipe}-${seed}-${steps}'",
        ),
        (["dqn.train", "-m", "game=Pong", "seed=0,1", "run_dir=one"], "would share one"),
        (["dqn.train", "-m", "game=Pong,pong"], "would share runs/pong-nature-seed0"),
        (["dqn.train", "-m", "game=Pong", "seed=0,1", "env.num_envs=0"], "env.num_envs=0"),
        (["dqn.train", "-m", "game=Pong", "hydra/sweeper=optuna"], "nothing to search"),
        (["dqn.train", "game=Pong", "run_dir=/dev/null/run"], "cannot write there"),
        (["dqn.evaluate", "checkpoint=nowhere"], "no such file"),
        (["dqn.evaluate", f"checkpoint='{VERSION_1}'", "out=."], "scores.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gets_a_message_and_leaves_nothing(tmp_path, arguments, message):
    result = command(tmp_path, *arguments)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "Error executing job" not in result.stderr
    assert message in result.stderr.partition("Error: ")[2]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_no_emulator_is_reported_as_leaked_when_the_interpreter_exits(tmp_path):
    result = fresh_command(tmp_path, "dqn.train", *TINY, "preprocess=cleanrl", "steps=8")
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.slow
def test_help_lists_recipes_presets_and_examples(tmp_path):
    text = command(tmp_path, "dqn.train", "--help").stdout
    assert "recipe: btr, c51, cleanrl, der, dopamine, double, drq, iqn, minatar, munchausen" in text
    assert "preprocess: background, cleanrl, grid, opencv, pillow, ram, sb3, standard" in text
    assert "python -m dqn.train game=Pong recipe=quick" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ufeffdefaults: [train, _self_]\r\ngame: Pong\r\nsteps: -1e3\r\n", "steps=-1000.0"),
        ("defaults: [train, _self_]\ngame: Pong\nagent: {gama: 1}", "agent.gama=1: there is no"),
        ("defaults: [train, _self_]\ngame: Pong\nrecipe: mine", "override recipe: mine"),
        ("defaults: [_self_]\ngame: Pong", "defaults: [train, _self_]"),
        ("game: [Pong", "not valid YAML"),
    ],
)
def test_a_mistake_in_a_users_config_file_is_named(tmp_path, text, message):
    (tmp_path / "my.yaml").write_bytes(text.encode())
    result = command(tmp_path, "dqn.train", "--config-dir=.", "--config-name=my")
    assert "Traceback" not in result.stderr
    assert message in result.stderr.partition("Error: ")[2]


@pytest.mark.parametrize(
    ("argument", "value"),
    [
        ("out=~/a.json", "~/a.json"),
        ("run_dir=runs (old)/Zoë's", "runs (old)/Zoë's"),
        ('video=say "lr=1".mp4', 'say "lr=1".mp4'),
        ("runs=[~/a, b]", ["~/a", "b"]),
        ("checkpoint='~/a,b'", "~/a,b"),
        ("run_dir=2026_12_26", "2026_12_26"),
        ("video=null", None),
    ],
)
def test_hydra_reads_a_path_as_it_was_typed(argument, value):
    assert OverridesParser.create().parse_override(quote_paths(argument)).value() == value


@pytest.mark.slow
def test_a_users_config_file_trains_into_a_folder_under_their_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = "defaults: [train, override recipe: vector, _self_]\ngame: CartPole-v1\nsteps: 1e2\n"
    (tmp_path / "my.yaml").write_text(text)
    arguments = ("--config-dir=.", "--config-name=my", "run_dir=~/my runs/a/")
    assert command(tmp_path, "dqn.train", *arguments).returncode == 0
    assert "recipe: vector" in (tmp_path / "my runs/a/config.yaml").read_text()
    again = command(tmp_path, "dqn.train", "--config-dir=my runs/a", "--config-name=config")
    assert "already finished" in again.stdout


@pytest.mark.slow
def test_a_config_file_edited_back_to_the_recipes_value_is_refused(tmp_path):
    start = "defaults: [train, override recipe: vector, _self_]\ngame: CartPole-v1\nrun_dir: a\n"
    arguments = ("dqn.train", "--config-dir=.", "--config-name=my", "eval.episodes=0")
    (tmp_path / "my.yaml").write_text(start + "steps: 16\nnetwork: {layer_norm: true}")
    assert command(tmp_path, *arguments).returncode == 0
    (tmp_path / "my.yaml").write_text(start + "steps: 32\nnetwork: {layer_norm: false}")
    assert "network.layer_norm: True in the run, False now" in command(tmp_path, *arguments).stderr


@pytest.mark.slow
def test_a_size_that_only_switches_the_resizing_gets_a_folder_of_its_own(tmp_path):
    arguments = ("game=Pong", "steps=1", "env.num_envs=1", "eval.episodes=0")
    command(tmp_path, "dqn.train", *arguments, "preprocess=background", "preprocess.size=84")
    [run] = (tmp_path / "runs").iterdir()
    assert run.name.endswith("-preprocess.resize_opencv")


@pytest.mark.slow
def test_a_copy_of_a_recipe_is_not_taken_for_the_original(tmp_path):
    (tmp_path / "recipe").mkdir()
    shutil.copy(ROOT / "dqn/conf/recipe/quick.yaml", tmp_path / "recipe/mine.yaml")
    result = command(tmp_path, "dqn.train", "--config-dir=.", "game=Pong", "recipe=mine")
    assert "write `recipe: mine`" in result.stderr


@pytest.mark.slow
def test_a_wheel_holds_conf_and_trains_from_any_folder(tmp_path):
    source, installed = tmp_path / "source", tmp_path / "installed"
    source.mkdir()
    for name in ("dqn", "hydra_plugins"):
        shutil.copytree(ROOT / name, source / name, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('.')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    [wheel] = source.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    for path in (ROOT / "dqn").rglob("*.*"):
        assert "__pycache__" in path.parts or (installed / path.relative_to(ROOT)).exists()

    vectors = ("game=CartPole-v1", "recipe=vector", "steps=4", "eval.episodes=0", "run_dir=run")
    result = fresh_command(tmp_path, "dqn.train", "-m", *vectors, path=installed)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "run/last.safetensors").is_file()
    assert (installed / "hydra_plugins/dqn_sweeper.py").is_file()


@posix_only
def test_setup_says_when_python_is_unsupported(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    python = tmp_path / "python"
    python.write_text(
        f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 10, 0)\n"
        "print('Python 3.10.0') if sys.argv[1] == '--version' else exec(sys.argv[2])\n"
    )
    python.chmod(0o755)
    result = subprocess.run(
        [tmp_path / "scripts/train", "game=Pong"],
        env={**os.environ, "PYTHON": str(python)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert "needs Python 3.11 to 3.14" in result.stderr
    assert "is Python 3.10.0" in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.slow
def test_an_idle_setting_is_pointed_out_and_accepted(tmp_path):
    result = command(tmp_path, "dqn.train", *TINY, "steps=4", "eval.every_steps=2")
    assert result.returncode == 0
    assert "Note: eval.every_steps does nothing in a run with eval.episodes=0." in result.stdout
    assert result.stdout.count("does nothing") == 1


@pytest.mark.slow
def test_the_preview_shows_a_users_own_preset(tmp_path):
    (tmp_path / "preprocess").mkdir()
    (tmp_path / "preprocess/mine.yaml").write_text("defaults: [standard]\nname: mine\nstack: 1\n")
    for preset in ("mine", "standard"):
        arguments = ("--config-dir", ".", "game=Pong", f"preprocess={preset}", f"out={preset}.png")
        assert command(tmp_path, "dqn.preview", *arguments).stderr == ""
    mine, standard = (Image.open(tmp_path / f"{name}.png") for name in ("mine", "standard"))
    assert mine.width < standard.width
