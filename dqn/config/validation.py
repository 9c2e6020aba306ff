"""Checking plain values against dataclasses, with errors in the user's own terms."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field as DataclassField
from dataclasses import fields, is_dataclass
from functools import cache, reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, cast

from omegaconf import Container, DictConfig, OmegaConf
from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from dqn.config.suggestions import suggestion
from dqn.errors import UserError

T = TypeVar("T")
_NOT_A_SETTING = {  # by pydantic's type of error
    "unexpected_keyword_argument": "there is no such setting",
    "dataclass_type": "this is a group of settings, which takes no value of its own",
}


def _refuse_switch(value: object) -> object:
    # Python takes true for 1, so `env.sticky=true` would freeze the joystick without a word.
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


def matching(pattern: str, in_words: str) -> BeforeValidator:
    def check(value: object) -> object:
        if not re.fullmatch(pattern, str(value)):
            raise ValueError(f"Input should be {in_words}")
        return value

    return BeforeValidator(check)


def _as_path(value: object) -> Path:
    if value is None or not str(value).strip():
        raise ValueError("Input should be a path")
    try:
        return Path(str(value)).expanduser()  # YAML reads `run_dir: 7` as a number
    except RuntimeError:
        raise ValueError("Input should begin with ~/ to be in your home folder") from None


_NOT_A_SWITCH = BeforeValidator(_refuse_switch)
Count = Annotated[int, Field(ge=0), _NOT_A_SWITCH]
PositiveCount = Annotated[int, Field(ge=1), _NOT_A_SWITCH]
# For what is allocated or started that many times, where a typo would hang a machine.
SmallCount = Annotated[int, Field(ge=1, le=4096), _NOT_A_SWITCH]
Number = Annotated[float, _NOT_A_SWITCH]
Positive = Annotated[float, Field(gt=0), _NOT_A_SWITCH]
Probability = Annotated[float, Field(ge=0, le=1), _NOT_A_SWITCH]
Decay = Annotated[float, Field(ge=0, lt=1), _NOT_A_SWITCH]
UserPath = Annotated[Path, BeforeValidator(_as_path)]
Auto = Literal["auto"]


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [] if value is None else [value]


ONE_OR_MORE = BeforeValidator(_as_list)


class Settings:
    """Base of all groups of settings: an unknown key, a NaN or an infinity is an error."""

    __pydantic_config__ = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True
    )


def parse(schema: type[T], values: Mapping[str, Any]) -> T:
    """Checks nested plain values against a dataclass; the error has a line for each bad key."""
    try:
        return _adapter(schema).validate_python(values)  # type: ignore[no-any-return]
    except ValidationError as error:
        typed = flatten(values)
        complaints: dict[str, list[str]] = {}
        hints: dict[str, str] = {}
        for problem in error.errors():
            if isinstance(cause := problem.get("ctx", {}).get("error"), UserError):
                raise cause from None  # from a check of several settings, which names them
            key = ".".join(map(str, problem["loc"]))
            # Past the key, a location goes on to name a list item or a branch of a union.
            key = next((known for known in typed if f"{key}.".startswith(f"{known}.")), key)
            subject = f"{key}={typed[key]}" if key in typed else key
            complaints.setdefault(subject, []).append(_in_plain_words(problem))
            if problem["type"] in _NOT_A_SETTING:
                hints[subject] = suggestion(key, keys_of(schema))
        lines = (
            f"{subject}: {', or '.join(dict.fromkeys(wants))}.{hints.get(subject, '')}"
            for subject, wants in complaints.items()
        )
        raise UserError("\n".join(lines)) from None


def fields_of(schema: Any, prefix: str = "") -> Iterator[tuple[str, type, DataclassField[Any]]]:
    """Each dotted key, with its class and its field: the settings, then each group and its own."""
    for field in sorted(fields(schema), key=lambda field: is_dataclass(field.type)):
        yield prefix + field.name, schema, field
        if is_dataclass(field.type):
            yield from fields_of(field.type, f"{prefix}{field.name}.")


def keys_of(schema: type) -> list[str]:
    return [key for key, _, field in fields_of(schema) if not is_dataclass(field.type)]


def _in_plain_words(problem: Mapping[str, Any]) -> str:
    if problem["type"] in _NOT_A_SETTING:
        return _NOT_A_SETTING[problem["type"]]
    message: str = problem["msg"].removeprefix("Value error, ")
    return message.removeprefix("Input ").replace("valid tuple", "list")


def to_plain(settings: object, **options: Any) -> dict[str, Any]:
    """The inverse of `parse`: nested values that YAML and JSON can hold."""
    adapter = _adapter(type(settings))
    return dict(adapter.dump_python(settings, mode="json", by_alias=True, **options))


def as_dict(config: Container, resolve: bool = False) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=resolve))


def read_only(settings: object) -> DictConfig:
    """As users get them: by attribute or by key."""
    return OmegaConf.create(to_plain(settings), flags={"readonly": True})


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested values under dotted keys, as they are typed on the command line."""
    return dict(dotted_items(values))


def dotted_items(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from dotted_items(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def dotted(settings: object) -> dict[str, Any]:
    return flatten(to_plain(settings))


def as_override(key: str, value: object) -> str:
    """As it is typed on the command line."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return f"{key}={text}"


def override(settings: T, changes: Mapping[str, Any]) -> T:
    """A checked copy, with new values under some dotted keys."""
    plain = to_plain(settings)
    for key, value in changes.items():
        *groups, name = key.split(".")
        reduce(getitem, groups, plain)[name] = value
    return parse(type(settings), plain)


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)
