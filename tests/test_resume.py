"""A run that is stopped and continued equals one that never was."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dqn
from dqn.errors import UserError
from dqn.storage import serialization
from dqn.storage.run_dir import STATE, read_config, read_summary
from dqn.system import devices
from dqn.training import checkpoint
from tests.helpers import contents, train
from tests.support.resuming import BUSY, VECTORS, record, train_with_stops

pytestmark = pytest.mark.usefixtures("small_chunks_and_logs")


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "recipe=nature threads=2",
        "recipe=nature learner=torch",
        "recipe=quick precision=bfloat16 preprocess=torch",
        "recipe=cleanrl preprocess=stochastic_skip preprocess.fire=each_life env.workers=2",
        "recipe=dopamine preprocess=background preprocess.padding=repeat preprocess.color=rgb",
        "recipe=rainbow preprocess=sb3 checkpoint.keep_every_steps=100",
        "recipe=drq optimizer.name=adamw optimizer.final_lr=0 agent.update_every_steps=4",
        "recipe=btr agent.update_every_steps=16",
    ],
)
def test_an_atari_run_resumes_exactly(tmp_path, capsys, options):
    overrides = (*BUSY, *options.split())
    train(tmp_path / "whole", *overrides)
    # The second stop comes as an evaluation begins, and the third after new seeds were drawn.
    early = np.random.default_rng(len(options)).integers(2, 290)
    train_with_stops(tmp_path / "cut", [early, 300, 420], *overrides)
    assert "Note" not in capsys.readouterr().out
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("game", ["CartPole-v1", "tests.toys:VectorLanes-v0"])
def test_another_environment_resumes_exactly_from_many_points(tmp_path, game):
    overrides = (f"game={game}", "steps=1200", "eval.episodes=2", "eval.every_steps=200")
    train(tmp_path / "whole", *overrides, base=VECTORS)
    stops = 4 * np.sort(np.random.default_rng(0).choice(np.arange(1, 300), 20, replace=False))
    train_with_stops(tmp_path / "cut", [*stops, 1200], *overrides, base=VECTORS)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")
    assert len(list((tmp_path / "cut/state").iterdir())) <= 7  # the ring is under five chunks


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "recipe", ["double", "prioritized", "c51", "qrdqn", "iqn", "munchausen", "der"]
)
def test_each_other_recipe_resumes_exactly(tmp_path, recipe):
    overrides = (f"recipe={recipe}", "steps=260", "agent.update_every_steps=4")
    train(tmp_path / "whole", *overrides, base=VECTORS)
    train_with_stops(tmp_path / "cut", [60, 200], *overrides, base=VECTORS)
    assert record(tmp_path / "cut") == record(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("parts", [(), ("replay.prioritized=true", "replay.beta_steps=500")])
def test_a_larger_steps_extends_a_run_and_its_replay(tmp_path, capsys, parts):
    overrides = (*parts, "replay.capacity=1000", "exploration.decay_steps=50%")
    train(tmp_path / "extended", *overrides, "steps=200", base=VECTORS)
    train(tmp_path / "extended", *overrides, "steps=1200", base=VECTORS)
    train(tmp_path / "whole", *overrides[:-1], "steps=1200", base=VECTORS)  # 100 to decay
    assert "Note: exploration.decay_steps=100 came from" in capsys.readouterr().out
    for part in ("policies", "state", "episodes.csv"):
        assert record(tmp_path / "extended")[part] == record(tmp_path / "whole")[part]


@pytest.fixture
def finished(tmp_path):
    train(tmp_path / "run", base=VECTORS)
    return tmp_path / "run"


@pytest.mark.slow
def test_a_finished_run_is_left_untouched(finished, capsys):
    shutil.rmtree(finished / "state")  # as people do to save space
    before = {path: path.stat().st_mtime_ns for path in [finished, *finished.rglob("*")]}
    for steps in (400, 12):
        assert train(finished, f"steps={steps}", base=VECTORS)["steps"] == 400
        assert "already finished" in capsys.readouterr().out
    assert {path: path.stat().st_mtime_ns for path in [finished, *finished.rglob("*")]} == before


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("steps", [400, 800])
def test_an_override_that_would_change_the_result_is_refused(finished, steps):
    before = contents(finished)
    with pytest.raises(UserError) as caught:
        train(finished, f"steps={steps}", "seed=1", "optimizer.lr=0.1", base=VECTORS)
    for part in ("seed: 0 in the run, 1 now", "lr: 0.00025 in the run, 0.1 now", "new run_dir"):
        assert part in str(caught.value)
    assert contents(finished) == before


@pytest.mark.slow
def test_a_run_continues_from_its_own_settings_wherever_it_is_moved(finished):
    old, moved = read_config(finished), finished.rename(finished.with_name("moved"))
    train(moved, "steps=500", "eval.episodes=2", "log.every_steps=9", base=["game=CartPole-v1"])
    new = read_config(moved)
    assert (new.network, new.replay, new.env, new.threads) == (old.network, old.replay, old.env, 1)
    assert read_summary(moved)["last_eval"]["episodes"] == 2


def test_an_edited_config_is_refused(finished):
    file = finished / "config.yaml"
    file.write_text(file.read_text().replace("discount: 0.99", "discount: 0.5"))
    with pytest.raises(UserError, match=r"(?s)edited config.yaml.*0.99 in the run, 0.5 now"):
        train(finished, "steps=500", base=VECTORS)


@pytest.mark.slow
def test_other_hardware_gets_a_notice_and_a_precision_that_suits_it(tmp_path, monkeypatch, capsys):
    for steps, precision in [(120, "bfloat16"), (160, "float32"), (200, "bfloat16")]:
        native = precision == "bfloat16"
        monkeypatch.setattr(devices, "has_native_bfloat16", lambda _, native=native: native)
        assert (
            train(tmp_path, f"steps={steps}", "precision=fastest", base=VECTORS)["steps"] == steps
        )
        assert read_config(tmp_path).precision == precision
    assert "Note: precision was bfloat16 and is float32" in capsys.readouterr().out
    with pytest.raises(UserError, match="precision: bfloat16 in the run, float32 now"):
        train(tmp_path, "steps=300", base=VECTORS)


@pytest.mark.slow
def test_episodes_that_do_not_repeat_are_truncated_and_the_rest_carries_over(tmp_path, capsys):
    game = "game=tests.toys:UnseededLanes-v0"
    train_with_stops(tmp_path, [200, 204, 208], game, base=VECTORS)
    assert capsys.readouterr().out.count("The unfinished episodes are truncated") == 3
    assert read_summary(tmp_path)["updates"] == 75


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("pattern", ["state.*", "replay-*"])
@pytest.mark.parametrize(
    "damage", [flip_a_bit, Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-3])]
)
def test_a_damaged_checkpoint_is_named_and_never_trained_on(finished, pattern, damage):
    victim = max((finished / "state").glob(pattern))
    damage(victim)
    before = contents(finished)
    with pytest.raises(UserError, match=f"{victim.name} is missing or damaged"):
        train(finished, "steps=800", base=VECTORS)
    assert contents(finished) == before


def test_a_newer_format_is_refused_by_name(finished):
    (finished / STATE).write_bytes(serialization.pack({"format_version": 7}))
    with pytest.raises(UserError, match=r"state\.safetensors\.zst has format version 7"):
        train(finished, "steps=800", base=VECTORS)
    (finished / "summary.json").write_text(json.dumps({"format_version": 8}))
    with pytest.raises(UserError, match=r"summary\.json has format version 8"):
        train(finished, "steps=800", base=VECTORS)


def test_a_new_run_starts_from_trained_weights(finished, tmp_path):
    start = f"init_from={finished}"
    train(tmp_path / "new", start, "steps=8", "seed=1", base=VECTORS)
    old, new = (dqn.load_policy(run / "last.safetensors") for run in (finished, tmp_path / "new"))
    np.testing.assert_array_equal(old.q_values(np.eye(16)), new.q_values(np.eye(16)))
    agent = checkpoint.read_state(tmp_path / "new")["loop"]["agent"]
    np.testing.assert_equal(agent["target"], agent["online"])

    for options, message in [
        ("network.hidden_units=8", "Add network.hidden_units=16"),
        (
            "game=Acrobot-v1",
            r"CartPole-v1, whose frames have shape \[4\], and here they have \[6\]",
        ),
    ]:
        with pytest.raises(UserError, match=message):
            train(tmp_path / "unfit", start, options, base=VECTORS)
    shutil.rmtree(finished)
    assert train(tmp_path / "new", start, "steps=16", base=VECTORS)["steps"] == 16


@pytest.mark.slow
@pytest.mark.parametrize(("game", "is_kept"), [("Pong", True), ("SpaceInvaders", False)])
def test_trained_weights_get_the_background_of_a_new_game(tmp_path, game, is_kept):
    short = ("recipe=quick", "steps=4")
    train(tmp_path / "old", *short, "seed=1")
    train(tmp_path / "fresh", *short, f"game={game}")
    train(tmp_path / "new", *short, f"game={game}", f"init_from={tmp_path / 'old'}")
    old, fresh, new = (
        dqn.load_policy(tmp_path / name).network.conv1 for name in ("old", "fresh", "new")
    )
    assert new.weight.equal(old.weight)
    assert old.scale != fresh.scale
    assert new.scale == (old if is_kept else fresh).scale


@pytest.mark.slow
def test_a_score_under_an_earlier_protocol_does_not_stay_the_best(tmp_path):
    first = train(tmp_path, "steps=8", "eval.episodes=1", "eval.max_episode_frames=40")
    later = train(tmp_path, "steps=16", "eval.episodes=1", "eval.max_episode_frames=1000")
    assert later["best_eval"]["mean"] < first["best_eval"]["mean"]
    assert dqn.load_policy(tmp_path).info.steps == 16
