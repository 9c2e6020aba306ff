"""Settings from Python, as they would be typed on the command line."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from dqn.cli.common import as_message
from dqn.config.limits import check_values
from dqn.config.validation import dotted_items
from dqn.errors import UserError

_OPEN_GROUPS = (
    "callbacks.",
    "network.custom.",
    "agent.custom_loss.",
    "optimizer.custom.",
)  # which take any keyword


def as_arguments(settings: Mapping[str, Any]) -> list[str]:
    """Keys may be dotted or nested."""
    check_values(settings, "The dict of settings")
    items = (
        (key.lstrip("+"), value)
        for key, value in dotted_items(settings)
        if not isinstance(value, Mapping)
    )
    return [f"{'++' * key.startswith(_OPEN_GROUPS)}{key}={_typed(value)}" for key, value in items]


@contextmanager
def plain_errors(schema: type) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        message = as_message(error, schema).removeprefix("Error: ")
        raise UserError(message.removesuffix("\n--help lists the settings.")) from None


def _typed(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool | int | float):
        return "null" if value is None else str(value).lower()
    if isinstance(value, Mapping):  # within a list
        return f"{{{','.join(f'{key}:{_typed(each)}' for key, each in value.items())}}}"
    if isinstance(value, Sequence) and not isinstance(value, str):
        return f"[{','.join(map(_typed, value))}]"
    return QuotedString(str(value), Quote.double).with_quotes()
