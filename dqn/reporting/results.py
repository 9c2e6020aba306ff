"""How an agent did on each game: one form for a group of our runs and for a published agent."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from dqn.algorithm.exploration import epsilon_at
from dqn.reporting.curves import Curve, Floats, over_seeds
from dqn.reporting.groups import Group
from dqn.reporting.runs import frames_per_step
from dqn.reporting.settings import ScoreKind


@dataclass(frozen=True)
class ScoreProtocol:
    """The conditions of play that a score depends on, whatever the agent."""

    sticky: float
    noop_max: int
    max_episode_frames: int | Literal["unknown"]
    epsilon: float | Literal["unknown"]
    frame_skip: Any = 4  # or a range
    fire: str = "none"
    mode: int | None = None
    difficulty: int | None = None
    full_action_space: bool = False


@dataclass(frozen=True)
class Result:
    """By one kind of score. Each dictionary is by game."""

    label: str
    kind: ScoreKind
    frames: float  # of training, at the final scores
    protocol: ScoreProtocol
    finals: dict[str, Floats]  # [seeds]; or without `has_runs`, their mean alone, [1]
    curves: dict[str, Curve] = field(default_factory=dict)  # over the finished seeds
    unfinished: dict[str, list[Curve]] = field(default_factory=dict)
    seed_curves: dict[str, list[Curve]] = field(default_factory=dict)  # finished, for statistics
    has_runs: bool = True
    credit: str = ""
    caveat: str = ""

    @property
    def is_published(self) -> bool:
        return bool(self.credit)

    @property
    def games(self) -> set[str]:
        return {*self.finals, *self.curves, *self.unfinished}


def ours(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if not result.is_published]


def of_group(group: Group, kind: ScoreKind, metric: str | None = None) -> Result:
    """With a `metric`, the curves are of that."""
    finals: dict[str, list[float]] = defaultdict(list)
    finished: dict[str, list[Curve]] = defaultdict(list)
    unfinished: dict[str, list[Curve]] = defaultdict(list)
    seed_curves: dict[str, list[Curve]] = defaultdict(list)
    for run in group.runs:
        game, curve = run.config.game, run.metric(metric) if metric else run.drawn_curves.get(kind)
        if kind in run.finals:
            finals[game].append(run.finals[kind])
        # In the mean, a curve that stops early would make a jump where it drops out.
        is_whole = run.has_whole_curves and (metric or kind in run.finals)
        if curve:
            (finished if is_whole else unfinished)[game].append(curve)
        if is_whole and kind in run.curves:
            seed_curves[game].append(run.curves[kind])

    config, rules = group.runs[0].config, group.runs[0].eval_rules
    is_training = kind == "training"
    last_epsilon = epsilon_at(config.steps - 1, config.exploration, config.replay.warmup_steps)
    protocol = ScoreProtocol(
        sticky=config.env.sticky,
        noop_max=config.env.noop_max,
        max_episode_frames=(config.env if is_training else rules).max_episode_frames,
        epsilon=round(last_epsilon, 4) if is_training else rules.epsilon,
        frame_skip=config.preprocess.frame_skip,
        fire=config.preprocess.fire,
        mode=config.env.mode,
        difficulty=config.env.difficulty,
        full_action_space=config.env.full_action_space,
    )
    return Result(
        group.label,
        kind,
        frames=config.steps * frames_per_step(config),
        protocol=protocol,
        finals={game: np.array(scores) for game, scores in finals.items()},
        curves={game: over_seeds(curves) for game, curves in finished.items()},
        unfinished=dict(unfinished),
        seed_curves=dict(seed_curves),
    )
