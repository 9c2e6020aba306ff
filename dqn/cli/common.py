"""What the commands share: from Hydra to typed settings, and from errors to messages."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, TypeVar, cast

import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn.cli.config_file import adopt_config_file
from dqn.cli.help import register_help
from dqn.cli.lazy_help import accept_lazy_help
from dqn.config.suggestions import suggestion
from dqn.config.validation import keys_of, parse
from dqn.errors import DISK_ERRORS, UserError
from dqn.system.gpu_errors import explain_gpu_error, is_users_gpu_error
from dqn.system.output import outlast_lost_output
from dqn.system.signals import Stopped

T = TypeVar("T")
_Task = Callable[[DictConfig], object]

_PATH_KEYS = (
    "run_dir",
    "init_from",
    "offline.source",
    "checkpoint",
    "source",
    "runs",
    "out",
    "video",
)
_HYDRA_FLAGS = """
    help hydra-help version cfg resolve package run multirun shell-completion config-path
    config-name config-dir experimental-rerun info
"""


def read_settings(schema: type[T], composed: DictConfig, example: str) -> T:
    if missing := OmegaConf.missing_keys(composed):
        raise UserError(f"{' and '.join(sorted(missing))} must be given, as in: {example}")
    return parse(schema, cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True)))


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+~") for override in overrides}


def run_command(main: Callable[[], object], schema: type, name: str = "") -> None:
    """Runs a Hydra entry point. Mistakes end in a message; bugs keep their traceback."""
    outlast_lost_output()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on
    os.environ["MPLBACKEND"] = "agg"  # a notebook's own may not be installed here
    atexit.register(gc.freeze)  # or Python spends a second collecting torch's objects as it exits
    register_help(schema)
    accept_lazy_help()
    try:
        _refuse_flags(sys.argv[1:], schema)
        sys.argv[1:] = map(quote_paths, adopt_config_file(sys.argv[1:], name))
        main()
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        if HydraConfig.initialized():  # the job has begun, so this is not about its config
            raise
        sys.exit(f"Error: a config file is not valid YAML in UTF-8: {error}")
    except Exception as error:
        if message := explain(error, schema):
            sys.exit(message)
        raise
    except Stopped as stop:
        sys.exit(128 + stop.number)
    except KeyboardInterrupt:
        sys.exit(130)


def plain_errors(schema: type) -> Callable[[_Task], _Task]:
    """For a task function: exits at a mistake, before Hydra can print "Error executing job".

    With `-m` that line stays. It names the job that failed, and an exit would end the others.
    """

    def decorate(task: _Task) -> _Task:
        @wraps(task)
        def run(composed: DictConfig) -> object:
            try:
                return task(composed)
            except Exception as error:
                if HydraConfig.get().mode == RunMode.RUN and (message := explain(error, schema)):
                    sys.exit(message)
                raise

        return run

    return decorate


def explain(error: Exception, schema: type) -> str | None:
    """The message for a failure that the user can put right. A bug has none."""
    if isinstance(error, UserError | HydraException | OmegaConfBaseException):
        return as_message(error, schema)
    if isinstance(error, RuntimeError) and is_users_gpu_error(error):
        return f"Error: the GPU failed. {explain_gpu_error(error)}"
    if isinstance(error, OSError) and error.errno in DISK_ERRORS:
        place = f" {error.filename}" if error.filename else ""
        return f"Error: cannot write{place}: {error.strerror}. Make room, or give another place."
    if isinstance(error, PermissionError) and error.filename:
        return f"Error: {error.filename}: {error.strerror}. Put that right, or give another place."
    return None


def _refuse_flags(arguments: Sequence[str], schema: type) -> None:
    """Other libraries take `--seed 1`."""
    for argument in arguments:
        flag = argument.partition("=")[0]
        is_hydras = any(own.startswith(flag[2:]) for own in _HYDRA_FLAGS.split())
        if flag.startswith("--") and not is_hydras:
            hint = suggestion(flag, keys_of(schema))
            raise UserError(f"{flag}: settings are written as key=value, with no dashes.{hint}")


def quote_paths(argument: str) -> str:
    """Without quotes, which a shell strips, Hydra refuses `~/é (1)` and reads `0.10` as 0.1."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS:
        return argument
    if not value.startswith(("'", '"')):  # to Hydra, the backslashes of Windows are escapes
        value = value.replace(os.sep, "/")
        argument = f"{key}={value}"
    with suppress(HydraException):
        if not isinstance(OverridesParser.create().parse_override(argument).value(), int | float):
            return argument
    is_list = value.startswith("[") and value.endswith("]")
    paths = (value[1:-1] if is_list else value).split(",")
    quoted = ",".join(QuotedString(path.strip(), Quote.double).with_quotes() for path in paths)
    return f"{key}=[{quoted}]" if is_list else f"{key}={quoted}"


def as_message(error: Exception, schema: type) -> str:
    if isinstance(error, UserError):
        return f"Error: {error}"
    # Hydra advises adding an unknown key with `+`, which the schema would only refuse in turn.
    message = str(error).split("\nConfig search path")[0].split("\nTo append to your config")[0]
    message = message.replace("Could not override", "There is no setting").strip()
    if unknown := re.match(r"There is no setting '(.+?)'", message):
        message += suggestion(unknown[1], keys_of(schema))
    for plugin, extra in (("submitit", "slurm"), ("optuna", "search")):
        if f"/{plugin}" in message.partition("\n")[0]:
            return (
                f"Error: this needs the {extra} extra. In a checkout: pip install -e '.[{extra}]'"
            )
    return f"Error: {message}\n--help lists the settings."
