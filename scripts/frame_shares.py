"""Measures how well host replay compresses each game, and rewrites dqn/replay/frame_shares.csv."""

import argparse
import statistics
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from dqn import baselines
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.cli.compose import compose_settings
from dqn.config import games
from dqn.environments.vector.make import make_environments
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout

TABLE = Path(__file__).parents[1] / "dqn/replay/frame_shares.csv"
CPU = torch.device("cpu")
VECTOR_STEPS = 1_000
# The ring wraps, which drops the first frames. They are stored before a background is known.
LAYOUT = ReplayLayout(
    capacity=1_750,
    num_envs=2,
    frame_shape=(84, 84),
    stack=4,
    n_step=1,
    min_truncation_steps=VECTOR_STEPS,
)


def measure_share(game: str) -> float:
    """What a frame of random play takes in the replay buffer, as a share of its whole size."""
    setup, rng = compose_settings([f"game={game}"]).setup, np.random.default_rng(0)
    replay = Replay(LAYOUT, 0.99, CPU, SparseFrames(LAYOUT))
    with closing(make_environments(setup, LAYOUT.num_envs, CPU)) as envs:
        replay.start(envs.reset({env: env for env in range(envs.num_envs)}))
        for _ in range(VECTOR_STEPS):
            actions = rng.integers(envs.spaces.num_actions, size=envs.num_envs)
            envs.send(actions)
            replay.add(actions, envs.recv())
    return (replay.nbytes - LAYOUT.host_bytes(share=0)) / (LAYOUT.ring_size * LAYOUT.frame_bytes)


def main() -> None:
    argparse.ArgumentParser("python -m scripts.frame_shares", description=__doc__).parse_args()
    shares = {game: measure_share(game) for game in tqdm(games.playable_games(), unit="game")}
    rows = "".join(f"{game},{share:.3f}\n" for game, share in shares.items())
    TABLE.write_text(f"game,share\n{rows}", encoding="utf-8", newline="\n")

    full = replace(LAYOUT, capacity=1_000_000)
    sizes_gb = [full.host_bytes(shares[game]) / 1e9 for game in baselines.games_in("atari57")]
    print(
        f"A million steps take {statistics.median(sizes_gb):.1f} GB on the median game of "
        f"Atari-57, and at most {max(sizes_gb):.1f} GB."
    )


if __name__ == "__main__":
    main()
