"""Short real runs, whose weights must be the same bit for bit."""

import io
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from dqn.cli.compose import compose_request
from dqn.storage.run_dir import LAST_POLICY
from dqn.training import start

# Noise, priorities and sticky actions cover everything that draws random numbers. The buffer wraps
# around, and a vector step has two updates. There are few emulators, since each is slow to start.
_SETTINGS = """
    game=Breakout recipe=quick env.sticky=0.25 network.noisy=true replay.prioritized=true
    network.standardize_pixels=false replay.beta_steps=1000 replay.capacity=600
    replay.warmup_steps=400 exploration.decay_steps=200 agent.target_sync_every_steps=200
    env.num_envs=8 agent.update_every_steps=4 eval.episodes=0
"""
_STEPS = 1000


class Runs:
    def __init__(self, overrides: list[str]) -> None:
        self._overrides = [*_SETTINGS.split(), *overrides]

    def repeat(self) -> tuple[bool, str]:
        return self._compare(self._weights_after(_STEPS))

    def resume(self) -> tuple[bool, str]:
        return self._compare(self._weights_after(_STEPS * 3 // 4, _STEPS))

    @cached_property
    def _first(self) -> bytes:
        return self._weights_after(_STEPS)

    def _compare(self, weights: bytes) -> tuple[bool, str]:
        is_same = weights == self._first
        return is_same, f"{'the same' if is_same else 'different'} weights after {_STEPS:,} steps"

    def _weights_after(self, *stops: int) -> bytes:
        with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
            for steps in stops:
                request = compose_request([*self._overrides, f"{steps=}"])
                start.train(replace(request, config=replace(request.config, run_dir=Path(folder))))
            return Path(folder, LAST_POLICY).read_bytes()
