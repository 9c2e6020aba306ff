"""The type and range of every setting. The values, with their origins, are in `conf/`.

A default here is not a recipe's: it is what a stored file that lacks the key means.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from dqn.config.validation import (
    ONE_OR_MORE,
    Auto,
    Count,
    Decay,
    Number,
    Positive,
    PositiveCount,
    Probability,
    Settings,
    SmallCount,
    UserPath,
    matching,
)
from dqn.errors import UserError

Percentage = Annotated[str, matching(r"\d+(\.\d+)?%", "a share of `steps`, such as 10%")]
DeviceName = Annotated[str, matching(r"auto|cpu|mps|cuda(:\d+)?", "auto, cpu, cuda, cuda:N or mps")]
LearnerName = Literal["auto", "torch", "compiled"]
# Rows and columns; one number stands for both.
Pair = Annotated[
    tuple[SmallCount, SmallCount],
    BeforeValidator(lambda value: (value, value) if isinstance(value, int | float) else value),
]
_OR_OFF = BeforeValidator(lambda value: "none" if value is None or value is False else value)
# The settings that may be given as one. A run stores the number of steps that it came to.
SHARES_OF_STEPS = (
    "exploration.decay_steps",
    "exploration.stop_steps",
    "replay.beta_steps",
    "optimizer.decay_steps",
)
TARGET = "_target_"
OBJECT = "_object_"  # in its place, for a callback that was made in Python and passed in
VARIANT_KEYS = ("mode", "difficulty", "full_action_space")
# The settings that bear on a result and that the first release lacked, with what it did instead.
LATER_DEFAULTS: dict[str, Any] = {
    "network.output_bias": True,
    "agent.munchausen_online": False,
    "exploration.random_warmup": False,
    "preprocess.source": "screen",
    "env.mode": None,
    "env.difficulty": None,
    "env.full_action_space": False,
    "network.shared_hidden": False,
    "network.custom_part": "whole",
    "agent.target_tau": None,
    "optimizer.weight_decay": 0.01,
    "optimizer.final_lr": None,
    "optimizer.decay_steps": "100%",
    "callbacks": {},
}


def _named_or_none(node: dict[str, Any] | None) -> dict[str, Any] | None:
    if node and isinstance(node.get(TARGET), str):
        return node
    if node and node != {TARGET: None}:
        raise ValueError(f"Input should name its code with {TARGET}=module.Name")
    return None


# Code of the user's own, with its keyword arguments.
Custom = Annotated[dict[str, Any] | None, AfterValidator(_named_or_none)]


def _named_only(nodes: dict[str, Any]) -> dict[str, Any]:
    """Without the callbacks that are switched off."""
    nodes = {
        name: node if isinstance(node, dict) else {"": node} for name, node in nodes.items() if node
    }
    named = {name: node for name, node in nodes.items() if node.get(TARGET, "") is not None}
    for name, node in named.items():
        if not name.isidentifier() or not isinstance(node.get(TARGET, node.get(OBJECT)), str):
            raise UserError(f"callbacks.{name}: write it as +callbacks.NAME.{TARGET}=module.Class")
    return named


@dataclass(frozen=True)
class PreprocessConfig(Settings):
    name: str
    noop_min: Literal[0, 1]
    fire: Annotated[Literal["none", "once", "each_life", "if_present"], _OR_OFF]
    frame_skip: SmallCount | tuple[SmallCount, SmallCount]
    skip_action: Literal["repeat", "noop"]
    pool: Literal["max", "last"]
    subtract_background: bool
    color: Literal["ale", "opencv", "pillow", "luma", "mean", "rgb"]
    resize: Annotated[Literal["opencv", "pillow", "torch", "stride", "none"], _OR_OFF]
    size: Pair
    stride: Pair
    dtype: Literal["uint8", "float32"]
    stack: SmallCount
    padding: Literal["zero", "repeat"]
    flatten: bool
    clip_reward: Annotated[Literal["none", "sum", "frame"], _OR_OFF]
    info_frames: Annotated[Literal["none", "raw", "all"], _OR_OFF]
    lost_life: Literal["continue", "restart"] = "continue"
    resize_first: bool = False
    source: Literal["screen", "ram", "grid"] = "screen"

    def __post_init__(self) -> None:
        low, high = self.skip_range
        if low > high:
            raise UserError(
                f"preprocess.frame_skip=[{low},{high}]: the lower end comes first, [{high},{low}]."
            )

    @property
    def skip_range(self) -> tuple[int, int]:
        """The fewest and the most frames in a step."""
        skip = self.frame_skip
        return (skip, skip) if isinstance(skip, int) else skip


@dataclass(frozen=True)
class GameRules(Settings):
    """How a game starts, responds and is cut off."""

    sticky: Probability
    noop_max: Annotated[Count, Field(le=10_000)]
    max_episode_frames: PositiveCount
    mode: Count | None = field(default=None, kw_only=True)
    difficulty: Count | None = field(default=None, kw_only=True)
    full_action_space: bool = field(default=False, kw_only=True)

    @property
    def variant(self) -> dict[str, int]:
        """Those of the last three that are not the game's usual."""
        values = {key: getattr(self, key) for key in VARIANT_KEYS}
        return {key: each for key, each in values.items() if each is not None and each is not False}


