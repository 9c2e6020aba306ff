"""What the commands share: from Hydra to typed settings, and from errors to messages."""

import atexit
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import TypeVar

import hydra
import yaml
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from dqn.cli.config_file import adopt_config_file
from dqn.cli.help import register_help
from dqn.cli.lazy_help import accept_lazy_help
from dqn.config.hydra_calls import quoted
from dqn.config.suggestions import suggestion
from dqn.config.validation import as_dict, flatten, keys_of, parse
from dqn.errors import DISK_ERRORS, UserError
from dqn.system.garbage import collect_for_exit
from dqn.system.gpu_errors import explain_gpu_error, is_users_gpu_error
from dqn.system.output import outlast_lost_output
from dqn.system.signals import Stopped

T = TypeVar("T")

_PATH_KEYS = "run_dir init_from offline.source checkpoint source runs out video"
_HYDRA_FLAGS = """
    help hydra-help version cfg resolve package run multirun shell-completion config-path
    config-name config-dir experimental-rerun info
"""


def run_command(name: str, schema: type, task: Callable[[DictConfig], object]) -> None:
    """Runs `task` as a Hydra application, on the settings of `conf/NAME.yaml`."""
    has_begun = False

    @wraps(task)
    def job(composed: DictConfig) -> object:
        nonlocal has_begun
        has_begun = True
        if HydraConfig.get().mode == RunMode.MULTIRUN:  # an exit would end the other jobs too
            return task(composed)
        with exiting_on_mistakes(schema):  # or Hydra would print "Error executing job" first
            return task(composed)

    outlast_lost_output()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra pass exceptions on
    os.environ["MPLBACKEND"] = "agg"  # a notebook's own may not be installed here
    register_help(schema)
    accept_lazy_help()
    with exiting_on_mistakes(schema):
        for flag in (each.partition("=")[0] for each in sys.argv[1:] if each.startswith("--")):
            if not any(own.startswith(flag[2:]) for own in _HYDRA_FLAGS.split()):
                hint = suggestion(flag, keys_of(schema))
                raise UserError(f"{flag}: settings are written as key=value, with no dashes.{hint}")
        try:
            sys.argv[1:] = map(quote_paths, adopt_config_file(sys.argv[1:], name))
            hydra.main("pkg://dqn.conf", name, version_base="1.3")(job)()
        except (yaml.YAMLError, UnicodeDecodeError) as error:
            if has_begun:  # so this is not about a config file
                raise
            raise UserError(f"a config file is not valid YAML in UTF-8: {error}") from None


@contextmanager
def exiting_on_mistakes(schema: type) -> Iterator[None]:
    """Ends the process with a message for a user's mistake. A bug keeps its traceback."""
    atexit.register(collect_for_exit)
    try:
        yield
    except Exception as error:
        if message := explain(error, schema):
            sys.exit(f"Error: {message}")
        raise
    except KeyboardInterrupt as stop:
        sys.exit(128 + stop.number if isinstance(stop, Stopped) else 130)


@contextmanager
def raising_user_errors(schema: type) -> Iterator[None]:
    """For callers from Python, who get a `ValueError` in place of Hydra's own exceptions."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UserError(_reworded(error, schema)) from None


def read_settings(schema: type[T], composed: DictConfig, example: str = "") -> T:
    values = as_dict(composed, resolve=True)
    if missing := sorted(key for key, value in flatten(values).items() if value == "???"):
        raise UserError(f"{' and '.join(missing)} must be given, as in: {example}")
    return parse(schema, values)


def typed_keys(overrides: Iterable[str]) -> set[str]:
    return {override.partition("=")[0].lstrip("+~") for override in overrides}


def explain(error: Exception, schema: type) -> str | None:
    """The message for a failure that the user can put right. A bug has none."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, HydraException | OmegaConfBaseException):
        return f"{_reworded(error, schema)}\n--help lists the settings."
    if isinstance(error, RuntimeError) and is_users_gpu_error(error):
        return f"the GPU failed. {explain_gpu_error(error)}"
    if isinstance(error, OSError) and error.errno in DISK_ERRORS:
        place = f" {error.filename}" if error.filename else ""
        return f"cannot write{place}: {error.strerror}. Free some space, or choose another path."
    if isinstance(error, PermissionError) and error.filename:
        return f"{error.filename}: {error.strerror}. Fix that, or choose another path."
    return None


def _reworded(error: Exception, schema: type) -> str:
    # Hydra advises adding an unknown key with `+`, which the schema would only refuse in turn.
    message = re.split("\nConfig search path|\nTo append to your config", str(error))[0]
    message = message.replace("Could not override", "There is no setting").strip()
    if unknown := re.match(r"There is no setting '(.+?)'", message):
        message += suggestion(unknown[1], keys_of(schema))
    for plugin, extra in (("submitit", "slurm"), ("optuna", "search")):
        if f"/{plugin}" in message.partition("\n")[0]:
            return f"this needs the {extra} extra. Install it with: pip install -e '.[{extra}]'"
    return message


def quote_paths(argument: str) -> str:
    """Without quotes, which a shell strips, Hydra refuses `~/é (1)` and reads `0.10` as 0.1."""
    key, _, value = argument.partition("=")
    if key not in _PATH_KEYS.split():
        return argument
    if not value.startswith(("'", '"')):  # to Hydra, the backslashes of Windows are escapes
        value = value.replace(os.sep, "/")
        argument = f"{key}={value}"
    with suppress(HydraException):
        if not isinstance(OverridesParser.create().parse_override(argument).value(), int | float):
            return argument
    is_list = value.startswith("[") and value.endswith("]")
    paths = ",".join(
        quoted(path.strip()) for path in (value[1:-1] if is_list else value).split(",")
    )
    return f"{key}=[{paths}]" if is_list else f"{key}={paths}"
