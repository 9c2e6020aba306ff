"""Published agents, in the form of our own results."""

from dataclasses import replace

import numpy as np

from dqn import baselines
from dqn.reporting.curves import Curve
from dqn.reporting.results import Result, ScoreProtocol
from dqn.reporting.settings import Reference, ScoreKind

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
_NO_OP_STARTS = ScoreProtocol(0.0, noop_max=30, max_episode_frames="unknown", epsilon="unknown")


def of_reference(name: Reference, our_frames: float) -> Result:
    if name == "nature":
        return Result(
            "Nature DQN",
            "evaluation",
            frames=200_000_000,
            protocol=replace(_NO_OP_STARTS, max_episode_frames=18_000, epsilon=0.05),
            finals={game: np.array([score]) for game, score in baselines.nature_scores().items()},
            has_runs=False,
            credit="Nature DQN: Mnih et al. 2015.",
            caveat="Its scores are of the best network in training, and ours are of the last.",
        )
    if name in _ATARI_100K:
        return Result(
            _ATARI_100K[name],
            "evaluation",
            frames=400_000,
            protocol=replace(_NO_OP_STARTS, max_episode_frames=108_000, epsilon=0.001),
            finals={game: np.array(runs) for game, runs in baselines.atari100k_runs(name).items()},
            credit="The Atari-100k runs: Agarwal et al. 2021.",
            caveat="This variant of DER differs from recipe=der." * (name == "der"),
        )
    kind: ScoreKind
    if name in _DOPAMINE:
        label, kind, seeds = f"Dopamine {_DOPAMINE[name]}", "training", 5
        published = baselines.dopamine_curves(name)
        protocol = ScoreProtocol(sticky=0.25, noop_max=0, max_episode_frames=108_000, epsilon=0.01)
        credit = "Dopamine's curves: Castro et al. 2018, copyright The Dopamine Authors"
    else:
        agent = name.removeprefix("nnabla_")
        label, kind, seeds = f"nnabla-rl {_NNABLA[agent]}", "evaluation", 3
        published = baselines.nnabla_curves(agent)
        protocol = replace(_NO_OP_STARTS, epsilon=_NNABLA_EPSILONS.get(agent, "unknown"))
        credit = "nnabla-rl's curves: copyright Sony Group Corporation"
    frames = np.array(published["pong"].frames, float)  # every game has the same
    curves = {
        game: Curve(
            frames, np.full(len(frames), np.nan), np.array(it.mean), np.array(it.std), seeds
        )
        for game, it in published.items()
    }
    # The final scores are those of the published point that is nearest to our budget.
    nearest = np.abs(frames - our_frames).argmin()
    finals = {game: curve.mean[[nearest]] for game, curve in curves.items()}
    credit += ", Apache License 2.0."
    return Result(
        label, kind, frames[nearest], protocol, finals, curves, has_runs=False, credit=credit
    )
