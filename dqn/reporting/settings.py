"""The settings of `dqn.report`, as its `--help` describes them. See also `conf/report.yaml`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from dqn.baselines import Table
from dqn.config.validation import ONE_OR_MORE, Settings, UserPath

ScoreKind = Literal["evaluation", "training"]
XAxis = Literal["frames", "steps", "hours"]
Reference = Literal[
    "nature",
    "dqn_rmsprop",
    "dqn_adam",
    "dqn_adam_2024",
    "rainbow",
    "nnabla_dqn",
    "nnabla_double",
    "nnabla_c51",
    "nnabla_qrdqn",
    "nnabla_iqn",
    "nnabla_munchausen",
    "nnabla_rainbow",
    "der",
    "drq_eps",
    "spr",
]


@dataclass(frozen=True)
class ReportConfig(Settings):
    runs: Annotated[list[UserPath], ONE_OR_MORE]
    """A run, a folder to search at any depth, or a list of them, [a,b]."""
    out: UserPath
    """A folder for index.html, figures/ and tables/."""
    scores: ScoreKind
    """evaluation or training: the kind that final scores and statistics are made of."""
    x: XAxis
    """The x axis of the curves: frames, steps, or hours of wall time."""
    human: Table | Literal["range"]
    """The table of human and random scores to normalise by: atari57 or nature. For games with no
    human score, range: the report's lowest final score is 0 and its highest 1."""
    reference: Annotated[list[Reference], ONE_OR_MORE]
    """Published agents to compare with, one or a list. Evaluation scores of Mnih et al. 2015:
    nature. Training curves of Dopamine: dqn_rmsprop, dqn_adam, dqn_adam_2024, rainbow. Evaluation
    curves of nnabla-rl, to 10M frames: nnabla_dqn, nnabla_double, nnabla_c51, nnabla_qrdqn,
    nnabla_iqn, nnabla_munchausen, nnabla_rainbow. 100 runs each on Atari-100k: der, drq_eps,
    spr."""
    labels: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """A name for each group of runs, in the order of a report without them."""
    metrics: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """Names from metrics.csv to plot, such as train/loss."""
