"""MinAtar (Young and Tian 2019), whose package leaves its games unregistered."""

from typing import Any

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from dqn.errors import UserError
from dqn.wrappers import Env, Info, Reset


def register(game: str) -> None:
    try:
        from minatar.gym import register_envs
    except ModuleNotFoundError:
        raise UserError(f"game={game} needs another package: pip install minatar") from None
    if "MinAtar/Breakout-v1" not in gymnasium.registry:
        register_envs()


class ForgetLastAction(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Its sticky action outlasts a seeded reset, after which a run could not be resumed exactly."""

    def __init__(self, env: Env) -> None:
        RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        if seed is not None:
            self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