@dataclass(frozen=True)
class GameSetup(Settings):
    """All that it takes to make an environment."""

    game: str  # a ROM id, or a Gymnasium id
    preprocess: PreprocessConfig
    env: GameRules


@dataclass(frozen=True)
class EnvConfig(GameRules):
    num_envs: SmallCount | Auto
    workers: Annotated[Count, Field(le=1024)] | Auto
    terminal_on_life_loss: bool


@dataclass(frozen=True)
class NetworkConfig(Settings):
    channels: tuple[PositiveCount, PositiveCount, PositiveCount]
    hidden_units: PositiveCount
    padding: Literal["valid", "same"]
    init: Literal["fan_in", "xavier", "he"]
    standardize_pixels: bool
    dueling: bool
    trunk: Literal["nature", "mnih2013", "data_efficient", "impala", "grid"] = "nature"
    spectral_norm: bool = False
    layer_norm: bool = False
    noisy: bool = False
    noise_scale: Positive = 0.1
    head: Literal["scalar", "c51", "qrdqn", "iqn"] = "scalar"
    atoms: Annotated[SmallCount, Field(ge=2)] = 51
    value_range: tuple[Number, Number] = (-10.0, 10.0)
    quantiles: Annotated[SmallCount, Field(ge=2)] = 201
    iqn_samples: Annotated[SmallCount, Field(le=1024)] = 64
    iqn_cosines: SmallCount = 64
    custom: Custom = None
    output_bias: bool = True
    shared_hidden: bool = False
    custom_part: Literal["whole", "trunk"] = "whole"

    @property
    def is_wholly_custom(self) -> bool:
        return self.custom is not None and self.custom_part == "whole"

    def __post_init__(self) -> None:
        low, high = self.value_range
        if low >= high:
            raise UserError(f"network.value_range=[{low:g},{high:g}]: the lower end comes first.")


@dataclass(frozen=True)
class AgentConfig(Settings):
    discount: Probability
    n_step: SmallCount
    double: bool
    loss: Literal["huber", "mse"]
    batch_size: PositiveCount
    update_every_steps: Annotated[PositiveCount | Positive, Field(union_mode="left_to_right")]
    target_sync_every_steps: PositiveCount
    munchausen: bool = False
    munchausen_temperature: Positive = 0.03
    munchausen_scale: Probability = 0.9
    munchausen_floor: Annotated[Number, Field(le=0)] = -1.0
    munchausen_online: bool = False
    custom_loss: Custom = None
    target_tau: Annotated[Positive, Field(le=1)] | None = None

    @property
    def updates_one_at_a_time(self) -> bool:
        """A vector step's updates usually share a pass of the target, but these would be stale."""
        return self.target_tau is not None or self.update_every_steps < 1


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    name: Literal["rmsprop", "adam", "adamw"]
    lr: Positive
    eps: Positive
    gradient_decay: Decay
    square_decay: Decay
    max_gradient_norm: Positive | None = None
    weight_decay: Annotated[Number, Field(ge=0)] = 0.01
    final_lr: Annotated[Number, Field(ge=0)] | None = None
    decay_steps: Count | Percentage = "100%"


@dataclass(frozen=True)
class ExplorationConfig(Settings):
    initial_epsilon: Probability
    final_epsilon: Probability
    decay_steps: Count | Percentage
    decay_after_warmup: bool
    schedule: Literal["linear", "exponential"] = "linear"
    stop_steps: Count | Percentage | None = None
    random_warmup: bool = False


