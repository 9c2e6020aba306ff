"""The `training` part in short, for a rented GPU: fixed settings, and no search."""

import torch

from scripts.speed import training, trials


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    ours = {"num_envs": int(trials.our_settings(str(device)).env.num_envs)}
    peers = {"num_envs": training.peer_workers(), "processes": True, "threads": 1}
    ceiling = training.run("emulator alone", trials.emulator, device, seconds, ours)
    one_env = {"num_envs": 1, "processes": False, "threads": 1}
    training.run("Stable-Baselines3", trials.stable_baselines3, device, seconds, one_env)
    contenders = {
        "dqn": (trials.ours, ours),
        "Stable-Baselines3": (trials.stable_baselines3, peers),
    }
    training.report(training.in_turns(contenders, device, seconds, rounds), ceiling)
