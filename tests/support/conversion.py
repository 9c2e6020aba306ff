"""`dqn.convert` in this process, and Stable-Baselines3 to compare with."""

import gymnasium
import numpy as np
import torch
from stable_baselines3.common import atari_wrappers as theirs
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecTransposeImage

import dqn
from dqn.config.games import title
from dqn.config.settings import ConvertConfig
from dqn.conversion.command import convert


def bare(game):
    return gymnasium.make(f"{title(game)}NoFrameskip-v4")


def sb3_env(game):
    env = DummyVecEnv([lambda: theirs.AtariWrapper(bare(game))])
    return VecTransposeImage(VecFrameStack(env, 4))


def converted(source, game, out=None, **options):
    out = out or source.with_name("out.safetensors")
    convert(ConvertConfig(source, game, None, out, **options))
    return dqn.load_policy(out)


def observations_of(policy):
    env = policy.make_env()
    return np.stack([env.reset(seed=0)[0]] + [env.step(1)[0] for _ in range(5)])


def assert_same_q_values(policy, network):
    observations = observations_of(policy)
    with torch.no_grad():
        expected = network(torch.from_numpy(observations))
    np.testing.assert_allclose(policy.q_values(observations), expected, atol=1e-5)
