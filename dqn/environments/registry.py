"""From a Gymnasium id to its environment, in this process or in a worker."""

import pickle
import pkgutil
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, get_env_id, parse_env_id
from gymnasium.vector.utils import CloudpickleWrapper

from dqn.config import games
from dqn.config.settings import GameSetup
from dqn.environments import checks, minatar
from dqn.environments.generators import spare_generators
from dqn.errors import UserError
from dqn.wrappers import Env


def make(game: str, render_mode: str | None = None) -> Env:
    # An environment that cannot render need not take the argument.
    arguments: dict[str, Any] = {"render_mode": render_mode} if render_mode else {}
    try:
        # Gymnasium's checker would fail first, and name neither the environment nor the fix.
        env = gymnasium.make(spec_of(game), disable_env_checker=True, **arguments)
    except (gymnasium.error.Error, ModuleNotFoundError) as error:
        raise UserError(f"game={game}: {error}") from None
    except TypeError as error:
        checks.refuse_old_gym(game, error)
        if "unexpected keyword argument 'render_mode'" in str(error):
            raise UserError(
                f"{game} cannot be drawn: its entry_point takes no render_mode."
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


@dataclass(frozen=True)
class WorkerSetup(GameSetup):
    """A worker has run neither the script nor the notebook that may have registered the id."""

    registration: bytes

    def register(self) -> None:
        _import(self.game)
        with spare_generators():
            pickle.loads(self.registration)()  # from the process that started this worker


def for_workers(setup: GameSetup) -> GameSetup:
    if games.is_atari(setup.game):
        return setup
    spec = spec_of(setup.game)
    if isinstance(spec.entry_point, str):  # it may name a class of `__main__`
        spec = replace(spec, entry_point=pkgutil.resolve_name(spec.entry_point))
    try:
        registration = pickle.dumps(CloudpickleWrapper(partial(_register, spec)))
    except Exception as error:  # whatever the user's objects raise
        if games.imports_code(setup.game) and not setup.game.startswith("__main__:"):
            return setup  # its module registers it there
        raise UserError(
            f"game={setup.game} cannot be sent to a worker process ({error}). Register it in a "
            f"module and give game=module:{spec.id}, or use env.workers=0."
        ) from None
    return WorkerSetup(setup.game, setup.preprocess, setup.env, registration)


def _register(spec: EnvSpec) -> Any:
    gymnasium.registry[spec.id] = spec
