"""Published agents, in the form of our own results."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn import baselines
from dqn.reporting.curves import Curve
from dqn.reporting.results import Result, ScoreProtocol
from dqn.reporting.settings import Reference

_DOPAMINE = {
    "dqn_rmsprop": "DQN (RMSProp)",
    "dqn_adam": "DQN (Adam)",
    "dqn_adam_2024": "DQN (Adam, 2024)",
    "rainbow": "Rainbow",
}
_NNABLA = {
    "dqn": "DQN",
    "double": "Double DQN",
    "c51": "C51",
    "qrdqn": "QR-DQN",
    "iqn": "IQN",
    "munchausen": "Munchausen DQN",
    "rainbow": "Rainbow",
}
_NNABLA_EPSILONS = {"dqn": 0.05, "rainbow": 0.0}
_ATARI_100K = {"der": "Dopamine DER", "drq_eps": "DrQ(ε)", "spr": "SPR"}


def of_reference(name: Reference, our_frames: float) -> Result:
    if name == "nature":
        return _nature()
    if name in _ATARI_100K:
        return _atari_100k(name)
    if name in _DOPAMINE:
        return _dopamine(name, our_frames)
    return _nnabla(name.removeprefix("nnabla_"), our_frames)


def _nature() -> Result:
    return Result(
        "Nature DQN",
        "evaluation",
        is_published=True,
        frames=200_000_000,
        protocol=ScoreProtocol(sticky=0.0, noop_max=30, max_episode_frames=18_000, epsilon=0.05),
        finals={game: np.array([score]) for game, score in baselines.nature_scores().items()},
        has_runs=False,
        credit="Nature DQN: Mnih et al. 2015.",
        caveat="Its scores are of the best network found in training, and ours are of the last.",
    )


def _atari_100k(agent: str) -> Result:
    return Result(
        _ATARI_100K[agent],
        "evaluation",
        is_published=True,
        frames=400_000,
        protocol=ScoreProtocol(sticky=0.0, noop_max=30, max_episode_frames=108_000, epsilon=0.001),
        finals={game: np.array(runs) for game, runs in baselines.atari100k_runs(agent).items()},
        credit="The Atari-100k runs: Agarwal et al. 2021.",
        caveat="It is another variant than recipe=der." * (agent == "der"),
    )


def _dopamine(agent: str, our_frames: float) -> Result:
    return Result(
        f"Dopamine {_DOPAMINE[agent]}",
        "training",
        protocol=ScoreProtocol(sticky=0.25, noop_max=0, max_episode_frames=108_000, epsilon=0.01),
        credit="Dopamine's curves: Castro et al. 2018, copyright The Dopamine Authors, "
        "Apache License 2.0.",
        **_of_curves(baselines.dopamine_curves(agent), our_frames, seeds=5),
    )


def _nnabla(agent: str, our_frames: float) -> Result:
    return Result(
        f"nnabla-rl {_NNABLA[agent]}",
        "evaluation",
        protocol=ScoreProtocol(0.0, 30, "unknown", _NNABLA_EPSILONS.get(agent, "unknown")),
        credit="nnabla-rl's curves: copyright Sony Group Corporation, Apache License 2.0.",
        **_of_curves(baselines.nnabla_curves(agent), our_frames, seeds=3),
    )


def _of_curves(
    published: Mapping[str, baselines.PublishedCurve], our_frames: float, seeds: int
) -> dict[str, Any]:
    """Fields of a `Result`, whose final scores are those of the point nearest to our budget."""
    frames = np.array(published["pong"].frames, float)  # every game has the same
    hours, nearest = np.full(len(frames), np.nan), np.abs(frames - our_frames).argmin()
    curves = {
        game: Curve(frames, hours, np.array(curve.mean), np.array(curve.std), seeds)
        for game, curve in published.items()
    }
    return {
        "is_published": True,
        "has_runs": False,
        "frames": frames[nearest],
        "finals": {game: curve.mean[[nearest]] for game, curve in curves.items()},
        "curves": curves,
    }
