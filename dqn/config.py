"""The type and range of every setting. The values, with their origins, are in `conf/`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)

from dqn.errors import UserError

T = TypeVar("T")


def _refuse_switch(value: object) -> object:
    # Python takes true for 1, so `env.sticky=true` would freeze the joystick without a word.
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def _matching(pattern: str, in_words: str) -> BeforeValidator:
    def check(value: object) -> object:
        if not re.fullmatch(pattern, str(value)):
            raise ValueError(f"Input should be {in_words}")
        return value

    return BeforeValidator(check)


_NOT_A_SWITCH = BeforeValidator(_refuse_switch)
Count = Annotated[int, Field(ge=0), _NOT_A_SWITCH]
PositiveCount = Annotated[int, Field(ge=1), _NOT_A_SWITCH]
Positive = Annotated[float, Field(gt=0), _NOT_A_SWITCH]
Probability = Annotated[float, Field(ge=0, le=1), _NOT_A_SWITCH]
Decay = Annotated[float, Field(ge=0, lt=1), _NOT_A_SWITCH]
Percentage = Annotated[str, _matching(r"\d+(\.\d+)?%", "a share of `steps`, such as 10%")]
PictureSide = Annotated[int, Field(ge=36, le=256)]  # the convolutions need 36 pixels
DeviceName = Annotated[
    str, _matching(r"auto|cpu|mps|cuda(:\d+)?", "auto, cpu, cuda, cuda:N or mps")
]
# Hydra reads `run_dir=7` as a number.
UserPath = Annotated[Path, BeforeValidator(str), AfterValidator(Path.expanduser)]
Auto = Literal["auto"]


class Settings:
    """Base of all groups of settings: an unknown key, a NaN or an infinity is an error."""

    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


@dataclass(frozen=True)
class PreprocessConfig(Settings):
    name: str
    frame_skip: PositiveCount
    pool: Literal["max", "last"]
    size: tuple[PictureSide, PictureSide]
    stack: PositiveCount
    clip_reward: Literal["none", "sum"]


@dataclass(frozen=True)
class GameRules(Settings):
    """How a game starts, responds and is cut off."""

    sticky: Probability
    noop_max: Count
    max_episode_frames: PositiveCount


@dataclass(frozen=True)
class EnvConfig(GameRules):
    num_envs: PositiveCount | Auto
    terminal_on_life_loss: bool


@dataclass(frozen=True)
class NetworkConfig(Settings):
    channels: tuple[PositiveCount, PositiveCount, PositiveCount]
    hidden_units: PositiveCount
    padding: Literal["valid", "same"]
    init: Literal["fan_in", "xavier"]
    standardize_pixels: bool
    dueling: bool


@dataclass(frozen=True)
class AgentConfig(Settings):
    discount: Probability
    n_step: PositiveCount
    double: bool
    loss: Literal["huber", "mse"]
    batch_size: PositiveCount
    update_every_steps: PositiveCount
    target_sync_every_steps: PositiveCount


@dataclass(frozen=True)
class OptimizerConfig(Settings):
    name: Literal["rmsprop", "adam"]
    lr: Positive
    eps: Positive
    gradient_decay: Decay
    square_decay: Decay


@dataclass(frozen=True)
class ExplorationConfig(Settings):
    initial_epsilon: Probability
    final_epsilon: Probability
    decay_steps: Count | Percentage
    decay_after_warmup: bool


@dataclass(frozen=True)
class ReplayConfig(Settings):
    capacity: PositiveCount
    warmup_steps: Count


@dataclass(frozen=True)
class EvalConfig(Settings):
    every_steps: PositiveCount
    episodes: Count
    epsilon: Probability
    max_episode_frames: PositiveCount


@dataclass(frozen=True)
class CheckpointConfig(Settings):
    every_seconds: Positive


@dataclass(frozen=True)
class LogConfig(Settings):
    every_steps: PositiveCount


@dataclass(frozen=True)
class TrainConfig(Settings):
    game: str
    recipe: str
    seed: Count
    steps: PositiveCount
    device: DeviceName
    precision: Literal["auto", "float32", "bfloat16"]
    threads: PositiveCount | Auto
    run_dir: UserPath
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

    def __post_init__(self) -> None:
        if self.replay.warmup_steps > self.replay.capacity:
            raise UserError(
                f"replay.warmup_steps={self.replay.warmup_steps} is more than "
                f"replay.capacity={self.replay.capacity} can hold. "
                "Lower the first or raise the second."
            )
        optimizer = self.optimizer
        # With unlike decays, v - m**2 is no variance: it goes negative, and the steps explode.
        if optimizer.name == "rmsprop" and optimizer.gradient_decay != optimizer.square_decay:
            raise UserError(
                f"optimizer.name=rmsprop needs optimizer.gradient_decay={optimizer.gradient_decay} "
                f"and optimizer.square_decay={optimizer.square_decay} to be equal. "
                "The paper has 0.95 for both, with optimizer.eps=9.765625e-6."
            )


@dataclass(frozen=True)
class EvaluateEnvConfig(Settings):
    num_envs: PositiveCount | Auto


@dataclass(frozen=True)
class EvaluateConfig(Settings):
    checkpoint: UserPath
    episodes: PositiveCount
    seed: Count
    device: DeviceName
    out: UserPath | None
    env: EvaluateEnvConfig


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Checks nested plain values against a dataclass; the error has a line for each bad key."""
    try:
        return TypeAdapter(schema).validate_python(values)
    except ValidationError as error:
        typed = flatten(values)
        complaints: dict[str, list[str]] = {}
        for problem in error.errors():
            key = ".".join(map(str, problem["loc"]))
            # Past the key, a location goes on to name a list item or a branch of a union.
            key = next((known for known in typed if f"{key}.".startswith(f"{known}.")), key)
            subject = f"{key}={typed[key]}" if key in typed else key
            complaints.setdefault(subject, []).append(_in_plain_words(problem))
        lines = (f"{subject}: {', or '.join(wants)}." for subject, wants in complaints.items())
        raise UserError("\n".join(lines)) from None


def _in_plain_words(problem: Mapping[str, Any]) -> str:
    if problem["type"] == "unexpected_keyword_argument":
        return "there is no such setting"
    message: str = problem["msg"].removeprefix("Value error, ")
    return message.removeprefix("Input ")


def to_plain(settings: object) -> dict[str, Any]:
    """The inverse of `parse`: nested values that YAML and JSON can hold."""
    plain: dict[str, Any] = TypeAdapter(type(settings)).dump_python(settings, mode="json")
    return plain


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested values under dotted keys, as they are typed on the command line."""

    def items(group: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in group.items():
            if isinstance(value, Mapping):
                yield from items(value, f"{prefix}{key}.")
            else:
                yield f"{prefix}{key}", value

    return dict(items(values, ""))
