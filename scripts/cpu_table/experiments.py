"""The runs that fit a CPU, the published figures for each, and the band around those."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dqn import baselines
from dqn.baselines import PublishedCurve
from dqn.reporting.settings import ScoreKind

FRAMES_PER_STEP = 4
_NNABLA_EVALUATION = "eval.every_steps=250000 eval.episodes=30 eval.max_episode_frames=108000"

_ATARI100K_EVALUATION = "eval.every_steps=50000 eval.episodes=30"


@dataclass(frozen=True)
class Experiment:
    name: str
    games: tuple[str, ...]
    seeds: int  # from 0 on
    frames: int
    settings: str
    kind: ScoreKind
    source: str
    published: Callable[[str], PublishedCurve]  # by game
    is_judged: bool = True
    published_runs: Callable[[str], Sequence[float]] = lambda game: ()  # their final scores


def _dopamine(game: str) -> PublishedCurve:
    """Its two batches of five seeds, as one of ten."""
    first, second = (
        baselines.dopamine_curves(each)[game] for each in ("dqn_adam", "dqn_adam_2024")
    )
    means, stds = np.array([first.mean, second.mean]), np.array([first.std, second.std])
    squares = (4 * stds**2 + 5 * (means - means.mean(axis=0)) ** 2).sum(axis=0)
    return PublishedCurve(first.frames, list(means.mean(axis=0)), list(np.sqrt(squares / 9)))


def _nnabla(agent: str, game: str) -> PublishedCurve:
    return baselines.nnabla_curves(agent)[game]


def _atari100k_runs(agent: str, game: str) -> Sequence[float]:
    return baselines.atari100k_runs(agent)[game]


def _atari100k(agent: str, game: str) -> PublishedCurve:
    runs = np.array(_atari100k_runs(agent, game))
    return PublishedCurve([400_000], [runs.mean()], [runs.std(ddof=1)])


EXPERIMENTS = [
    Experiment(
        "dopamine",
        ("breakout", "ms_pacman"),
        seeds=3,
        frames=3_000_000,
        # A training score lags by an episode of each environment, so a GPU gets no more of them.
        settings="recipe=dopamine env.num_envs=16 eval.episodes=0",
        kind="training",
        source="Dopamine, 10 seeds",
        published=_dopamine,
    ),
    Experiment(
        "nature_he",
        ("breakout", "pong"),
        seeds=2,
        frames=6_000_000,
        # nnabla-rl's loss is d**2 where the paper's is d**2 / 2. To RMSProp, twice the gradient is
        # the same as a quarter of epsilon.
        settings="recipe=nature network.init=he exploration.decay_after_warmup=false "
        f"optimizer.eps={0.01 / 32**2 / 4} {_NNABLA_EVALUATION}",
        kind="evaluation",
        source="nnabla-rl, 3 seeds",
        published=partial(_nnabla, "dqn"),
    ),
    Experiment(
        "rainbow",
        ("breakout", "seaquest"),
        seeds=2,
        frames=2_000_000,
        settings="recipe=rainbow network.noise_scale=0.5 network.output_bias=true "
        "+callbacks.init._target_=scripts.cpu_table.first_weights.XavierConvolutions "
        "optimizer.eps=1.5e-4 optimizer.max_gradient_norm=null " + _NNABLA_EVALUATION,
        kind="evaluation",
        source="nnabla-rl, 3 seeds",
        published=partial(_nnabla, "rainbow"),
    ),
    Experiment(
        "der",
        ("kung_fu_master", "road_runner", "alien"),
        seeds=3,
        frames=400_000,
        settings=f"recipe=der {_ATARI100K_EVALUATION}",
        kind="evaluation",
        source="Dopamine's variant, 100 runs",
        published=partial(_atari100k, "der"),
        published_runs=partial(_atari100k_runs, "der"),
    ),
    Experiment(
        "drq",
        ("assault", "seaquest"),
        seeds=2,
        frames=400_000,
        # Its target network is a copy of the online one, so Double DQN would only take time.
        settings=f"recipe=drq agent.double=false {_ATARI100K_EVALUATION}",
        kind="evaluation",
        source="DrQ(ε), 100 runs",
        published=partial(_atari100k, "drq_eps"),
        published_runs=partial(_atari100k_runs, "drq_eps"),
    ),
    Experiment(
        "nature",
        ("breakout",),
        seeds=1,
        frames=10_000_000,
        settings=f"recipe=nature {_NNABLA_EVALUATION}",
        kind="evaluation",
        source="nnabla-rl's variant, 3 seeds",
        published=partial(_nnabla, "dqn"),
        is_judged=False,
    ),
]


def published_at_end(experiment: Experiment, game: str) -> tuple[float, float]:
    """The mean and the standard deviation."""
    curve = experiment.published(game)
    point = curve.frames.index(experiment.frames)
    return curve.mean[point], curve.std[point]


def published_band(experiment: Experiment, game: str) -> tuple[float, float]:
    """Two deviations around the mean, each at least a tenth of the gain over random play."""
    mean, std = published_at_end(experiment, game)
    margin = 2 * max(std, (mean - baselines.random_and_human(game)[0]) / 10)
    return mean - margin, mean + margin
