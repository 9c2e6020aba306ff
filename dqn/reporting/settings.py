"""The settings of `dqn.report`, as its `--help` describes them. See also `conf/report.yaml`."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from dqn.baselines import Table
from dqn.config.validation import ONE_OR_MORE, Count, Number, Settings, UserPath
from dqn.errors import UserError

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


_USUAL_POINTS = 8
_POINTS_RANGE = (4, 36)
_LEAST_WIDTH_INCHES = 2.5  # at the usual font size
_MOST_INCHES = 50  # more is a length in another unit


@dataclass(frozen=True)
class FigureConfig(Settings):
    width_inches: Number | None = None
    """The width of every figure. Give the document's text width, and include the PDFs unscaled.
    With null, each is as wide as its content needs."""
    height_inches: Number | None = None
    """The height of every figure of curves, with its legend. With null, each is as high as its
    content needs. The aggregates and the probability of improvement always are."""
    font: str = "sans-serif"
    """serif, sans-serif, monospace, or the name of an installed font, such as STIXGeneral."""
    font_size_points: Number = _USUAL_POINTS
    """The size of tick labels and legends. Titles are an eighth larger."""

    def __post_init__(self) -> None:
        least, most = _POINTS_RANGE
        if not least <= self.font_size_points <= most:
            raise UserError(
                f"figure.font_size_points={self.font_size_points:g}: give a size from {least} to "
                f"{most} points."
            )
        for key in ("width_inches", "height_inches"):
            inches = getattr(self, key)
            if inches is not None and not 0 < inches <= _MOST_INCHES:
                raise UserError(
                    f"figure.{key}={inches:g}: give a length above 0 and up to {_MOST_INCHES} "
                    "inches, or null to fit the content. An inch is 25.4 mm, or 72.27 pt in LaTeX."
                )
        self.require("width_inches", _LEAST_WIDTH_INCHES)

    @property
    def zoom(self) -> float:
        """How much more room text takes than at the usual size."""
        return self.font_size_points / _USUAL_POINTS

    def require(self, key: Literal["width_inches", "height_inches"], usual_inches: float) -> None:
        """Refuses a length below one that is needed at the usual font size."""
        inches, least = getattr(self, key), round(usual_inches * self.zoom, 2)
        if inches is not None and inches < least:
            raise UserError(
                f"figure.{key}={inches:g}: this leaves no room for the plots beside their text. "
                f"Give at least {least:g}, or null, or a figure.font_size_points below "
                f"{self.font_size_points:g}."
            )


@dataclass(frozen=True)
class ReportConfig(Settings):
    runs: Annotated[list[UserPath], ONE_OR_MORE]
    """A run, a folder to search at any depth, or a list of them, [a,b]."""
    out: UserPath
    """A folder for index.html, figures/ and tables/."""
    scores: ScoreKind
    """Whether final scores and statistics use the evaluation or the training scores."""
    x: XAxis
    """The x axis of the curves: frames, steps, or hours of wall time."""
    human: Table | Literal["range"]
    """The table of human and random scores to normalise by: atari57 or nature. If your games have
    none, give range. In every game, the lowest final score then becomes 0 and the highest 1."""
    reference: Annotated[list[Reference], ONE_OR_MORE]
    """Published agents to compare with, one or a list. Evaluation scores of Mnih et al. 2015:
    nature. Training curves of Dopamine: dqn_rmsprop, dqn_adam, dqn_adam_2024, rainbow. Evaluation
    curves of nnabla-rl, to 10M frames: nnabla_dqn, nnabla_double, nnabla_c51, nnabla_qrdqn,
    nnabla_iqn, nnabla_munchausen, nnabla_rainbow. 100 runs each on Atari-100k: der, drq_eps,
    spr."""
    labels: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """A name for each group of runs, in the order in which a report without labels lists them."""
    metrics: Annotated[list[str], ONE_OR_MORE] = field(default_factory=list)
    """Names from metrics.csv to plot, such as train/loss."""
    smoothing_frames: Count | None = None
    """Each point of a training curve is the mean of the episodes that ended in this many frames
    before it. With null, that is a million, or a tenth of the run if that is less. Final scores
    and statistics do not depend on it."""
    figure: FigureConfig = field(default_factory=FigureConfig)
    """The size and font of the figures."""
