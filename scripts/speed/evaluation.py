"""Evaluation, beside Stable-Baselines3's `evaluate_policy`: 30 episodes, Nature network.

Seeding an episode reloads its ROM, so its length matters. Untrained, a network loses Pong in
under 800 steps; Boxing always lasts about 1,800, as Pong does once it is learned.
"""

import statistics
import time

import torch

from dqn.config.settings import LearnerName
from dqn.evaluation import rollouts
from dqn.system import devices
from dqn.system.seeding import RngStream
from dqn.training import build
from dqn.training.best_policy import current_policy
from scripts.speed import trials
from scripts.speed.timing import in_own_process

EPISODES = 30


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    for game in ("Pong", "Boxing"):
        _compare(device, game, rounds)


def _compare(device: torch.device, game: str, rounds: int) -> None:
    contenders = {
        "dqn": (ours, "auto"),
        "dqn, learner=torch": (ours, "torch"),
        "Stable-Baselines3": (stable_baselines3, 1),
        "Stable-Baselines3, 15 envs": (stable_baselines3, 15),
    }
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):  # in turns, since a machine drifts
        for name, (trial, *settings) in contenders.items():
            rates[name].append(in_own_process(trial, str(device), game, *settings))
    for name, each in rates.items():
        median = statistics.median(each)
        print(
            f"  {game:7} {name:27} {median:7,.0f} steps/s "
            f"(median; {min(each):,.0f} to {max(each):,.0f}); "
            f"dqn is {statistics.median(rates['dqn']) / median:.2f} x"
        )


def ours(device: str, game: str, learner: LearnerName) -> float:
    """Making and seeding the environments is timed too."""
    config = trials.our_settings(device, f"game={game}", "env.num_envs=1")
    policy = rollouts.on_learner(current_policy(build.build_loop(config)), learner)
    started = time.perf_counter()
    episodes = rollouts.play(
        policy, EPISODES, seed=0, stream=RngStream.EVALUATION, num_envs=rollouts.auto_num_envs()
    )
    return sum(episode.steps for episode in episodes) / (time.perf_counter() - started)


def stable_baselines3(device: str, game: str, num_envs: int) -> float:
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import VecFrameStack

    torch.set_num_threads(devices.auto_threads())
    env = VecFrameStack(make_atari_env(lambda: trials.bare_game(game), num_envs, seed=0), 4)
    model = DQN("CnnPolicy", env, buffer_size=100, device=device, seed=0)
    steps = []
    started = time.perf_counter()
    # Its resets are cheap, so fewer episodes give the same rate.
    games = max(num_envs, 4)
    evaluate_policy(model, model.get_env(), games, callback=lambda *_: steps.append(1))
    return len(steps) / (time.perf_counter() - started)
