"""The user's own modules in a run: which may be imported, the copies kept, and what has changed.

Nothing here imports them.
"""

import ast
import inspect
import sysconfig
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import dqn
from dqn.config import games
from dqn.config.settings import OBJECT, TARGET, TrainConfig
from dqn.config.validation import dotted
from dqn.errors import UserError
from dqn.storage import run_dir
from dqn.storage.folder import Folder

_BUILT_IN = ("dqn.augmentation.RandomShift",)
_WRAPPERS = "env.wrappers"
_LIBRARIES = [Path(sysconfig.get_path("stdlib")).resolve(), Path(dqn.__file__).resolve().parent]


def check_stored_code(config: TrainConfig, named: Collection[str]) -> None:
    """Refuses code that only a run's files name. `named` are the keys that the command gave."""
    unnamed = []  # the argument that would name each target, and that target
    for key, target in _targets(config).items():
        setting = _WRAPPERS if key.startswith(_WRAPPERS) else key
        if not (key in named or setting in named or key.endswith(OBJECT) or target in _BUILT_IN):
            value = "[...]" if setting == _WRAPPERS else target
            unnamed.append((f"{'++' * key.startswith('callbacks.')}{setting}={value}", target))
    if unnamed:
        arguments, targets = map(dict.fromkeys, zip(*unnamed, strict=True))
        raise UserError(
            f"The run's files name {' and '.join(targets)}, and a file alone may not run code. "
            f"If you trust that code, name it again: {' '.join(arguments)}"
        )


def named_alike(asked: TrainConfig, stored: TrainConfig) -> set[str]:
    """The keys under which today's settings name the same code, as a user's own recipe does."""
    return {key for key, target in _targets(asked).items() if _targets(stored).get(key) == target}


def changed_code(path: Path, config: TrainConfig, objects: Mapping[str, object]) -> str | None:
    """What differs from the run's latest copy of the user's modules, if anything does."""
    with closing(Folder(path)) as folder:
        name, kept = _latest_copy(folder)
    now = _own_sources(config, objects)
    if changed := [file for file in now if kept and kept.get(file) != now[file]]:
        return f"{', '.join(changed)} changed since the run's copy in {path / name}"
    return None


def keep_copy(
    folder: Folder, config: TrainConfig, steps: int, objects: Mapping[str, object]
) -> None:
    sources, (_, kept) = _own_sources(config, objects), _latest_copy(folder)
    if any(kept.get(file) != source for file, source in sources.items()):
        name = f"{run_dir.CODE}/{len(_copies(folder)) + 1:03}-from-step-{steps}"
        folder.make(run_dir.CODE)
        for file, source in sources.items():
            folder.write(f"{name}/{file}", source)


def _copies(folder: Folder) -> list[str]:
    return [f"{run_dir.CODE}/{name}" for name in folder.names(run_dir.CODE) if name[0].isdigit()]


def _latest_copy(folder: Folder) -> tuple[str, dict[str, bytes]]:
    for name in _copies(folder)[-1:]:
        files = (file for file in folder.names(name) if file.endswith(".py"))
        return name, {file: folder.read(f"{name}/{file}") for file in files}
    return "", {}


def _targets(config: TrainConfig) -> dict[str, Any]:
    """By the key that names each."""
    values = dotted(config)
    keys = [key for key in values if key.endswith((TARGET, OBJECT)) and key.count(".") == 2]
    targets = {key: values[key] for key in ["game"] * games.imports_code(config.game) + keys}
    return targets | {f"{_WRAPPERS}.{at}": it[TARGET] for at, it in enumerate(config.env.wrappers)}


def _own_sources(config: TrainConfig, objects: Mapping[str, object]) -> dict[str, bytes]:
    """By `module.py`: those that the settings name, and those that they import in turn."""
    targets = _targets(config).items()
    waiting = [each.rpartition(":" if key == "game" else ".")[0] for key, each in targets]
    sources = {}
    while waiting:
        module = waiting.pop()
        if f"{module}.py" not in sources and (file := _own_file(module)):
            sources[f"{module}.py"] = file.read_bytes().replace(b"\r\n", b"\n")
            waiting += _imported_by(module, file)
    for kind in (type(each) for name, each in objects.items() if name in config.callbacks):
        if f"{kind.__module__}.py" not in sources:  # as in a script or a notebook
            with suppress(OSError):  # typed at a prompt, it has no source
                methods = filter(inspect.isfunction, vars(kind).values())
                sources[f"{kind.__name__}.py"] = "\n".join(map(inspect.getsource, methods)).encode()
    return dict(sorted(sources.items()))


def _own_file(module: str) -> Path | None:
    """Its source, if that is outside Python's library, this project and the installed packages."""
    first, *rest = module.split(".")
    try:
        spec = find_spec(first)
    except (ImportError, ValueError):
        return None
    for part in rest:  # `find_spec` would import the packages on the way
        places = spec and spec.submodule_search_locations
        spec = PathFinder.find_spec(part, list(places)) if places else None
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        return None
    file = Path(spec.origin).resolve()
    is_installed = {"site-packages", "dist-packages"}.intersection(file.parts)
    is_foreign = any(map(file.is_relative_to, _LIBRARIES))
    return None if is_installed or is_foreign or not file.is_file() else file


def _imported_by(module: str, file: Path) -> Iterator[str]:
    """Names that may be modules."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    yield module.rpartition(".")[0]
    with suppress(SyntaxError, ValueError):  # importing the module gives the better message
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):
                    yield (base := resolve_name("." * node.level + (node.module or ""), package))
                    yield from (f"{base}.{alias.name}" for alias in node.names)
