"""Timed trials for the benchmark: this project, Stable-Baselines3, and the emulator alone.

Both sides do the same work: the Nature network, Adam on the Huber loss, one update of 32 per 4
steps, a target sync every 1,000 steps, and epsilon 0.01, so that acting uses the network.
"""

import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from ale_py import ALEInterface, LoggerMode

from dqn.algorithm.loop import TrainingLoop
from dqn.cli.compose import compose_settings
from dqn.config.settings import TrainConfig
from dqn.config.validation import override
from dqn.environments.vector.make import make_environments
from dqn.policies.policy import load_policy
from dqn.system import devices, stopwatch
from dqn.training import build
from scripts.speed.timing import repeat

REPLAY_STEPS = 50_000
WARMUP_STEPS = 512
TARGET_SYNC_STEPS = 1_000
EPSILON = 0.01
LEARNING_RATE = 1e-4
# Learning also runs for this long before the clock starts, past lazy set-up and graph capture.
SETTLING_SECONDS = 2.0
SETTLING_VECTOR_STEPS = 16


@dataclass(frozen=True)
class Measurement:
    steps: int
    updates: int
    seconds: float
    time_shares: dict[str, float] = field(default_factory=dict)

    @property
    def steps_per_second(self) -> float:
        return self.steps / self.seconds


def our_settings(device: str, *overrides: str) -> TrainConfig:
    equal_work = [
        "game=Pong",
        "recipe=cleanrl",
        "agent.loss=huber",
        f"device={device}",
        f"optimizer.lr={LEARNING_RATE}",
        f"agent.target_sync_every_steps={TARGET_SYNC_STEPS}",
        f"replay.capacity={REPLAY_STEPS}",
        f"replay.warmup_steps={WARMUP_STEPS}",
        f"exploration.final_epsilon={EPSILON}",
        "exploration.decay_steps=0",
    ]
    return build.resolve(compose_settings([*equal_work, *overrides]))


def our_loop(
    device: str, *overrides: str, game: str = "Pong", policy: Path | None = None
) -> TrainingLoop:
    """With a `policy`, it goes on learning from those weights."""
    config = our_settings(device, f"game={game}", *overrides)
    if policy:
        standardizes = load_policy(policy).info.network.standardize_pixels
        config = override(config, {"init_from": policy, "network.standardize_pixels": standardizes})
    devices.keep_freed_memory()  # as the commands do
    with redirect_stdout(None if policy else sys.stdout):  # it notes each setting that differs
        return build.build_loop(config)


def ours(
    device: str, seconds: float, *, num_envs: int, learner: str = "auto", **work: Any
) -> Measurement:
    loop = our_loop(device, f"env.num_envs={num_envs}", f"learner={learner}", **work)
    return time_loop(loop, seconds)


def settle(loop: TrainingLoop) -> None:
    while loop.steps < WARMUP_STEPS + SETTLING_VECTOR_STEPS * loop.envs.num_envs:
        loop.step()
    repeat(loop.step, SETTLING_SECONDS)


def time_loop(loop: TrainingLoop, seconds: float) -> Measurement:
    settle(loop)
    steps, updates, before = loop.steps, loop.updates, loop.stopwatch.seconds()
    _, elapsed = repeat(loop.step, seconds)
    shares = stopwatch.shares(loop.stopwatch.seconds(), before)
    return Measurement(loop.steps - steps, loop.updates - updates, elapsed, shares)


def stable_baselines3(
    device: str, seconds: float, *, num_envs: int, processes: bool, threads: int, game: str = "Pong"
) -> Measurement:
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    torch.set_num_threads(threads)
    torch.backends.cudnn.benchmark = True
    # It has no switch for its gradient clipping, which is work that the other side does not do.
    torch.nn.utils.clip_grad_norm_ = lambda *_: None
    vector = SubprocVecEnv if processes else DummyVecEnv
    env = make_atari_env(partial(bare_game, game), num_envs, seed=0, vec_env_cls=vector)
    vector_steps_per_round = max(1, 4 // num_envs)
    round_steps = vector_steps_per_round * num_envs
    model = DQN(
        "CnnPolicy",
        VecFrameStack(env, 4),
        learning_rate=LEARNING_RATE,
        buffer_size=REPLAY_STEPS,
        learning_starts=WARMUP_STEPS,
        batch_size=32,
        train_freq=vector_steps_per_round,
        gradient_steps=round_steps // 4,
        target_update_interval=TARGET_SYNC_STEPS,
        exploration_initial_eps=EPSILON,
        exploration_final_eps=EPSILON,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},  # faster than its default
        device=device,
        seed=0,
    )
    model.learn(WARMUP_STEPS + SETTLING_VECTOR_STEPS * num_envs)

    def learn_for(duration_seconds: float) -> float:
        started = time.perf_counter()

        def go_on(*_: object) -> bool:
            # Stop only on a round's first step, when no update is owed.
            mid_round = (model.num_timesteps - first_step - num_envs) % round_steps != 0
            return mid_round or time.perf_counter() - started < duration_seconds

        first_step = model.num_timesteps
        model.learn(10**9, callback=go_on, reset_num_timesteps=False)
        return time.perf_counter() - started

    learn_for(SETTLING_SECONDS)
    steps, updates = model.num_timesteps, model._n_updates
    elapsed = learn_for(seconds)
    env.close()
    # The step on which it was stopped was neither stored nor learned from.
    return Measurement(model.num_timesteps - steps - num_envs, model._n_updates - updates, elapsed)


def bare_game(game: str = "Pong") -> gymnasium.Env:
    ALEInterface.setLoggerMode(LoggerMode.Error)  # or each process prints a banner
    return gymnasium.make(f"{game}NoFrameskip-v4")


def emulator(device: str, seconds: float, *overrides: str, num_envs: int) -> Measurement:
    """Random play with no network: the rate that no learner on this emulator can pass."""
    config = our_settings(device, *overrides)
    envs = make_environments(config.setup, num_envs, torch.device(config.device))
    envs.reset({env: env for env in range(num_envs)})
    rng = np.random.default_rng(0)

    def step() -> None:
        envs.send(rng.integers(envs.spaces.num_actions, size=num_envs))
        envs.recv()

    vector_steps, elapsed = repeat(step, seconds)
    envs.close()
    return Measurement(vector_steps * num_envs, 0, elapsed)
