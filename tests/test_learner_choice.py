"""Which learner a run or an evaluation gets, and moving from one to the other."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from dqn.accel.compiled.policy import CompiledPolicy
from dqn.accel.triton import support as triton_support
from dqn.augmentation import RandomShift
from dqn.callbacks.callback import Callback
from dqn.errors import UserError
from dqn.evaluation.rollouts import on_learner, play
from dqn.policies.policy import load_policy
from dqn.storage.run_dir import read_config
from dqn.system import devices
from dqn.system.seeding import RngStream
from dqn.training import build, paths
from dqn.training.resume_rules import Request, continue_settings
from tests.helpers import CPU, settings, train
from tests.learner_pairs import make_frames
from tests.support.composing import composed
from tests.support.policies import FIXTURES

SERVED = "nature dopamine cleanrl quick double prioritized c51 qrdqn munchausen rainbow pqn der"


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("recipe", SERVED.split())
def test_a_recipe_on_a_plain_trunk_is_compiled_by_default(recipe):
    assert settings("game=Pong", "device=cpu", f"recipe={recipe}").learner == "compiled"


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("network.trunk=impala", "network.trunk=impala"),
        ("game=CartPole-v1", "vector observations"),
        ("preprocess.size=[84,244]", "frames over 240 pixels a side"),
    ],
)
def test_anything_else_runs_on_torch_and_is_refused_the_kernels(options, reason):
    options = ("game=Pong", "device=cpu", *options.split())
    assert settings(*options).learner == "torch"
    with pytest.raises(UserError, match=f"does not support {reason}. Use learner=auto"):
        settings(*options, "learner=compiled")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("learner=auto", "with the compiled learner,"),
        ("learner=torch", "with the torch learner (learner=torch; learner=compiled is faster)"),
        (
            "recipe=iqn",
            "compiled learner as a layer of torch (network.head=iqn has no fused kernels)",
        ),
        ("precision=bfloat16", "compiled learner as a layer of torch (the head is in bfloat16)"),
        ("recipe=drq precision=bfloat16", "the compiled one does not support RandomShift with"),
    ],
)
def test_the_opening_line_says_which_and_why(tmp_path, capsys, option, words):
    train(tmp_path, *option.split(), "steps=4")
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    "option", ["network.layer_norm=true", "learner=torch", "network.trunk=impala"]
)
def test_only_a_recipe_or_the_user_changes_the_precision(monkeypatch, option):
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda device: True)
    config = composed("game=Pong", "device=cpu", option)
    assert build.resolve(config, [RandomShift()]).precision == "float32"
    assert build.resolve(replace(config, precision="fastest")).precision == "bfloat16"


@pytest.mark.slow
def test_a_run_keeps_its_learner_until_told_otherwise_and_then_says_so(tmp_path, capsys):
    steps = 100
    for typed, learner, was in [
        (["learner=torch"], "torch", None),
        ([], "torch", None),
        (["learner=auto"], "compiled", "torch"),
        ([], "compiled", None),
        (["learner=torch"], "torch", "compiled"),
    ]:
        steps += 40
        assert train(tmp_path, *typed, f"steps={steps}")["updates"] == (steps - 100) // 4
        assert read_config(tmp_path).learner == learner
        output = capsys.readouterr().out
        assert f"learner was {was} and is {learner}" in output if was else "Note" not in output


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "is_exact"), [("compiled", True), ("torch", False)])
def test_other_threads_are_noted_only_where_they_matter(tmp_path, capsys, learner, is_exact):
    train(tmp_path, f"learner={learner}", "threads=1", "steps=120")
    train(tmp_path, "threads=2", "steps=140")
    assert ("threads was 1 and is 2" in capsys.readouterr().out) != is_exact


@pytest.fixture
def on_a_gpu(monkeypatch):
    """Resolves settings as on one that can run Triton's kernels."""
    monkeypatch.setattr(devices, "pick_device", lambda name, **_: torch.device(name))
    monkeypatch.setattr(devices, "has_native_bfloat16", lambda device: device.type == "cuda")
    monkeypatch.setattr(triton_support, "why_no_kernel_runs", lambda *_: None)
    return lambda *options: build.resolve(composed("game=Pong", "device=cuda", *options))


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("recipe", [*SERVED.split(), "der"])
def test_a_gpu_takes_triton_and_bfloat16_by_default(on_a_gpu, recipe):
    config = on_a_gpu(f"recipe={recipe}")
    assert (config.learner, config.precision) == ("triton", "bfloat16")


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("precision=float32", "precision=float32"),
        ("recipe=iqn", "network.head=iqn"),
        ("recipe=btr", "network.trunk=impala"),
        ("game=CartPole-v1", "vector observations"),
        ("agent.batch_size=8192", "batches or layers this large"),
        ("device=mps", "device=mps"),
    ],
)
def test_anything_else_on_a_gpu_runs_on_torch(on_a_gpu, option, reason):
    assert on_a_gpu(option).learner == "torch"
    with pytest.raises(UserError, match=f"triton learner does not support {reason}. Use learner"):
        on_a_gpu(option, "learner=triton")


