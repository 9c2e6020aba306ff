"""What each trick gives, and how the rate grows with environments and cores.

Each row is the `training` part's work with one thing changed, or one trick patched out.
"""

import os
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor

from dqn import assembly
from dqn.limits import usable_cores
from dqn.networks.first_layer import PixelConv
from scripts.speed import trials
from scripts.speed.timing import in_own_process, peak_memory_bytes


def _plain_convolution(layer: PixelConv, pixels: Tensor) -> Tensor:
    inputs = pixels.contiguous(memory_format=torch.channels_last) / 255
    return F.conv2d(inputs, layer.weight, layer.bias, layer.stride)


def _eager(function, device):
    return lambda *arguments: function(*(argument.to(device) for argument in arguments))


_WHOLE_SCREENS = ("dqn.networks.cells.Cells.of_blocks", lambda _: None)
WITHOUT = {
    "whole screens": [_WHOLE_SCREENS],
    "and a plain first layer": [
        _WHOLE_SCREENS,
        ("dqn.networks.first_layer.PixelConv.forward", _plain_convolution),
    ],
    "weights channels-first": [("dqn.assembly.QNetwork.lay_out_channels_last", lambda _: None)],
    "freed memory given back": [("dqn.hardware.keep_freed_memory", lambda: None)],
    "no CUDA graphs": [("dqn.loop.graphed", _eager)],
}
_OTHER_GAMES = ("Breakout", "SpaceInvaders")  # a quiet screen and a busy one


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    config = trials.our_settings(str(device))
    rows: dict[str, dict] = {"the defaults": {}}
    if config.precision != "float32":
        rows["precision=float32"] = {"overrides": ["precision=float32"]}
    rows |= {name: {"without": name} for name in WITHOUT}
    del rows["freed memory given back" if device.type == "cuda" else "no CUDA graphs"]
    if device.type == "cpu" and config.precision == "float32":
        for game in _OTHER_GAMES:
            rows[f"game={game}"] = {"overrides": [f"game={game}"]}
            rows[f"{game}, whole screens"] = rows[f"game={game}"] | {"without": "whole screens"}
    else:
        del rows["whole screens"]
        rows["a plain first layer"] = rows.pop("and a plain first layer")
    for count in (1, 4, 16, 64, 256) if device.type == "cuda" else (1, 4, 16, 64):
        if count != config.env.num_envs:
            rows[f"env.num_envs={count}"] = {"overrides": [f"env.num_envs={count}"]}
    if hasattr(os, "sched_setaffinity"):  # macOS cannot hold a process to some cores
        fewer = [2**power for power in range(8) if 2**power < usable_cores()]
        same_envs = [f"env.num_envs={config.env.num_envs}"]  # `auto` follows the cores
        for cores in fewer:
            rows[f"{cores} of {usable_cores()} cores"] = {"cores": cores, "overrides": same_envs}

    results: dict[str, list[tuple[float, ...]]] = {name: [] for name in rows}
    for _ in range(rounds):  # in turns, since a machine drifts
        for name, change in rows.items():
            results[name].append(in_own_process(trial, str(device), seconds / 2, **change))
    print(f"  The defaults are precision={config.precision} env.num_envs={config.env.num_envs}.")
    default_rate = statistics.median(rate for rate, *_ in results["the defaults"])
    for name, each in results.items():
        rate, update_seconds, memory_bytes = map(statistics.median, zip(*each, strict=True))
        print(
            f"  {name:28} {rate:7,.0f} steps/s, {rate / default_rate:4.0%}; "
            f"{update_seconds * 1e6:6,.0f} microseconds an update; "
            f"peak host memory {memory_bytes / 1e9:.2f} GB"
        )


def trial(
    device: str, seconds: float, overrides: Sequence[str] = (), without: str = "", cores: int = 0
) -> tuple[float, float, int]:
    """Steps per second; the seconds of an update, with its sampling and targets; peak bytes."""
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    with ExitStack() as patches:
        for target, replacement in WITHOUT.get(without, []):
            patches.enter_context(patch(target, replacement))
        loop = assembly.build_loop(trials.our_settings(device, *overrides))
        result = trials.time_loop(loop, seconds)
    learning_seconds = result.time_shares["learn"] * result.seconds
    return result.steps_per_second, learning_seconds / result.updates, peak_memory_bytes()
