"""Limits on the size of settings, checked before a library can spend hours or its stack on them.

A run's whole `config.yaml` has about 3 kB, 150 values and 4 levels.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dqn.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 5_000  # each use of an alias or an interpolation counts again
MAX_LEVELS = 20
MAX_JOBS = 10_000  # of a sweep; Atari-57 with 5 seeds has 285

_Key = tuple[str, ...]
_REFERENCE = re.compile(r"\$\{(\.*)([\w.]+)\}")
_BRACKETS = {"[": 1, "{": 1, "(": 1, "]": -1, "}": -1, ")": -1}
_EVENTS = {
    yaml.MappingStartEvent: 1,
    yaml.SequenceStartEvent: 1,
    yaml.MappingEndEvent: -1,
    yaml.SequenceEndEvent: -1,
}


def read_yaml_bytes(file: Path) -> bytes:
    """The content of a config file that is within the limits. It may raise `yaml.YAMLError`."""
    with file.open("rb") as opened:
        content = opened.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UserError(f"{file} is over {MAX_BYTES:,} bytes, the limit for a config file.")
        opened.seek(0)  # from the file itself, so that YAML's errors name it
        # The events come first, since building the nodes of a deep file may overflow C's stack.
        events = yaml.parse(opened, yaml.CSafeLoader)
        _check_levels(accumulate(_EVENTS.get(type(each), 0) for each in events), file)
    check_values(yaml.compose(content, yaml.CSafeLoader), file)
    return content


def check_values(values: object, source: object) -> None:
    """Of nested settings, as Python's values or as YAML's nodes."""
    by_key = dict(_walk(values, {}, source))
    for _ in _walk(values, by_key, source):  # again, now that interpolations can be followed
        pass


def check_arguments(arguments: Iterable[str], folder: Path | None, name: str | None) -> None:
    """Also the files of a user's `folder` that they, or the config's `name`, have Hydra read."""
    files = list(_files_named(folder, "", [name] if name else []))
    for argument in arguments:
        key, _, value = argument.partition("=")
        _check_levels([key.count(".") + _bracket_levels(value)], f"{argument:.40}...")
        files += _files_named(folder, key.lstrip("+"), re.findall(r"[\w./-]+", value))
    check_files(files, folder)


def check_files(files: Iterable[Path], folder: Path | None) -> None:
    """These config files, and those in a user's `folder` that they build on."""
    waiting, checked = list(files), set()
    while waiting:
        if (file := waiting.pop()).resolve() not in checked:
            checked.add(file.resolve())
            values = yaml.load(read_yaml_bytes(file), yaml.CBaseLoader)
            waiting += [*_files_chosen(folder, values), *_files_chosen(file.parent, values)]


def _files_chosen(folder: Path | None, values: Any) -> Iterator[Path]:
    """Those of a file's `defaults`, and of its lines such as `recipe: mine`."""
    if isinstance(values, dict):
        for entry in [*values.get("defaults", ()), values]:
            for group, name in entry.items() if isinstance(entry, dict) else [("", entry)]:
                names = name if isinstance(name, list) else [name]
                yield from _files_named(folder, group.rpartition(" ")[2], map(str, names))


def _files_named(folder: Path | None, group: str, names: Iterable[str]) -> Iterator[Path]:
    for name in names if folder else ():
        path = "/".join(each.partition("@")[0] for each in (group, name)).removesuffix(".yaml")
        with suppress(OSError):  # too long to be a file's name
            if (file := Path(f"{folder}/{path}.yaml")).is_file():
                yield file


def _walk(
    root: object, by_key: Mapping[_Key, object], source: object
) -> Iterator[tuple[_Key, Any]]:
    waiting: list[tuple[_Key, Any, int]] = [((), root, 0)]
    count = 0
    while waiting:
        key, value, level = waiting.pop()
        yield key, value
        for inner_key, inner, levels in islice(_inside(key, value, by_key), MAX_VALUES + 1):
            _check_levels([level + levels], source)
            waiting.append((inner_key, inner, level + levels))
            count += 1
        if count > MAX_VALUES:
            raise UserError(
                f"{source} has over {MAX_VALUES:,} values, the limit for settings. Each use of an "
                "alias or an interpolation counts again. Keep data in a file of its own."
            )


def _inside(
    key: _Key, value: Any, by_key: Mapping[_Key, object]
) -> Iterator[tuple[_Key, object, int]]:
    """What a value holds or refers to, each with its key and how many levels deeper it is."""
    pairs: Iterable[tuple[Any, Any]] = ()
    if isinstance(value, yaml.MappingNode):
        pairs = value.value
    elif isinstance(value, yaml.Node):
        yield from _inside(key, value.value, by_key)
    elif isinstance(value, str) and "${" in value:
        yield (*key, "${"), None, _bracket_levels(value)  # they can be nested too
        for dots, name in _REFERENCE.findall(value):
            target = (*(key[: -len(dots)] if dots else ()), *name.split("."))
            if target in by_key:
                yield target, by_key[target], 1
    elif isinstance(value, Mapping):
        pairs = value.items()
    elif isinstance(value, list | tuple | range | np.ndarray):
        pairs = enumerate(value.flat if isinstance(value, np.ndarray) else value)
    for name, inner in pairs:
        if isinstance(name, yaml.CollectionNode):  # as YAML allows a key to be
            yield key, name, 1
            name = "?"
        parts = str(name.value if isinstance(name, yaml.Node) else name).split(".")
        yield (*key, *parts), inner, len(parts)


def _bracket_levels(text: str) -> int:
    return max(accumulate(_BRACKETS[each] for each in re.findall(r"[][{}()]", text)), default=0)


def _check_levels(levels: Iterable[int], source: object) -> None:
    if any(level > MAX_LEVELS for level in levels):
        raise UserError(
            f"{source} is nested over {MAX_LEVELS} levels deep, the limit for settings, or a value "
            "in it refers to itself."
        )