@dataclass(frozen=True)
class ReplayConfig(Settings):
    capacity: PositiveCount
    warmup_steps: Count
    prioritized: bool = False
    alpha: Probability = 0.6
    initial_beta: Probability = 0.4
    final_beta: Probability = 1.0
    beta_steps: Count | Percentage = "100%"
    on_host: bool = False


@dataclass(frozen=True)
class EvalConfig(Settings):
    every_steps: PositiveCount
    episodes: Count
    epsilon: Probability
    max_episode_frames: PositiveCount


@dataclass(frozen=True)
class CheckpointConfig(Settings):
    every_seconds: Positive
    keep_every_steps: Count = 0


@dataclass(frozen=True)
class LogConfig(Settings):
    every_steps: PositiveCount
    clip_seconds: Annotated[Count, Field(le=300)] = 0


@dataclass(frozen=True)
class TrainConfig(Settings):
    game: str
    recipe: str
    seed: Count
    steps: PositiveCount
    device: DeviceName
    precision: Literal["auto", "float32", "bfloat16"]
    threads: SmallCount | Auto
    run_dir: UserPath
    init_from: UserPath | None
    preprocess: PreprocessConfig
    env: EnvConfig
    network: NetworkConfig
    agent: AgentConfig
    optimizer: OptimizerConfig
    exploration: ExplorationConfig
    replay: ReplayConfig
    eval: EvalConfig
    checkpoint: CheckpointConfig
    log: LogConfig
    learner: LearnerName = "torch"
    callbacks: Annotated[dict[str, Any], AfterValidator(_named_only)] = field(default_factory=dict)

    @property
    def setup(self) -> GameSetup:
        return GameSetup(self.game, self.preprocess, self.env)

    def __post_init__(self) -> None:
        if self.replay.warmup_steps > self.replay.capacity:
            raise UserError(
                f"replay.warmup_steps={self.replay.warmup_steps} is more than "
                f"replay.capacity={self.replay.capacity} can hold. "
                "Lower the first or raise the second."
            )
        optimizer = self.optimizer
        if (
            optimizer.name == "adamw"
            and optimizer.weight_decay * max(optimizer.lr, optimizer.final_lr or 0) >= 1
        ):
            raise UserError(
                f"optimizer.weight_decay={optimizer.weight_decay} times "
                f"optimizer.lr={optimizer.lr} would erase the weights. Lower one of them."
            )
        # With unlike decays, v - m**2 is no variance: it goes negative, and the steps explode.
        if optimizer.name == "rmsprop" and optimizer.gradient_decay != optimizer.square_decay:
            raise UserError(
                f"optimizer.name=rmsprop needs optimizer.gradient_decay={optimizer.gradient_decay} "
                f"and optimizer.square_decay={optimizer.square_decay} to be equal. "
                "The paper has 0.95 for both, with optimizer.eps=9.765625e-6."
            )


@dataclass(frozen=True)
class EvaluateEnvConfig(Settings):
    num_envs: SmallCount | Auto
    sticky: Probability | None
    noop_max: Count | None
    max_episode_frames: PositiveCount | None


@dataclass(frozen=True)
class EvaluateConfig(Settings):
    checkpoint: UserPath
    which: Literal["best", "last", "snapshots"]
    game: Annotated[list[str], ONE_OR_MORE]
    network: Annotated[list[str], ONE_OR_MORE]
    episodes: PositiveCount
    seed: Count
    device: DeviceName
    learner: LearnerName
    out: UserPath | None
    video: UserPath | None
    show_agent: bool
    protocol: str
    human: Literal["atari57", "nature"]
    epsilon: Probability | None
    env: EvaluateEnvConfig
    window: bool = False


@dataclass(frozen=True)
class ConvertConfig(Settings):
    source: UserPath
    game: str | None
    network: str | None
    out: UserPath
    preprocess: str | None = None
    size: Pair | None = None
    color: Literal["grey", "rgb"] | None = None
    pixel_max: Literal[1, 255] | None = None
    part: str | None = None


@dataclass(frozen=True)
class CheckConfig(Settings):
    device: DeviceName


@dataclass(frozen=True)
class PreviewConfig(Settings):
    game: str
    out: UserPath
    steps: Count
    seed: Count
    preprocess: PreprocessConfig
    env: GameRules
