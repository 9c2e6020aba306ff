"""Runs that are stopped and continued, and all that must match afterwards."""

import signal

import pytest

from dqn.algorithm.loop import TrainingLoop
from dqn.storage import serialization
from dqn.storage.run_dir import read_summary
from dqn.system.signals import Stopped
from dqn.training import checkpoint
from tests.helpers import TINY, scalars, train

# Replay wraps around twice, and episodes time out often.
BUSY = (
    "game=Breakout",
    "steps=480",
    "env.num_envs=2",
    "env.sticky=0.25",
    "env.max_episode_frames=280",
    "replay.capacity=150",
    "agent.n_step=3",
    "log.every_steps=70",
    "eval.every_steps=300",
    "eval.episodes=1",
    "eval.max_episode_frames=80",
)
VECTORS = [each for each in TINY if not each.startswith("preprocess")]
VECTORS += ["game=CartPole-v1", "replay.capacity=150", "log.every_steps=70"]


def record(folder):
    """All that a run leaves, but for what depends on the clock."""
    tables = {
        path.name: [line.rpartition(",")[0] for line in path.read_text().splitlines()]
        for path in folder.glob("e*.csv")
    }
    summary = read_summary(folder)
    state = checkpoint.read_state(folder)["loop"]
    del state["seconds"]
    return {
        "policies": {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")},
        "state": serialization.pack(state),
        **tables,
        "metrics": (folder / "metrics.csv").read_text(),
        "scalars": {k: v for k, v in scalars(folder).items() if k.startswith(("train", "eval"))},
        "summary": {k: v for k, v in summary.items() if "second" not in k and k != "replay"},
    }


def train_with_stops(folder, stops, *overrides, base=TINY, finish=True):
    step = TrainingLoop._seed_torch  # with which every kind of loop begins a step
    for stop in stops:

        def signalling_step(loop, stop=stop):
            if loop.steps + loop.envs.num_envs >= stop:
                signal.raise_signal(signal.SIGTERM)
            return step(loop)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(Stopped):
            patch.setattr(TrainingLoop, "_seed_torch", signalling_step)
            train(folder, *overrides, base=base)
        assert read_summary(folder)["status"] == "interrupted"
    if finish:
        train(folder, *overrides, base=base)
