"""The runs that fit a CPU, and the published figures for each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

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
    seeds: tuple[int, ...]
    frames: int
    settings: str
    source: str
    published: Mapping[str, PublishedCurve]  # by game
    kind: ScoreKind = "evaluation"
    is_judged: bool = True
    goal: float = math.inf  # a run that has reached this score need not go on
    published_runs: Mapping[str, Sequence[float]] = field(default_factory=dict)  # final scores

    def published_at_end(self, game: str) -> tuple[float, float]:
        """The mean and the standard deviation."""
        curve = self.published[game]
        mean, std = (np.interp(self.frames, curve.frames, each) for each in (curve.mean, curve.std))
        return mean, std

    def band(self, game: str) -> tuple[float, float]:
        """Two deviations around the mean, each at least a tenth of the gain over random play."""
        mean, std = self.published_at_end(game)
        margin = 2 * max(std, (mean - baselines.random_and_human(game)[0]) / 10)
        return mean - margin, mean + margin


def _pooled(first: PublishedCurve, second: PublishedCurve, seeds: int) -> PublishedCurve:
    """Two batches of so many seeds each, as one."""
    means, stds = np.array([first.mean, second.mean]), np.array([first.std, second.std])
    squares = ((seeds - 1) * stds**2 + seeds * (means - means.mean(axis=0)) ** 2).sum(axis=0)
    return PublishedCurve(first.frames, means.mean(axis=0), np.sqrt(squares / (2 * seeds - 1)))


def _atari100k(agent: str) -> dict[str, Mapping]:
    runs = baselines.atari100k_runs(agent)
    published = {
        game: PublishedCurve([400_000], [np.mean(scores)], [np.std(scores, ddof=1)])
        for game, scores in runs.items()
    }
    return {"published": published, "published_runs": runs}


def _cleanrl_breakout() -> PublishedCurve:
    """Its docs give three seeds each of dqn_atari.py and dqn_atari_jax.py, and a plot."""
    scripts = PublishedCurve([40e6], [366.9], [39.9]), PublishedCurve([40e6], [377.8], [34.9])
    end = _pooled(*scripts, seeds=3)
    return PublishedCurve(
        [8e6, 12e6, 17.2e6, 40e6], [110, 250, 350, *end.mean], [0, 0, 0, *end.std]
    )


_DOPAMINE = Experiment(
    "dopamine",
    ("breakout", "ms_pacman"),
    seeds=(0, 1, 2),
    frames=3_000_000,
    # A training score lags by an episode of each environment, so a GPU gets no more of them.
    settings="recipe=dopamine env.num_envs=16 eval.episodes=0",
    kind="training",
    source="Dopamine, 10 seeds",
    published={
        game: _pooled(baselines.dopamine_curves("dqn_adam")[game], curve, seeds=5)
        for game, curve in baselines.dopamine_curves("dqn_adam_2024").items()
        if game in ("breakout", "ms_pacman")
    },
)
_NATURE_HE = Experiment(
    "nature_he",
    ("breakout", "pong"),
    seeds=(0, 1),
    frames=6_000_000,
    # nnabla-rl's loss is d**2 where the paper's is d**2 / 2. To RMSProp, twice the gradient is
    # the same as a quarter of epsilon.
    settings="recipe=nature network.init=he exploration.decay_after_warmup=false "
    f"optimizer.eps={0.01 / 32**2 / 4} {_NNABLA_EVALUATION}",
    source="nnabla-rl, 3 seeds",
    published=baselines.nnabla_curves("dqn"),
)
_DRQ = Experiment(
    "drq",
    ("assault", "seaquest"),
    seeds=(0, 1),
    frames=400_000,
    # Its target network is a copy of the online one, so Double DQN would only take time.
    settings=f"recipe=drq agent.double=false {_ATARI100K_EVALUATION}",
    source="DrQ(ε), 100 runs",
    **_atari100k("drq_eps"),
)
# The PQN scores are of the rerun in arXiv 2608.07335, which gives no spread. The two before
# 200M frames are read from its plot, whose axis is in doubt: see docs/results.md.
_PQN = Experiment(
    "pqn",
    ("breakout",),
    seeds=(1,),
    frames=200_000_000,
    settings="recipe=pqn eval.episodes=30 eval.every_steps=2500000",
    source="a rerun of PQN",
    published={"breakout": PublishedCurve([50e6, 100e6, 200e6], [30, 230, 352], [0, 0, 0])},
)
EXPERIMENTS = [
    _DOPAMINE,
    _NATURE_HE,
    replace(
        _NATURE_HE,
        name="nature_he_delta",
        games=("breakout",),
        settings=f"{_NATURE_HE.settings} +agent.custom_loss.delta=0.5 "
        "agent.custom_loss._target_=scripts.cpu_table.variants.huber_loss",
    ),
    Experiment(
        "rainbow",
        ("breakout", "seaquest"),
        seeds=(0, 1),
        frames=2_000_000,
        settings="recipe=rainbow network.noise_scale=0.5 network.output_bias=true "
        "+callbacks.init._target_=scripts.cpu_table.first_weights.XavierConvolutions "
        "optimizer.eps=1.5e-4 optimizer.max_gradient_norm=null " + _NNABLA_EVALUATION,
        source="nnabla-rl, 3 seeds",
        published=baselines.nnabla_curves("rainbow"),
    ),
    Experiment(
        "der",
        ("kung_fu_master", "road_runner", "alien"),
        seeds=(0, 1, 2),
        frames=400_000,
        settings=f"recipe=der {_ATARI100K_EVALUATION}",
        source="Dopamine's variant, 100 runs",
        **_atari100k("der"),
    ),
    _DRQ,
    replace(
        _DRQ,
        name="drq_one_shift",
        games=("assault",),
        settings=f"{_DRQ.settings} callbacks.augment._target_=scripts.cpu_table.variants.OneShift",
    ),
    Experiment(
        "nature",
        ("breakout",),
        seeds=(0,),
        frames=10_000_000,
        settings=f"recipe=nature {_NNABLA_EVALUATION}",
        source="nnabla-rl's variant, 3 seeds",
        published=baselines.nnabla_curves("dqn"),
        is_judged=False,
    ),
    Experiment(
        "default",
        ("pong",),
        seeds=(0,),
        frames=60_000_000,
        goal=18,
        settings="recipe=nature",
        source="Mnih et al. 2015, at 200M frames",
        published={"pong": PublishedCurve([200_000_000], [baselines.nature_scores()["pong"]], [0])},
    ),
    Experiment(
        "pqn_short",
        ("pong",),
        seeds=(0,),
        frames=20_000_000,
        settings="recipe=pqn eval.every_steps=250000",
        source="a rerun of PQN, at 200M frames",
        published={"pong": PublishedCurve([200_000_000], [21.0], [0])},
        is_judged=False,
    ),
    replace(
        _PQN,
        name="pqn_partial",
        seeds=(0,),
        frames=112_000_000,
        settings="recipe=pqn eval.episodes=30",
        is_judged=False,
    ),
    _PQN,
    Experiment(
        "cleanrl",
        ("breakout",),
        seeds=(0,),
        frames=40_000_000,
        settings="recipe=cleanrl preprocess=cleanrl",
        kind="training",
        source="CleanRL, 6 seeds",
        published={"breakout": _cleanrl_breakout()},
    ),
]
