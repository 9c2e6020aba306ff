"""Each preset's environment on Pong, in steps per second, beside a peer's wrappers."""

import statistics
from collections.abc import Callable

import gymnasium
import numpy as np
import torch
from gymnasium import wrappers
from stable_baselines3.common.atari_wrappers import AtariWrapper, MaxAndSkipEnv, NoopResetEnv

import dqn
from dqn.preprocessing import frames, presets
from scripts.speed import trials
from scripts.speed.timing import in_own_process, repeat

NUM_ENVS = 16
SLICE_SECONDS = 0.1


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    print(f"  {'preset':16} {f'{NUM_ENVS} in training':>14} {'make_env':>9} {'peer':>7} ratio")
    for preset in presets.of_screens():
        many = in_own_process(
            trials.emulator, str(device), seconds / 2, f"preprocess={preset}", num_envs=NUM_ENVS
        )
        ours, theirs, peer_name = in_own_process(side_by_side, preset, seconds * rounds / 3)
        print(
            f"  {preset:16} {many.steps_per_second:14,.0f} {ours:9,.0f} {theirs:7,.0f} "
            f"{ours / theirs:5.2f}  {peer_name}",
            flush=True,
        )


def side_by_side(preset: str, seconds: float) -> tuple[float, float, str]:
    """In short, alternating slices: the gaps are smaller than a shared machine's drift."""
    torch.set_num_threads(1)
    peer_name, peer = _peer(preset)
    players = [_player(dqn.make_env("Pong", preset)), _player(peer)]
    slices = range(max(1, round(seconds / SLICE_SECONDS / 2)))
    rates = [[np.divide(*repeat(step, SLICE_SECONDS)) for step in players] for _ in slices]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    return ours, theirs, peer_name


def _peer(preset: str) -> tuple[str, gymnasium.Env]:
    config, env = presets.load(preset), trials.bare_game()
    if config.color == "ale":
        name = "Gymnasium's AtariPreprocessing"
        env = wrappers.AtariPreprocessing(env, frame_skip=sum(config.skip_range) // 2)
    elif config.resize_first:
        name = "CleanRL's stack of their wrappers"
        env = wrappers.ResizeObservation(MaxAndSkipEnv(NoopResetEnv(env)), config.size)
        space = gymnasium.spaces.Box(0, 255, config.size, np.uint8)
        env = wrappers.TransformObservation(env, frames.opencv_grey, space)
    elif config.color == "opencv":
        name = "Stable-Baselines3's AtariWrapper"
        env = AtariWrapper(env, terminal_on_life_loss=False, clip_reward=False)
    else:  # no peer has these stages, so Gymnasium's general wrappers are given them
        name = "Gymnasium's frame skip and TransformObservation"
        if config.pool == "max":
            env = wrappers.MaxAndSkipObservation(env, 4)
        else:
            env = gymnasium.make("ALE/Pong-v5", repeat_action_probability=0)  # it skips 4
        first, _ = env.reset()
        space = gymnasium.spaces.Box(0, 255, frames.frame_shape(first.shape, config), np.uint8)
        env = wrappers.TransformObservation(
            env, lambda screen: frames.process(screen, config, first), space
        )
    return name, wrappers.FrameStackObservation(env, config.stack)


def _player(env: gymnasium.Env) -> Callable[[], None]:
    rng = np.random.default_rng(0)
    env.reset(seed=0)

    def step() -> None:
        _, _, terminated, truncated, _ = env.step(rng.integers(env.action_space.n))
        if terminated or truncated:
            env.reset()

    return step
