"""Config files and settings, as people write them."""

from contextlib import nullcontext
from pathlib import Path

import hydra
import pytest
from omegaconf import open_dict

from dqn.cli.compose import training_request
from dqn.cli.config_file import adopt_config_file
from dqn.config.settings import TrainConfig
from dqn.config.suggestions import PEER_NAMES, suggestion
from dqn.config.validation import keys_of
from dqn.errors import UserError
from dqn.storage.run_dir import read_config
from tests.helpers import train
from tests.processes import command
from tests.support.resuming import VECTORS
from tests.support.sweeps import rows

renamed_loss = lambda q_values, actions, targets: q_values[:, 0] - targets  # noqa: E731
CLEAN = "defaults: [train, override recipe: quick, _self_]\ngame: Pong\noptimizer:\n  lr: 1e-4\n"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*arguments):
    name = adopt_config_file(arguments, "train")[0].removeprefix("--config-name=")
    with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
        composed = hydra.compose(name, return_hydra_config=True)
        with open_dict(composed):
            job = composed.pop("hydra")
        return training_request(composed, job).config


@pytest.mark.slow_after(4)
@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("a.yml", CLEAN, "--config-name a.yml"),
        ("a.yaml", CLEAN.replace(":\n  lr", ".lr"), "--config-path . -cn a"),
        ("a.yaml", CLEAN.replace("[train", "[_self_, train").replace(", _self_]", "]"), "-cn a"),
        ("a.yaml", "game: Pong\nrecipe: quick\noptimizer.lr: 1e-4", "--config-name=a"),
        ("a.yml", CLEAN.encode("utf-16"), "--config-dir=. --config-name=a"),
        ("train.yaml", CLEAN, "--config-name train.yaml"),
        (
            "a.yaml",
            "defaults: [_self_, /train, override recipe: quick]\n" + CLEAN.partition("\n")[2],
            "-cn a",
        ),
        ("my configs/a.yaml", CLEAN, ["--config-name", "my configs/a.yaml"]),
    ],
)
def test_a_file_gives_the_same_settings_however_it_is_written(name, content, arguments):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    config = read(*arguments.split() if isinstance(arguments, str) else arguments)
    assert config.run_dir == Path("runs/pong-quick-seed0-optimizer.lr_0.0001")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("optimizer.lr: 1\noptimizer: {lr: 2}", r"gives optimizer\.lr twice"),
        ("optimizer: adam\noptimizer.lr: 1", r"both optimizer and optimizer\.lr"),
        ("game: Pong\nlearning_rate: 1", r"no such setting\. Did you mean optimizer\.lr\?"),
        ("- game: Pong", "is a list"),
        ("game: Pong\noptimizer.lr: 1\noptimizer: {lr: 1}", None),
    ],
)
def test_what_is_ambiguous_in_a_file_is_named(text, message):
    Path("a.yaml").write_text(text)
    with pytest.raises(UserError, match=message) if message else nullcontext():
        read("-cn", "a")


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        ("lr", "optimizer.lr"),
        ("gamma", "agent.discount"),
        ("agent.gamma", "agent.discount"),
        ("buffer_size", "replay.capacity"),
        ("--total-timesteps", "steps"),
        ("--seed", "seed"),
        ("agent.n_stpe", "agent.n_step"),
    ],
)
def test_a_peers_name_is_answered_with_ours(typed, ours):
    assert suggestion(typed, keys_of(TrainConfig)) == f" Did you mean {ours}?"


def test_every_suggestion_exists_and_nonsense_gets_none():
    assert set(PEER_NAMES) - set(keys_of(TrainConfig)) == {"episodes"}  # which dqn.evaluate has
    assert suggestion("banana", keys_of(TrainConfig)) == ""


@pytest.mark.slow
def test_a_runs_config_is_the_base_of_a_sweep(tmp_path):
    train(Path("run"), "steps=8", base=VECTORS)
    stored = ("dqn.train", "--config-dir", "run", "--config-name", "config")
    assert "already finished" in command(tmp_path, *stored).stdout
    result = command(tmp_path, *stored, "-m", "optimizer.lr=1e-4,2e-4")
    assert [row[0] for row in rows(result.stdout).values()] == ["finished"] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run", "runs"]


def test_a_runs_config_names_no_code_and_no_part_of_hydra():
    train(Path("run"), "steps=8", base=VECTORS)
    text = Path("run/config.yaml").read_text()
    for changed, message in [
        (text.replace("custom_loss: null", "custom_loss: {_target_: os.system}"), "name it again"),
        (text + "hydra: {callbacks: {a: {_target_: os.system}}}", "no such setting"),
    ]:
        Path("run/config.yaml").write_text(changed)
        with pytest.raises(UserError, match=message):
            read("--config-dir=run", "--config-name=config")


def test_a_runs_config_keeps_a_callback_switched_off_and_its_folder_out_of_hydras_reach():
    train(Path("run"), "recipe=drq", "callbacks.augment._target_=null", "steps=8", base=VECTORS)
    Path("copy.yaml").write_bytes(Path("run/config.yaml").read_bytes())
    assert read("-cn", "run/config.yaml").callbacks == read("-cn", "copy").callbacks == {}
    arguments = adopt_config_file(["-cd", "run", "-cn", "config", "-c", "job"], "train")
    assert arguments[1:] == ["--cfg", "job"]


@pytest.mark.slow
def test_a_users_own_recipe_wins_over_ours_of_that_name_and_may_name_any_code(tmp_path):
    Path("recipe").mkdir()
    own = "agent: {custom_loss: {_target_: tests.test_config_files.renamed_loss}}"
    Path("recipe/quick.yaml").write_text(
        f"# @package _global_\ndefaults: [vector, _self_]\nrecipe: quick\n{own}"
    )
    for steps in (16, 32):
        arguments = ("--config-dir=.", "game=CartPole-v1", "recipe=quick", "eval.episodes=0")
        assert command(tmp_path, "dqn.train", *arguments, f"{steps=}").stderr == ""
    assert read_config(Path("runs/cartpole-v1-quick-seed0")).agent.n_step == 20
