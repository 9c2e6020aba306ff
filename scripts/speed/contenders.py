"""What is timed: this project, Stable-Baselines3 (SB3), and the emulator alone.

In training, both sides do the same work: the Nature network, Adam on the Huber loss, one update of
32 per 4 steps, a target sync every 1,000 steps, and epsilon 0.01, so that acting uses the network.
"""

from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium
import numpy as np
import torch
from ale_py import ALEInterface, LoggerMode
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

import dqn
from dqn.callbacks.callback_set import make_callbacks
from dqn.callbacks.hooks import Hooks
from dqn.cli.compose import compose_settings
from dqn.environments.vector.make import make_environments
from dqn.storage.finding import find_policy
from dqn.system import devices
from dqn.training import build
from scripts.speed.turns import Work

REPLAY_STEPS = 50_000
WARMUP_STEPS = 512
TARGET_SYNC_STEPS = 1_000
EPSILON = 0.01
LEARNING_RATE = 1e-4
EQUAL_WORK = (
    "recipe=cleanrl",
    "agent.loss=huber",
    f"optimizer.lr={LEARNING_RATE}",
    f"agent.target_sync_every_steps={TARGET_SYNC_STEPS}",
    f"replay.capacity={REPLAY_STEPS}",
    f"exploration.final_epsilon={EPSILON}",
)
EVALUATION_EPISODES = 30


class ChangesWeights(dqn.Callback):
    """It only reads the weights, but it is allowed to change them."""

    def on_step(self, trainer: Any) -> None:
        trainer.agent.online.conv1.bias.sum()


class Watches(ChangesWeights):
    affects_result = False


def training(*settings: str) -> Work:
    """With a short warm-up, and at the final epsilon from the start."""
    devices.keep_freed_memory()  # as the commands do
    shortened = [f"replay.warmup_steps={WARMUP_STEPS}", "exploration.decay_steps=0"]
    config = compose_settings([*shortened, *settings])
    callbacks = make_callbacks(config, {})
    config = build.resolve(config, callbacks.values())
    loop = build.build_loop(config, callbacks=callbacks.values())
    hooks = Hooks(loop, callbacks)
    hooks.call("on_start")

    def until_the_next_update() -> int:
        steps, updates = loop.steps, loop.updates
        while loop.updates == updates:
            loop.step()
            hooks.call("on_step")
        return loop.steps - steps

    until_the_next_update()
    return until_the_next_update


def sb3_training(game: str, device: str, num_envs: int, processes: bool, threads: int) -> Work:
    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    # SB3 has no switch for its gradient clipping, which is work that the other side does not do.
    torch.nn.utils.clip_grad_norm_ = lambda *_: None
    vector_steps_per_round = max(1, 4 // num_envs)
    model = DQN(
        "CnnPolicy",
        _sb3_environments(game, num_envs, processes),
        learning_rate=LEARNING_RATE,
        buffer_size=REPLAY_STEPS,
        learning_starts=WARMUP_STEPS,
        batch_size=32,
        train_freq=vector_steps_per_round,
        gradient_steps=vector_steps_per_round * num_envs // 4,
        target_update_interval=TARGET_SYNC_STEPS,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},  # faster than its default
        device=device,
        seed=0,
    )
    model.set_logger(Logger(None, []))  # or each call of `learn` makes a new one
    model.learn(WARMUP_STEPS)

    def learn() -> int:
        steps = model.num_timesteps
        model.learn(128, reset_num_timesteps=False)
        return model.num_timesteps - steps

    return learn


def evaluation(checkpoint: str, device: str) -> Work:
    """Making and seeding the environments is timed too."""
    policy = dqn.load_policy(find_policy(Path(checkpoint), "checkpoint"), device)
    return lambda: sum(dqn.evaluate_policy(policy, EVALUATION_EPISODES)["episode_steps"])


def sb3_evaluation(checkpoint: str, game: str, device: str, num_envs: int) -> Work:
    """SB3's `evaluate_policy` plays the same network, for one episode in each environment."""
    torch.set_num_threads(devices.auto_threads())
    network = dqn.load_policy(find_policy(Path(checkpoint), "checkpoint"), device).network
    envs = _sb3_environments(game, num_envs, processes=False)

    @torch.no_grad()
    def predict(observations: np.ndarray, **_: object) -> tuple[np.ndarray, None]:
        stacks = torch.from_numpy(observations).to(device).permute(0, 3, 1, 2)
        return network(stacks).argmax(dim=1).cpu().numpy(), None

    def play() -> int:
        steps: list[int] = []
        model = SimpleNamespace(predict=predict)
        evaluate_policy(model, envs, num_envs, callback=lambda *_: steps.append(1))
        return len(steps)

    return play


def emulator(game: str, num_envs: int) -> Work:
    """Random play with no network: the rate that no agent on this emulator can pass."""
    setup = compose_settings([f"game={game}", "recipe=cleanrl"]).setup
    envs = make_environments(setup, num_envs, torch.device("cpu"))
    envs.reset({env: env for env in range(num_envs)})
    rng = np.random.default_rng(0)

    def step() -> int:
        envs.send(rng.integers(envs.spaces.num_actions, size=num_envs))
        envs.recv()
        return num_envs

    return step


def _sb3_environments(game: str, num_envs: int, processes: bool) -> VecEnv:
    vector = SubprocVecEnv if processes else DummyVecEnv
    envs = make_atari_env(partial(_bare_game, game), num_envs, seed=0, vec_env_cls=vector)
    return VecFrameStack(envs, 4)


def _bare_game(game: str) -> gymnasium.Env:
    ALEInterface.setLoggerMode(LoggerMode.Error)  # or each process prints a banner
    return gymnasium.make(f"{game}NoFrameskip-v4")
