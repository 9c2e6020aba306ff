"""The settings of `dqn.report`. Their values are in `conf/report.yaml`."""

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
    out: UserPath
    scores: ScoreKind
    x: XAxis
    human: Table | Literal["range"]
    reference: Annotated[list[Reference], ONE_OR_MORE]
    labels: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    metrics: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
