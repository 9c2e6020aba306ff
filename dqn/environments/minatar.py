"""MinAtar (Young and Tian 2019), whose package leaves its games unregistered."""

import gymnasium

from dqn.errors import UserError
from dqn.wrappers import Info, RecordedWrapper, Reset


def register(game: str) -> None:
    try:
        from minatar.gym import register_envs
    except ModuleNotFoundError:
        raise UserError(f"game={game} needs another package: pip install minatar") from None
    if "MinAtar/Breakout-v1" not in gymnasium.registry:
        register_envs()


class ForgetLastAction(RecordedWrapper):
    """Its sticky action outlasts a seeded reset, after which a run could not be resumed exactly."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        if seed is not None:
            self.env.get_wrapper_attr("game").last_action = 0
        return self.env.reset(seed=seed, options=options)
