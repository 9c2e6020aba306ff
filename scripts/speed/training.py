"""Training, beside Stable-Baselines3 on equal work, each with its fastest settings."""

from collections.abc import Callable, Sequence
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
    config = trials.our_settings(str(device))
    num_envs = int(config.env.num_envs)
    ours = [{"num_envs": n, "precision": config.precision} for n in (num_envs, 2 * num_envs)]
    contenders: dict[str, tuple[Trial, Sequence[Settings]]] = {
        "dqn": (trials.ours, ours),
        "Stable-Baselines3": (trials.stable_baselines3, peer_settings(device)),
    }
    print("\nLooking for the fastest settings")
    fastest = {}
    for name, (trial, candidates) in contenders.items():
        rates = [run(name, trial, device, seconds, each).steps_per_second for each in candidates]
        fastest[name] = candidates[rates.index(max(rates))]
    same_envs = {"num_envs": fastest["dqn"]["num_envs"]}
    ceiling = run("emulator alone", trials.emulator, device, seconds, same_envs)

    # Fresh trials, since the best of several is partly luck; in turns, since a machine drifts.
    print("\nTiming them in turns")
    results: dict[str, list[Measurement]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, (trial, _candidates) in contenders.items():
            results[name].append(run(name, trial, device, seconds, fastest[name]))
    report(results, ceiling)


def peer_settings(device: torch.device) -> list[Settings]:
    threads = devices.auto_threads()
    workers = min(4 * -(-usable_cores() // 4), 32)  # a multiple of 4 makes whole updates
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
