"""From a Gymnasium id to its environment, in this process or in a worker."""

import pickle
import pkgutil
from dataclasses import replace
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector.utils import CloudpickleWrapper

from dqn.config import games
from dqn.environments import checks, minatar
from dqn.environments.generators import spare_generators
from dqn.errors import UserError
from dqn.wrappers import Env


def make(game: str, render_mode: str | None = None) -> Env:
    # An environment that cannot render need not take the argument.
    arguments: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
    try:
        with checks.refusing_old_gym(game):
            # Gymnasium's checker would fail first, and name neither the environment nor the fix.
            env = gymnasium.make(spec_of(game), disable_env_checker=True, **arguments)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise UserError(f"game={game}: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument 'render_mode'" in str(error):
            raise UserError(
                f"{game} cannot be drawn: its entry_point does not take the argument render_mode."
            ) from None
        raise
    checks.require_spaces(env, game)
    return minatar.ForgetLastAction(env) if games.is_minatar(game) else env


def spec_of(game: str) -> EnvSpec:
    """As it is registered now."""
    try:
        _import(game)
        namespace, name, version = parse_env_id(game.rpartition(":")[2])
        if version is None:  # as in `gymnasium.make`
            version = find_highest_version(namespace, name)
        return gymnasium.spec(get_env_id(namespace, name, version))
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        # A policy or a run may name an id that only its own script or notebook registers.
        is_plain = not games.imports_code(game)
        fix = " Register it first, in the Python process that opens the policy or the run."
        raise UserError(f"game={game}: {error}{fix * is_plain}") from None


def _import(game: str) -> None:
    module, _, _ = game.rpartition(":")
    if games.is_minatar(game):
        minatar.register(game)
    elif games.imports_code(game):
        if not all(part.isidentifier() for part in module.split(".")):
            raise UserError(
                f"game={game}: write it as module:Name-v0, with a module's import name."
            )
        with spare_generators():  # so that what it draws is the same in every process
            import_module(module)


def pickled_spec(game: str) -> bytes | None:
    """For a worker, which has not run the script or the notebook that may have registered it."""
    spec = spec_of(game)
    if isinstance(spec.entry_point, str):  # it may name a class of `__main__`
        spec = replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    try:
        return pickle.dumps(CloudpickleWrapper(lambda: spec))
    except Exception as error:  # whatever the user's objects raise
        if is_in_module(game):
            return None
        raise UserError(
            f"game={game} cannot be sent to a worker process ({error}). Register it in a "
            f"module and give game=module:{spec.id}, or use env.workers=0."
        ) from None


def register_pickled(game: str, pickled: bytes) -> None:
    """In a worker, which takes `pickled_spec` only from the process that started it."""
    _import(game)
    with spare_generators():
        spec = pickle.loads(pickled)()
    gymnasium.registry[spec.id] = spec


def is_in_module(game: str) -> bool:
    """Whether its id names a module that registers it, which any process can import."""
    return games.imports_code(game) and not game.startswith("__main__:")
