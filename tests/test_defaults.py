"""What a user did not type is what they would expect, and a report says what really ran."""

import os
import stat
from pathlib import Path

import pytest
import torch

from dqn.cli.compose import compose_request
from dqn.errors import UserError
from dqn.policies.policy import load_policy
from dqn.storage import run_dir
from dqn.training import start
from tests.helpers import fit, settings, train
from tests.processes import command
from tests.support.composing import composed
from tests.support.policies import FIXTURES
from tests.support.reports import flags, make_run, study
from tests.support.resuming import VECTORS, record

NATURE, TORCH = (9.765625e-6, 0.95, 0.95), (1e-8, 0.9, 0.999)


def usual(optimizer):
    return optimizer.eps, optimizer.gradient_decay, optimizer.square_decay


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("optimizer.name=adamw", TORCH),
        ("optimizer.name=radam optimizer.gradient_decay=0.95", (1e-8, 0.95, 0.999)),
        ("recipe=cleanrl optimizer.name=rmsprop", NATURE),
        ("recipe=rainbow optimizer.name=adamw", (1.5625e-4, 0.9, 0.999)),  # tuned for Adam
    ],
)
def test_another_optimizer_brings_its_own_usual_values(options, expected):
    assert usual(composed("game=Pong", *options.split()).optimizer) == expected


@pytest.mark.slow
def test_so_it_does_in_a_recipe_of_the_users_own(tmp_path):
    (tmp_path / "recipe").mkdir()
    own = "defaults: [nature, _self_]\nrecipe: mine\noptimizer: {name: adam, eps: 0.5}"
    (tmp_path / "recipe/mine.yaml").write_text(f"# @package _global_\n{own}")
    arguments = "--config-dir=. recipe=mine game=CartPole-v1 steps=1 eval.episodes=0 run_dir=run"
    command(tmp_path, "dqn.train", *arguments.split())
    assert usual(run_dir.read_config(tmp_path / "run").optimizer) == (0.5, 0.9, 0.999)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("recipe", ["cleanrl", "prioritized", "rainbow", "der", "btr", "pqn"])
def test_a_short_run_of_a_recipe_is_the_start_of_the_long_one(recipe):
    short, whole = (settings("game=Pong", f"recipe={recipe}", *it) for it in (["steps=9"], []))
    assert short.exploration == whole.exploration
    assert short.replay.beta_steps == whole.replay.beta_steps or not whole.replay.prioritized


@pytest.mark.slow
def test_a_typed_percentage_is_never_silently_that_of_an_earlier_trial(tmp_path, monkeypatch):
    def run(*more):
        typed = "game=CartPole-v1 recipe=vector eval.episodes=0 exploration.decay_steps=50%"
        return start.train(compose_request([*typed.split(), *more]))

    monkeypatch.chdir(tmp_path)
    run("steps=32")
    with pytest.raises(UserError, match=r"decay_steps: 16 in the run, 32 now\nGive a new run_dir"):
        run("steps=64")
    assert run("steps=64", f"run_dir={next(Path('runs').iterdir())}")["steps"] == 64


def test_a_watcher_from_the_command_line_makes_no_group_of_its_own(tmp_path):
    own = "+callbacks.look._target_=tests.test_user_code.Watches"
    train(tmp_path / "plain", "steps=8", base=VECTORS)
    train(tmp_path / "watched", "steps=8", "seed=1", own, base=VECTORS)
    assert [len(group.runs) for group in study([tmp_path]).groups] == [2]


def test_the_report_shows_the_precision_that_was_used_and_code_that_was_edited(tmp_path):
    auto = {"left_open": {"precision": "auto"}}
    make_run(tmp_path / "a", summary=auto)
    make_run(
        tmp_path / "b", changes={"network.layer_norm": True}, summary=auto, precision="bfloat16"
    )
    assert [it.settings["precision"] for it in study([tmp_path]).groups] == ["float32", "bfloat16"]
    assert "layer_norm=true: bfloat16" in flags([tmp_path])["Different precisions"]
    for copy, is_flagged in [("001-from-step-0", False), ("002-from-step-8", True)]:
        (tmp_path / "a/code" / copy).mkdir(parents=True)
        assert ("Code changed during a run" in flags([tmp_path])) == is_flagged


@pytest.mark.slow
@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode, "float64"])
def test_the_callers_state_of_torch_does_not_reach_a_run(tmp_path, context):
    fit(tmp_path / "plain", "steps=120", base=VECTORS)
    dtype = torch.float64 if context == "float64" else torch.float32
    try:
        torch.set_default_dtype(dtype)
        with torch.enable_grad() if context == "float64" else context():
            fit(tmp_path / "other", "steps=120", base=VECTORS)
            assert torch.is_grad_enabled() == (context == "float64")
        assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)
    assert record(tmp_path / "other") == record(tmp_path / "plain")


def test_a_policy_on_cuda_computes_without_tf32_and_puts_the_switch_back(monkeypatch):
    policy, seen = load_policy(FIXTURES / "policy_v1.safetensors"), []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(policy, "device", type("Gpu", (str,), {"type": "cuda"})("cpu"))
    policy.network.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.allow_tf32))
    policy.act(torch.zeros(policy.observation_shape).numpy())
    assert (seen, torch.backends.cudnn.allow_tf32) == ([False], True)


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_a_save_reaches_the_disk_before_and_after_it_takes_its_name(tmp_path, monkeypatch):
    events, replace = [], os.replace

    def synced(descriptor):
        found = os.fstat(descriptor)
        events.append(("sync", found.st_ino, stat.S_ISDIR(found.st_mode) or found.st_size))

    def replaced(source, target, **folders):
        replace(source, target, **folders)
        events.append(("name", Path(target).name))

    monkeypatch.setattr(os, "fsync", synced)
    monkeypatch.setattr(os, "replace", replaced)
    train(tmp_path, "steps=8", base=VECTORS)
    for file in (tmp_path / run_dir.STATE, tmp_path / run_dir.LAST_POLICY):
        last = max(at for at, event in enumerate(events) if event == ("name", file.name))
        assert events[last - 1] == ("sync", file.stat().st_ino, file.stat().st_size)
        assert events[last + 1] == ("sync", file.parent.stat().st_ino, True)
