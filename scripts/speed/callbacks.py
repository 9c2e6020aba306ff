"""The default recipe with each kind of callback, as a share of its rate with none.

All rows of a game stay alive and take short turns, since a shared machine drifts.
"""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from tabulate import tabulate

import dqn
from dqn.callbacks.controls import Controls, HostHooks
from dqn.cli.compose import compose_settings
from dqn.system import devices
from dqn.training import build
from scripts.speed import trials
from scripts.speed.timing import own_process, repeat

GAMES = ("Pong", "Enduro")  # a quiet screen and a busy one
SLICE_SECONDS = 0.4

_step: Callable[[], int]  # of the row that this process runs


class BetweenSteps(dqn.Callback):
    def on_step(self, trainer: Any) -> None:
        trainer.agent.online.conv1.bias.sum()


class Watcher(BetweenSteps):
    affects_result = False


class ExtraLoss(dqn.Callback):
    def extra_loss(self, update: Any) -> torch.Tensor:
        return 1e-3 * update.q_values.square().mean()


class Transform(dqn.Callback):
    def transform_batch(self, batch: Any) -> Any:
        return batch._replace(returns=batch.returns + 1e-3)


ROWS = {
    "no callback": [],
    "a watcher that reads the weights at each step": [Watcher],
    "`on_step`, which may change them": [BetweenSteps],
    "`extra_loss`": [ExtraLoss],
    "`transform_batch`": [Transform],
}


def benchmark(device: torch.device, seconds: float, rounds: int) -> None:
    table = {name: [name] for name in ROWS}
    for game in GAMES:
        rates: dict[str, list[float]] = {name: [] for name in ROWS}
        with ExitStack() as stack:
            processes = {name: stack.enter_context(own_process()) for name in ROWS}
            for name, process in processes.items():
                process.submit(start, str(device), game, name).result()
            for _ in range(max(1, round(rounds * seconds / 2 / SLICE_SECONDS))):
                for name, process in processes.items():
                    rates[name].append(process.submit(time_slice).result())
        for name, each in rates.items():
            rate, whole = statistics.median(each), statistics.median(rates["no callback"])
            table[name].append(f"{rate:,.0f} ({rate / whole:.0%})")
    print(tabulate(table.values(), ["Steps/s", *GAMES], "github"))


def start(device: str, game: str, row: str) -> None:
    global _step
    devices.keep_freed_memory()  # as the commands do
    callbacks = {kind.__name__: kind() for kind in ROWS[row]}
    typed = f"game={game} device={device} exploration.decay_steps=0 replay.capacity=50000"
    config = compose_settings([*typed.split(), f"replay.warmup_steps={trials.WARMUP_STEPS}"])
    loop = build.build_loop(build.resolve(config, callbacks.values()), callbacks=callbacks.values())
    hooks = HostHooks(Controls(), loop, None, callbacks)

    def step() -> int:
        loop.step()
        hooks.call("on_step")
        return loop.envs.num_envs

    _step = step
    while loop.updates < 200:
        step()


def time_slice() -> float:
    steps_each = _step()  # the other rows have emptied the caches
    vector_steps, elapsed = repeat(_step, SLICE_SECONDS)
    return vector_steps * steps_each / elapsed
