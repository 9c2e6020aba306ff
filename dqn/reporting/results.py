"""How an agent did on each game: one form for a group of our runs and for a published agent."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dqn import baselines
from dqn.algorithm.exploration import epsilon_at
from dqn.reporting.curves import Curve, Floats, over_seeds
from dqn.reporting.groups import Group
from dqn.reporting.runs import frames_per_step
from dqn.reporting.settings import Reference, ScoreKind

_DOPAMINE_AGENTS = {
    "dqn_rmsprop": "DQN (RMSProp)",
    "dqn_adam": "DQN (Adam)",
    "dqn_adam_2024": "DQN (Adam, 2024)",
    "rainbow": "Rainbow",
}
_DOPAMINE_SEEDS = 5
_NATURE_FRAMES = 200_000_000


@dataclass(frozen=True)
class Protocol:
    """The conditions of play that a score depends on, whatever the agent."""

    sticky: float
    noop_max: int
    max_episode_frames: int
    epsilon: float
    frame_skip: Any = 4  # or a range
    fire: str = "none"


@dataclass(frozen=True)
class Result:
    """By one kind of score. Each dictionary is by game."""

    label: str
    kind: ScoreKind
    is_published: bool
    frames: float  # of training, at the final scores
    protocol: Protocol
    finals: dict[str, Floats]  # [seeds]; of a published agent only their mean, [1]
    curves: dict[str, Curve] = field(default_factory=dict)  # over the finished seeds
    unfinished: dict[str, list[Curve]] = field(default_factory=dict)

    @property
    def games(self) -> set[str]:
        return {*self.finals, *self.curves, *self.unfinished}


def of_group(group: Group, kind: ScoreKind) -> Result:
    finals: dict[str, list[float]] = defaultdict(list)
    finished: dict[str, list[Curve]] = defaultdict(list)
    unfinished: dict[str, list[Curve]] = defaultdict(list)
    for run in group.runs:
        if (score := run.final_score(kind)) is not None:
            finals[run.config.game].append(score)
        if kind in run.curves:
            # In the mean, a curve that stops early would make a jump where it drops out.
            (unfinished if score is None else finished)[run.config.game].append(run.curves[kind])

    config, rules = group.runs[0].config, group.runs[0].eval_rules
    is_training = kind == "training"
    last_epsilon = epsilon_at(config.steps - 1, config.exploration, config.replay.warmup_steps)
    protocol = Protocol(
        sticky=config.env.sticky,
        noop_max=config.env.noop_max,
        max_episode_frames=(config.env if is_training else rules).max_episode_frames,
        epsilon=round(last_epsilon, 4) if is_training else rules.epsilon,
        frame_skip=config.preprocess.frame_skip,
        fire=config.preprocess.fire,
    )
    return Result(
        group.label,
        kind,
        is_published=False,
        frames=config.steps * frames_per_step(config),
        protocol=protocol,
        finals={game: np.array(scores) for game, scores in finals.items()},
        curves={game: over_seeds(curves) for game, curves in finished.items()},
        unfinished=dict(unfinished),
    )


def of_reference(name: Reference, our_frames: float) -> Result:
    return _nature() if name == "nature" else _dopamine(name, our_frames)


def _nature() -> Result:
    return Result(
        "Nature DQN",
        "evaluation",
        is_published=True,
        frames=_NATURE_FRAMES,
        protocol=Protocol(sticky=0.0, noop_max=30, max_episode_frames=18_000, epsilon=0.05),
        finals={game: np.array([score]) for game, score in baselines.nature_scores().items()},
    )


def _dopamine(agent: str, our_frames: float) -> Result:
    """Its final scores are those of the published point nearest to our budget."""
    curves = {
        game: Curve(
            frames=np.array(curve.frames, float),
            hours=np.full(len(curve.frames), np.nan),
            mean=np.array(curve.mean),
            std=np.array(curve.std),
            seeds=_DOPAMINE_SEEDS,
        )
        for game, curve in baselines.dopamine_curves(agent).items()
    }
    frames = curves["pong"].frames  # every game has the same
    nearest = np.abs(frames - our_frames).argmin()
    return Result(
        f"Dopamine {_DOPAMINE_AGENTS[agent]}",
        "training",
        is_published=True,
        frames=frames[nearest],
        protocol=Protocol(sticky=0.25, noop_max=0, max_episode_frames=108_000, epsilon=0.01),
        finals={game: curve.mean[[nearest]] for game, curve in curves.items()},
        curves=curves,
    )