@pytest.mark.parametrize(
    ("before", "device", "after"),
    [
        ("device=cpu", "cuda", "triton"),
        ("learner=triton", "cpu", "compiled"),
        ("learner=triton", "cuda", "triton"),
        ("learner=torch", "cuda", "torch"),
    ],
)
def test_a_run_changes_its_kernels_only_with_its_device(on_a_gpu, before, device, after):
    stored, request = on_a_gpu(before), Request(composed("game=Pong", f"device={device}"))
    config = continue_settings(
        request, stored, {"left_open": {"precision": "auto"}}, stored.device != device
    )
    assert build.resolve(config).learner == after


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run_v1_nature", "run_v1_rainbow"])
def test_a_version_1_run_goes_on_with_either_learner_to_the_same_weights(tmp_path, name):
    weights = []
    for learner in ("torch", "compiled"):
        run = shutil.copytree(FIXTURES / name, tmp_path / learner)
        train(run, "steps=260", base=["game=Breakout", "device=cpu", f"learner={learner}"])
        assert read_config(run).learner == learner
        weights.append(load_policy(run / "last.safetensors", CPU).network.state_dict())
    torch.testing.assert_close(*weights, atol=1e-6, rtol=0)
    stored = load_policy(FIXTURES / name / "last.safetensors", CPU).network.state_dict()
    assert (stored["conv2.weight"] - weights[0]["conv2.weight"]).abs().max() > 1e-5


@pytest.fixture(params=["run_v1_nature", "run_v1_rainbow"])
def policy(request):
    return load_policy(FIXTURES / request.param / "last.safetensors", CPU)


def test_compiled_q_values_are_the_policys_and_do_not_depend_on_their_neighbours(policy):
    compiled, frames = on_learner(policy, "auto"), make_frames("mixed", (36, 36))
    assert isinstance(compiled, CompiledPolicy)
    assert on_learner(policy, "torch") is policy
    observations = frames[np.random.default_rng(0).integers(len(frames), size=(45, 4))]
    together = compiled.q_values(observations)
    np.testing.assert_allclose(together, policy.q_values(observations), atol=1e-5)
    np.testing.assert_array_equal(
        [compiled.q_values(each[None])[0] for each in observations], together
    )
    np.testing.assert_array_equal(compiled.q_values(observations[::-1])[::-1], together)


@pytest.mark.slow
def test_a_compiled_policy_plays_each_episode_alike_in_any_company(policy):
    def played(num_envs):
        episodes = play(compiled, 12, seed=0, stream=RngStream.EVALUATION, num_envs=num_envs)
        return [(episode.score, episode.steps) for episode in episodes], sorted(seen)

    compiled, seen = on_learner(policy, "compiled"), []
    q_values = compiled.q_values

    def recording(observations):
        result = q_values(observations)
        seen.extend(result.tolist())
        return result

    compiled.q_values = recording
    alone = played(num_envs=1)
    seen.clear()
    assert played(num_envs=12) == alone
    assert len(alone[1]) == sum(steps for _, steps in alone[0]) > 100


class OwnDraws(RandomShift):
    def draw(self, count, device):
        return super().draw(count, device)


class OwnTransform(RandomShift):
    def transform_batch(self, batch):
        return batch


@pytest.mark.parametrize(
    ("callbacks", "option", "path"),
    [
        ([RandomShift()], "seed=0", "fused"),
        ([OwnDraws()], "seed=0", "fused"),
        ([OwnTransform()], "seed=0", "torch"),
        ([RandomShift(), RandomShift()], "seed=0", "torch"),
        ([RandomShift(), Callback()], "seed=0", "torch"),
        ([RandomShift()], "network.standardize_pixels=true", "torch"),
    ],
)
def test_the_kernels_stand_in_for_a_plain_random_shift_alone(callbacks, option, path):
    config = build.resolve(composed("game=Pong", "device=cpu", option), callbacks)
    assert paths.choose_path(config, callbacks).name == path
