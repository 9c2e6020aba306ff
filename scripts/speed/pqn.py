"""PQN beside the same work in plain PyTorch, and beside the emulator alone."""

import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from ale_py import ALEInterface, AtariVectorEnv, LoggerMode
from gymnasium.vector import AutoresetMode
from tabulate import tabulate
from torch import nn

from dqn.cli.compose import compose_settings
from dqn.config.games import identify
from dqn.system import devices
from dqn.system.cgroups import usable_cores
from dqn.training import build
from scripts.speed import trials
from scripts.speed.timing import in_own_process

GAMES = ("Breakout", "MsPacman", "Seaquest", "SpaceInvaders", "Enduro")
NUM_ENVS, ROLLOUT_STEPS, BATCH_SIZE, EPOCHS = 128, 32, 128, 2
DISCOUNT, Q_LAMBDA, EPSILON = 0.99, 0.65, 0.01


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    rows = []
    for game in GAMES:
        rates = [
            [in_own_process(trial, str(device), game, seconds) for trial in (plain, ours, emulator)]
            for _ in range(rounds)
        ]
        theirs, own, ceiling = map(statistics.median, zip(*rates, strict=True))
        rows.append([game, round(theirs), round(own), own / theirs, round(ceiling)])
    print(tabulate(rows, ["Steps/s", "Plain PyTorch", "dqn", "Ratio", "Emulator"], floatfmt=".1f"))
    print(f"Geometric mean of the ratios: {statistics.geometric_mean(row[3] for row in rows):.2f}")


def _steps_per_second(rollout: Callable[[], None], seconds: float) -> float:
    """Over whole rollouts with their updates, after one that is not timed."""
    rollout()
    count, started = 0, time.perf_counter()
    while not count or time.perf_counter() - started < seconds:
        rollout()
        count += 1
    return count * NUM_ENVS * ROLLOUT_STEPS / (time.perf_counter() - started)


def ours(device: str, game: str, seconds: float) -> float:
    fixed = [f"exploration.{end}_epsilon={EPSILON}" for end in ("initial", "final")]
    devices.keep_freed_memory()  # as the commands do
    config = compose_settings([f"game={game}", "recipe=pqn", f"device={device}", *fixed])
    loop = build.build_loop(build.resolve(config))

    def rollout() -> None:
        for _ in range(ROLLOUT_STEPS):
            loop.step()
        loop.loss_and_q_sums.tolist()  # waits for a GPU

    return _steps_per_second(rollout, seconds)


def emulator(device: str, game: str, seconds: float) -> float:
    return trials.emulator(device, seconds / 2, f"game={game}", num_envs=NUM_ENVS).steps_per_second


class _ChannelNorm(nn.LayerNorm):
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return super().forward(inputs.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def plain(device: str, game: str, seconds: float) -> float:
    """As one would write it, with the usual speed-ups: channels-last, and freed memory kept."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    devices.keep_freed_memory()
    torch.set_flush_denormal(True)
    envs = AtariVectorEnv(
        identify(game), NUM_ENVS, num_threads=usable_cores(), autoreset_mode=AutoresetMode.SAME_STEP
    )
    actions_count, layers = int(envs.single_action_space.n), []
    for sizes in [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]:
        layers += [nn.Conv2d(*sizes), _ChannelNorm(sizes[1]), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(3136, 512), nn.LayerNorm(512), nn.ReLU()]
    network = nn.Sequential(*layers, nn.Linear(512, actions_count))
    network.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.RAdam(network.parameters(), 2.5e-4, foreach=True)
    shape, rng = (ROLLOUT_STEPS + 1, NUM_ENVS), np.random.default_rng(0)
    observations = torch.zeros(*shape, 4, 84, 84, dtype=torch.uint8, device=device)
    values, rewards, going_on, returns = torch.zeros(4, *shape, device=device)
    actions = torch.zeros(shape, dtype=torch.int64, device=device)
    observations[-1] = torch.from_numpy(envs.reset(seed=0)[0])

    def q_values(pixels: torch.Tensor) -> torch.Tensor:
        return network(pixels.contiguous(memory_format=torch.channels_last) / 255)

    @torch.no_grad()
    def play() -> None:
        observations[0] = observations[-1]
        for t in range(ROLLOUT_STEPS):
            values[t], greedy = q_values(observations[t]).max(dim=1)
            random = rng.integers(actions_count, size=NUM_ENVS)
            chosen = np.where(rng.random(NUM_ENVS) < EPSILON, random, greedy.cpu().numpy())
            frames, reward, over, cut, _ = envs.step(chosen)
            observations[t + 1], actions[t] = torch.from_numpy(frames), torch.from_numpy(chosen)
            rewards[t], going_on[t] = torch.from_numpy(reward), torch.from_numpy(~(over | cut))
        returns[-1] = values[-1] = q_values(observations[-1]).amax(dim=1)
        for t in reversed(range(ROLLOUT_STEPS)):
            later = values[t + 1].lerp(returns[t + 1], Q_LAMBDA)
            returns[t] = rewards[t] + DISCOUNT * going_on[t] * later

    def rollout() -> None:
        play()
        for _ in range(EPOCHS):
            for rows in torch.randperm(ROLLOUT_STEPS * NUM_ENVS, device=device).split(BATCH_SIZE):
                predicted = q_values(observations.flatten(0, 1)[rows])
                taken = predicted.gather(1, actions.flatten()[rows, None])[:, 0]
                optimizer.zero_grad()
                (0.5 * F.mse_loss(taken, returns.flatten()[rows])).backward()
                nn.utils.clip_grad_norm_(network.parameters(), 10)
                optimizer.step()
        returns[0, 0].item()  # waits for a GPU

    return _steps_per_second(rollout, seconds)
