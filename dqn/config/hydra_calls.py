"""Using Hydra from Python: its composition, its files and its syntax for overrides."""

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import hydra
import hydra.version
import numpy as np
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, open_dict

from dqn.config.limits import check_values
from dqn.config.settings import UNDER_OWN_CODE
from dqn.config.validation import as_dict, flatten

_LOCK = threading.Lock()


@contextmanager
def own_hydra() -> Iterator[None]:
    """A process has one Hydra, which may be the caller's. That one is set aside meanwhile."""
    with _LOCK:
        theirs, their_version = copy.copy(GlobalHydra.instance()), hydra.version.getbase()
        GlobalHydra.instance().clear()
        try:
            with hydra.initialize_config_module("dqn.conf", version_base="1.3"):
                yield
        finally:
            GlobalHydra.set_instance(theirs)
            if theirs.is_initialized():
                hydra.version.setbase(str(their_version))


def compose(name: str, arguments: list[str]) -> tuple[DictConfig, DictConfig]:
    """Returns the settings, and Hydra's own node."""
    composed = hydra.compose(name, arguments, return_hydra_config=True)
    with open_dict(composed):
        return composed, composed.pop("hydra")


def values_in(name: str) -> dict[str, Any]:
    """What one config file says, by dotted key. It is empty if there is no such file."""
    for source in GlobalHydra.instance().config_loader().get_sources():
        if source.is_config(name):
            return flatten(as_dict(source.load_config(name).config))
    return {}


def as_arguments(settings: Mapping[str, Any]) -> list[str]:
    """Settings from Python, with dotted or nested keys, as they would be typed."""
    check_values(settings, "The dict of settings")
    values = {key.lstrip("+"): value for key, value in flatten(settings).items()}
    return [
        f"{'++' * key.startswith(UNDER_OWN_CODE)}{key}={_typed(value)}"
        for key, value in values.items()
        if not isinstance(value, Mapping)  # an empty group
    ]


def _typed(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    if isinstance(value, Mapping):  # within a list
        return f"{{{','.join(f'{key}:{_typed(each)}' for key, each in value.items())}}}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{','.join(map(_typed, value))}]"
    return quoted(str(value))


def quoted(text: str) -> str:
    return QuotedString(text, Quote.double).with_quotes()
