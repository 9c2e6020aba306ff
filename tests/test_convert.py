"""Files that the real Stable-Baselines3 saved, CleanRL's network and wrappers, and onnxruntime."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.wrappers import FrameStackObservation, ResizeObservation, TransformObservation
from stable_baselines3 import A2C, DQN
from stable_baselines3.common import atari_wrappers as theirs
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

import dqn
from dqn.config.settings import ConvertConfig
from dqn.conversion.command import convert
from dqn.errors import UserError
from tests.helpers import train
from tests.processes import command
from tests.support.conversion import assert_same_q_values, bare, converted, observations_of, sb3_env
from tests.support.in_process import run_here
from tests.support.resuming import VECTORS


def cleanrl_env(game):
    """Gymnasium 0.29, which CleanRL pins, vector steps grey with OpenCV; later ones do not."""
    env = theirs.EpisodicLifeEnv(theirs.MaxAndSkipEnv(theirs.NoopResetEnv(bare(game))))
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = theirs.FireResetEnv(env)
    space = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    env = ResizeObservation(env, (84, 84))
    env = TransformObservation(env, lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), space)
    return DummyVecEnv([lambda: FrameStackObservation(env, 4)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "lives"), [("breakout", 5), ("space_invaders", 3), ("freeway", 0)]
)
@pytest.mark.parametrize(("preset", "make"), [("sb3", sb3_env), ("cleanrl", cleanrl_env)])
def test_a_preset_equals_that_librarys_wrappers_over_lost_lives(preset, make, game, lives):
    ours, peer, rng = dqn.make_env(game, preset), make(game), np.random.default_rng(0)
    peer.seed(3)
    np.testing.assert_array_equal(ours.reset(seed=3)[0], peer.reset()[0], strict=True)
    lost = 0
    for action in rng.integers(ours.action_space.n, size=1500 if lives else 50):
        observation, _, game_over, _, _ = ours.step(action)
        [expected], _, [done], _ = peer.step([action])
        lost += done
        if game_over:
            np.testing.assert_array_equal(ours.reset()[0], expected)
            break
        np.testing.assert_array_equal(observation, expected)
    assert lost == lives


@pytest.fixture(scope="module")
def sb3_file(tmp_path_factory):
    model = DQN("CnnPolicy", sb3_env("breakout"), buffer_size=50, learning_starts=8, seed=0)
    path = tmp_path_factory.mktemp("sb3") / "model.zip"
    model.learn(24).save(path)
    return model, path


@pytest.mark.slow
def test_a_stable_baselines3_file_keeps_its_q_values(sb3_file, tmp_path):
    model, path = sb3_file
    result = command(
        tmp_path, "dqn.convert", f"source={path}", "game=Breakout", "out=a/b.safetensors"
    )
    assert (result.returncode, result.stderr) == (0, "")
    policy = dqn.load_policy(tmp_path / "a/b.safetensors")
    assert (policy.info.preprocess.name, policy.info.steps) == ("sb3", 24)
    assert policy.info.protocol.epsilon == model.exploration_rate
    assert_same_q_values(policy, model.q_net)


def test_its_network_for_vectors_does_too(tmp_path):
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=10)
    model.save(tmp_path / "model.zip")
    assert_same_q_values(converted(tmp_path / "model.zip", "CartPole-v1"), model.q_net)


def cleanrl_network(outputs=6):
    layers = [nn.Conv2d(4, 32, 8, 4), nn.ReLU(), nn.Conv2d(32, 64, 4, 2), nn.ReLU()]
    layers += [nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten(), nn.Linear(3136, 512), nn.ReLU()]
    return nn.ModuleDict({"network": nn.Sequential(*layers, nn.Linear(512, outputs))})


def test_a_cleanrl_file_keeps_its_q_values(tmp_path):
    model = cleanrl_network()
    torch.save(model.state_dict(), tmp_path / "dqn_atari.cleanrl_model")
    policy = converted(tmp_path / "dqn_atari.cleanrl_model", "Pong")
    assert policy.info.preprocess.name == "cleanrl"
    assert_same_q_values(policy, lambda observations: model.network(observations / 255))


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_object_is_unpickled(sb3_file, tmp_path):
    mark, copy = LeavesAMark(tmp_path / "mark"), tmp_path / "copy.zip"
    with zipfile.ZipFile(sb3_file[1]) as source, zipfile.ZipFile(copy, "w") as archive:
        data = json.loads(source.read("data"))
        for key in ("policy_class", "observation_space", "action_space"):
            data[key][":serialized:"] = base64.b64encode(pickle.dumps(mark)).decode()
        archive.writestr("data", json.dumps(data))
        archive.writestr("policy.pth", source.read("policy.pth"))
    assert converted(copy, "Breakout").info.steps == 24
    torch.save({"network.0.weight": mark}, tmp_path / "a.cleanrl_model")
    with pytest.raises(UserError, match="pickled objects"):
        converted(tmp_path / "a.cleanrl_model", "Pong", tmp_path / "b.safetensors")
    assert not mark.path.exists()


def cartpole(algorithm=DQN, **keywords):
    return algorithm("MlpPolicy", "CartPole-v1", policy_kwargs=keywords).save


@pytest.mark.parametrize(
    ("save", "game", "message"),
    [
        (lambda path: cartpole()(path), "Acrobot-v1", "has 3 actions, but this network has 2"),
        (lambda path: cartpole()(path), "Pong", "takes vectors"),
        (lambda path: cartpole()(path), None, "game must be given"),
        (lambda path: cartpole(activation_fn=nn.Tanh)(path), "CartPole-v1", "activation_fn=.*Tanh"),
        (lambda path: cartpole(net_arch=[8])(path), "CartPole-v1", r"q_net.0.weight \[8, 4\]"),
        (lambda path: cartpole(net_arch=[8, 9])(path), "CartPole-v1", r"q_net.2.weight \[9, 8\]"),
        (lambda path: cartpole(A2C)(path), "CartPole-v1", "stable_baselines3.common.policies"),
        (lambda path: torch.save(cleanrl_network().state_dict(), path), "Breakout", "4 actions"),
        (lambda path: torch.save({"model_weights": {}, "args": 1}, path), "Pong", "model_weights"),
        (lambda path: path.write_bytes(b"PK"), "Pong", "cut off"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, save, game, message):
    save(tmp_path / "model.zip")
    with pytest.raises(UserError, match=message):
        converted(tmp_path / "model.zip", game, tmp_path / "new/out.safetensors")
    assert not (tmp_path / "new").exists()


def test_trained_weights_are_never_overwritten(sb3_file, tmp_path):
    (tmp_path / "best.safetensors").write_text("weeks of work")
    with pytest.raises(UserError, match="Give a new name"):
        converted(sb3_file[1], "Breakout", tmp_path / "best.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("options", ["recipe=quick network.head=c51", "recipe=btr", "vectors"])
def test_an_onnx_file_gives_the_policys_q_values_at_any_batch_size(tmp_path, options):
    if options == "vectors":
        train(tmp_path / "run", "steps=8", base=VECTORS)
    else:
        train(tmp_path / "run", "steps=8", "env.num_envs=1", *options.split())
    convert(ConvertConfig(tmp_path / "run", None, None, tmp_path / "a.onnx"))
    policy, session = (
        dqn.load_policy(tmp_path / "run"),
        onnxruntime.InferenceSession(tmp_path / "a.onnx"),
    )
    for batch in np.split(observations_of(policy), [1]):
        [q_values] = session.run(["q_values"], {"observations": batch})
        np.testing.assert_allclose(q_values, policy.q_values(batch), atol=1e-5)


@pytest.mark.slow
def test_a_plain_state_dict_is_imported_by_the_documented_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = cleanrl_network()
    torch.save(model.network.state_dict(), "model.pt")
    typed = ("dqn.convert", "source=model.pt", "game=Pong", "out=pong.safetensors")
    assert "Add one of preprocess=" in run_here(*typed)
    assert "cannot change a preset" in run_here(*typed, "preprocess=sb3", "preprocess.stack=2")
    assert run_here(*typed, "preprocess=sb3") is None
    policy = dqn.load_policy("pong.safetensors")
    assert policy.info.preprocess.name == "sb3"
    assert_same_q_values(policy, lambda observations: model.network(observations / 255))
