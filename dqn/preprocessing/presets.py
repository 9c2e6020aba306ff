"""The presets of `conf/preprocess/`, for callers that do not go through Hydra."""

from collections.abc import Collection
from dataclasses import replace
from importlib.resources import files
from typing import Any

import numpy as np
import yaml

from dqn.config.settings import PreprocessConfig
from dqn.config.validation import parse, to_plain
from dqn.errors import UserError

_FOLDER = files("dqn.conf") / "preprocess"


def names() -> list[str]:
    """The default first."""
    found = (file.name for file in _FOLDER.iterdir() if file.name.endswith(".yaml"))
    stems = [name.removesuffix(".yaml") for name in found]
    return sorted(stems, key=lambda name: (name != "standard", name))


def of_screens() -> list[str]:
    return [name for name in names() if load(name).source == "screen"]


def load(preset: str | PreprocessConfig, **options: Any) -> PreprocessConfig:
    if isinstance(preset, PreprocessConfig):
        values = to_plain(preset)
    elif preset in names():
        values = yaml.safe_load((_FOLDER / f"{preset}.yaml").read_text(encoding="utf-8"))
    else:
        raise UserError(f"preprocess={preset}: the presets are {', '.join(names())}.")
    if options.get("dtype") in (np.uint8, np.float32):
        options["dtype"] = np.dtype(options["dtype"]).name
    return with_implied_resize(parse(PreprocessConfig, values | options), options)


def with_implied_resize(config: PreprocessConfig, chosen: Collection[str]) -> PreprocessConfig:
    """Makes a `size` or a `stride` that the user chose take effect under any preset."""
    if "resize" in chosen or not ("size" in chosen or "stride" in chosen):
        return config
    if "size" in chosen and "stride" in chosen:
        raise UserError("preprocess.size and preprocess.stride are two ways to resize. Give one.")
    if "stride" in chosen:
        return replace(config, resize="stride")
    return replace(config, resize="opencv") if config.resize in ("stride", "none") else config
