"""What the commands share: from Hydra to typed settings, and from errors to messages."""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar, cast

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn.config.validation import parse
from dqn.errors import UserError
from dqn.system.signals import Stopped

T = TypeVar("T")

_PATH_KEYS = ("run_dir", "init_from", "checkpoint", "source", "runs", "out", "video")


def read_settings(schema: type[T], composed: DictConfig, example: str) -> T:
    if missing := OmegaConf.missing_keys(composed):
        raise UserError(f"{' and '.join(sorted(missing))} must be given, as in: {example}")
    return parse(schema, cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True)))


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+~") for override in overrides}


def run_command(main: Callable[[], object]) -> None:
    """Runs a Hydra entry point. Mistakes end in a message; bugs keep their traceback.

    Only this outermost level exits: a `sys.exit` inside a job would end a whole sweep.
    """
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on
    atexit.register(gc.freeze)  # or Python spends a second collecting torch's objects as it exits
    sys.argv = [quote_paths(argument) for argument in sys.argv]
    try:
        main()
    except (UserError, HydraException, OmegaConfBaseException) as error:
        sys.exit(as_message(error))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        if HydraConfig.initialized():  # the job has begun, so this is not about its config
            raise
        sys.exit(f"Error: a config file is not valid YAML in UTF-8: {error}")
    except Stopped as stop:
        sys.exit(128 + stop.number)
    except KeyboardInterrupt:
        sys.exit(130)


def quote_paths(argument: str) -> str:
    """Without quotes, which a shell strips, Hydra refuses `~/é (1)` and reads `0.10` as 0.1."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS:
        return argument
    with suppress(HydraException):
        if not isinstance(OverridesParser.create().parse_override(argument).value(), int | float):
            return argument
    is_list = value.startswith("[") and value.endswith("]")
    paths = (value[1:-1] if is_list else value).split(",")
    quoted = ",".join(QuotedString(path.strip(), Quote.double).with_quotes() for path in paths)
    return f"{key}=[{quoted}]" if is_list else f"{key}={quoted}"


def as_message(error: Exception) -> str:
    if isinstance(error, UserError):
        return f"Error: {error}"
    # Hydra advises adding an unknown key with `+`, which the schema would only refuse in turn.
    message = str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0]
    message = message.replace("Could not override", "There is no setting").strip()
    for plugin, extra in (("submitit", "slurm"), ("optuna", "search")):
        if f"/{plugin}" in message.partition("\n")[0]:
            return (
                f"Error: this needs the {extra} extra. In a checkout: pip install -e '.[{extra}]'"
            )
    return f"Error: {message}\n--help lists the settings."
