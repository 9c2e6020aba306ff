"""Describes the machine, runs each check, and says how fast training is."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import psutil
import torch

from dqn.checking import fast_path, repeatability
from dqn.cli.compose import compose_settings
from dqn.config.settings import CheckConfig, TrainConfig
from dqn.errors import UserError
from dqn.system import devices
from dqn.system.cgroups import free_memory_bytes
from dqn.training import build
from dqn.training.metrics import versions

RECIPES = ("nature", "quick", "dopamine", "qrdqn", "rainbow")
SETTLING_UPDATES = 100  # past lazy set-up and graph capture
TIMED_SECONDS = 4.0

Check = Callable[[], tuple[bool, str]]  # whether it passed, and what it found


def check_machine(config: CheckConfig) -> None:
    print(", ".join(f"{name} {version}" for name, version in versions().items()))
    _describe_host()
    device = devices.pick_device(config.device, trains=True)
    devices.keep_freed_memory()
    typed = [f"device={device}", f"learner={config.learner}"]
    quick = _settings("quick", typed)
    print(f"Device: {_name(device)}, with the {quick.learner} learner in {quick.precision}\n")

    failures = 0
    for name, check in _checks(typed):
        passed, finding = check()
        failures += not passed
        print(f"{'ok' if passed else 'FAILED':7}{name}: {finding}", flush=True)
    print("\nOn Pong, with an untrained network and without evaluations:")
    for recipe in ("quick", "nature"):
        rate, steps = _steps_per_second(recipe, typed), _settings(recipe, typed).steps
        hours = steps / rate / 3600
        length = f"{hours:.1f} hours" if hours > 2 else f"{60 * hours:.1f} minutes"
        print(f"  {recipe}: {rate:,.0f} steps/s, so its {steps:,} steps take {length}", flush=True)
    if failures:
        other = (
            "learner=torch" if quick.learner != "torch" or device.type == "cpu" else "device=cpu"
        )
        raise UserError(
            f"{failures} of the checks failed. Train with {other}, and please report this output."
        )


def _checks(typed: list[str]) -> Iterator[tuple[str, Check]]:
    nature = _settings("nature", typed)
    precision = "bfloat16" if nature.learner == "triton" else "float32"  # it has no other
    for recipe in RECIPES:
        config = _settings(recipe, typed, f"precision={precision}")
        yield f"{recipe} against plain float32", partial(fast_path.compare, config)
    if nature.precision != precision:
        yield "nature in bfloat16 against plain float32", partial(fast_path.compare, nature)
    runs = repeatability.Runs(typed)
    yield "a seed repeats", runs.repeat
    yield "a run resumes", runs.resume


def _settings(recipe: str, typed: list[str], *overrides: str) -> TrainConfig:
    return build.resolve(compose_settings(["game=Pong", f"recipe={recipe}", *typed, *overrides]))


def _describe_host() -> None:
    host = devices.describe(torch.device("cpu"))
    memory = f"{free_memory_bytes() / 1e9:.1f} of {psutil.virtual_memory().total / 1e9:.1f} GB free"
    vectors = torch.backends.cpu.get_cpu_capability()
    print(host["system"])
    print(f"CPU: {host['processor']} ({vectors}), {host['cores']} cores, {memory}")


def _name(device: torch.device) -> str:
    if device.type != "cuda":
        return str(device)
    gpu = torch.cuda.get_device_properties(device)
    details = (
        f"sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 1e9:.0f} GB, CUDA {torch.version.cuda}"
    )
    return f"{device} ({gpu.name}, {details})"


def _steps_per_second(recipe: str, typed: list[str]) -> float:
    learning = ("replay.capacity=50000", "replay.warmup_steps=512", "exploration.decay_steps=0")
    loop = build.build_loop(_settings(recipe, typed, *learning))
    with closing(loop.envs):
        while loop.updates < SETTLING_UPDATES:
            loop.step()
        first_step, started = loop.steps, time.perf_counter()
        while time.perf_counter() - started < TIMED_SECONDS:
            loop.step()
        return (loop.steps - first_step) / (time.perf_counter() - started)
