"""Training, beside Stable-Baselines3 on equal work, each with its fastest settings."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from dqn.system import devices
from dqn.system.cgroups import free_memory_bytes, usable_cores
from scripts.speed import trials
from scripts.speed.timing import in_own_process
from scripts.speed.trials import Measurement

Trial = Callable[..., Measurement]
Settings = dict[str, Any]


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    print("Pong, Nature network, Adam, one update of 32 per 4 steps, warm-up excluded.")
    our_settings, peers = fastest_settings(device, seconds)
    ceiling = run("emulator alone", trials.emulator, device, seconds, our_settings)
    contenders = {
        "dqn": (trials.ours, our_settings),
        "Stable-Baselines3": (trials.stable_baselines3, peers),
    }
    print("\nTiming them in turns")
    report(in_turns(contenders, device, seconds, rounds), ceiling)


@cache
def fastest_settings(device: torch.device, seconds: float) -> tuple[Settings, Settings]:
    """Ours and the peer's, on Pong."""

    def fastest(name: str, trial: Trial, candidates: list[Settings]) -> Settings:
        return max(
            candidates, key=lambda it: run(name, trial, device, seconds, it).steps_per_second
        )

    print("\nLooking for the fastest settings")
    num_envs = int(trials.our_settings(str(device)).env.num_envs)
    return (
        fastest("dqn", trials.ours, [{"num_envs": n} for n in (num_envs, 2 * num_envs)]),
        fastest("Stable-Baselines3", trials.stable_baselines3, peer_settings(device)),
    )


def in_turns(
    contenders: dict[str, tuple[Trial, Settings]], device: torch.device, seconds: float, rounds: int
) -> dict[str, list[Measurement]]:
    """Fresh trials, since the best of several is partly luck; in turns, since a machine drifts."""
    results: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (trial, settings) in contenders.items():
            results[name].append(run(name, trial, device, seconds, settings))
    return results


def peer_workers() -> int:
    return min(4 * -(-usable_cores() // 4), 32)  # a multiple of 4 makes whole updates


def peer_settings(device: torch.device) -> list[Settings]:
    threads, workers = devices.auto_threads(), peer_workers()
    layouts = [(1, False, threads), (4, False, threads), (16, False, threads)]
    layouts += [(workers, True, threads), (workers, True, 1)]
    if device.type == "cuda" and free_memory_bytes() > 64e9:  # each worker imports torch
        layouts.append((64, True, 1))
    return [{"num_envs": n, "processes": p, "threads": t} for n, p, t in layouts]


def run(
    name: str, trial: Trial, device: torch.device, seconds: float, settings: Settings
) -> Measurement:
    result = in_own_process(trial, str(device), seconds, **settings)
    described = " ".join(f"{key}={value}" for key, value in settings.items())
    print(f"  {name:18} {described:40} {result.steps_per_second:9,.1f} steps/s", flush=True)
    return result


def report(results: dict[str, list[Measurement]], ceiling: Measurement) -> None:
    print("\nResult")
    medians = []
    for name, measurements in results.items():
        ranked = sorted(measurements, key=lambda each: each.steps_per_second)
        median = ranked[(len(ranked) - 1) // 2]
        medians.append(median)
        print(
            f"  {name:18} {median.steps_per_second:9,.1f} steps/s (median; "
            f"{ranked[0].steps_per_second:,.1f} to {ranked[-1].steps_per_second:,.1f}), "
            f"{median.steps / median.updates:.2f} steps per update"
        )
    ours, peer = medians
    print(f"  {'ratio':18} {ours.steps_per_second / peer.steps_per_second:9.2f} x")
    print(
        f"  {'emulator ceiling':18} {ceiling.steps_per_second:9,.1f} steps/s, of which dqn reaches "
        f"{ours.steps_per_second / ceiling.steps_per_second:.0%}"
    )
    shares = ", ".join(f"{activity} {share:.1%}" for activity, share in ours.time_shares.items())
    print(f"  dqn's time: {shares}")
    print("  (emulate is only the wait that learning did not hide)")
