"""The settings of `dqn.report`. Their values are in `conf/report.yaml`."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from dqn.baselines import Table
from dqn.config.validation import Settings, UserPath

ScoreKind = Literal["evaluation", "training"]
XAxis = Literal["frames", "hours"]
Reference = Literal["nature", "dqn_rmsprop", "dqn_adam", "dqn_adam_2024", "rainbow"]


def _as_list(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


@dataclass(frozen=True)
class ReportConfig(Settings):
    runs: Annotated[list[UserPath], BeforeValidator(_as_list)]
    out: UserPath
    scores: ScoreKind
    x: XAxis
    human: Table
    reference: Annotated[list[Reference], BeforeValidator(_as_list)]
