"""The memory that a step of host replay takes in each game, over a ring that has wrapped."""

import statistics
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from dqn import baselines
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.cli.compose import compose_settings
from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.config.validation import override
from dqn.environments.vector.make import make_environments
from dqn.evaluation.rollouts import on_learner
from dqn.policies.policy import Policy, load_policy
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout

CPU = torch.device("cpu")
NUM_ENVS = 2
SHARES = Path("frame_shares.csv")


def benchmark(device: torch.device, seconds: float, rounds: int, trained: Sequence[Path]) -> None:
    setup, shares, sizes = compose_settings(["game=Pong"]).setup, {}, {}
    for game in games.playable_games():
        sizes[game], shares[game] = measure(override(setup, {"game": game}), vector_steps=1_000)
        print(f"  {games.title(game):20} {sizes[game]:6,.0f} bytes a step", flush=True)
    of_57 = {game: sizes[game] for game in baselines.games_in("atari57")}
    print(
        f"  Random play on the 57 games: a median of {statistics.median(of_57.values()):,.0f}, "
        f"and at most {max(of_57.values()):,.0f} ({games.title(max(of_57, key=of_57.get))})."
    )
    for policy in map(load_policy, trained):
        size, _ = measure(policy.info.setup, vector_steps=6_000, policy=on_learner(policy, "auto"))
        print(f"  {games.title(policy.info.game)}, trained: {size:,.0f} bytes a step")
    SHARES.write_text("game,share\n" + "".join(f"{g},{s:.3f}\n" for g, s in shares.items()))
    print(f"  Wrote {SHARES}, which as dqn/replay/{SHARES} is the source of the estimates.")


def measure(
    setup: GameSetup, vector_steps: int, policy: Policy | None = None
) -> tuple[float, float]:
    """Bytes a step in all, and the share of its whole size that a frame takes."""
    rng = np.random.default_rng(0)
    with closing(make_environments(setup, NUM_ENVS, CPU)) as envs:
        capacity = NUM_ENVS * vector_steps * 7 // 8
        layout = ReplayLayout(capacity, NUM_ENVS, envs.spaces.frame_shape, 4, 1, vector_steps)
        replay = Replay(layout, 0.99, CPU, SparseFrames(layout))
        replay.start(envs.reset({env: env for env in range(NUM_ENVS)}))
        for _ in range(vector_steps):
            actions = rng.integers(envs.spaces.num_actions, size=NUM_ENVS)
            if policy:
                greedy = policy.q_values(replay.observations(replay.newest())).argmax(axis=1)
                actions = np.where(rng.random(NUM_ENVS) < 0.01, actions, greedy)
            envs.send(actions)
            replay.add(actions, envs.recv())
    frames_bytes = replay.nbytes - layout.host_bytes(share=0)
    return (
        replay.nbytes / layout.ring_size,
        frames_bytes / layout.ring_size / layout.frame_bytes,
    )
