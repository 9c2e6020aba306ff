"""Each Atari recipe on Breakout, in steps per second while it learns."""

import statistics

import torch

from dqn.callbacks.callback_set import make_callbacks
from dqn.cli.compose import compose_settings
from dqn.system import devices
from dqn.training import build
from scripts.speed import trials
from scripts.speed.timing import in_own_process, repeat

RECIPES = (
    "nature dopamine cleanrl quick double prioritized c51 qrdqn iqn munchausen rainbow der drq btr"
)


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    rates: dict[str, list[float]] = {recipe: [] for recipe in RECIPES.split()}
    for _ in range(rounds):  # in turns, since a machine drifts
        for recipe, each in rates.items():
            each.append(in_own_process(steps_per_second, str(device), recipe, seconds / 2))
    for recipe, each in rates.items():
        median = statistics.median(each)
        share = median / statistics.median(rates["nature"])
        print(f"  {recipe:12} {median:9,.0f} steps/s, {share:4.0%} of nature's")


def steps_per_second(device: str, recipe: str, seconds: float) -> float:
    """With its own capacity, so that a prioritized one draws from a tree of the full size."""
    overrides = [
        "game=Breakout",
        f"recipe={recipe}",
        f"device={device}",
        "exploration.decay_steps=0",
    ]
    overrides.append(f"replay.warmup_steps={trials.WARMUP_STEPS}")
    devices.keep_freed_memory()  # as the commands do
    config = compose_settings(overrides)
    callbacks = make_callbacks(config, {}).values()
    loop = build.build_loop(build.resolve(config, callbacks), callbacks=callbacks)
    while loop.updates == 0:
        loop.step()
    repeat(loop.step, trials.SETTLING_SECONDS)
    vector_steps, elapsed = repeat(loop.step, seconds)
    return vector_steps * loop.envs.num_envs / elapsed
