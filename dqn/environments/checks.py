"""Stops bad values from other people's environments before anything stores them."""

from typing import Any, NoReturn

import gymnasium
import numpy as np
from gymnasium.utils import RecordConstructorArgs

from dqn.errors import UserError
from dqn.wrappers import Env, Info, Reset, Step, is_bytes

_FLOAT32_MAX = float(np.finfo(np.float32).max)


class BadValue(UserError):
    """An environment returned what no agent can learn from."""


class CheckValues(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    def __init__(self, env: Env, game: str) -> None:
        RecordConstructorArgs.__init__(self, game=game)
        gymnasium.Wrapper.__init__(self, env)
        self._game, self._steps = game, 0
        self._range = (0, 255) if is_bytes(env.observation_space) else (-_FLOAT32_MAX, _FLOAT32_MAX)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._steps = 0
        observation, info = self.env.reset(seed=seed, options=options)
        self._check_observation(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        self._steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._check_observation(observation)
        number = self._numbers("reward", reward, 1, (-_FLOAT32_MAX, _FLOAT32_MAX)).item()
        return observation, float(number), bool(terminated), bool(truncated), info

    def _check_observation(self, observation: Any) -> None:
        size = int(np.prod(self.observation_space.shape or ()))
        self._numbers("observation", observation, size, self._range)

    def _numbers(self, name: str, value: Any, size: int, bounds: tuple[float, float]) -> Any:
        try:
            array = np.asarray(value)
        except ValueError:  # ragged
            array = np.asarray(None)
        if array.dtype.kind not in "biuf" or array.size != size:
            self._refuse(f"the {name} {value!r:.80}", f"{size} number{'s' * (size > 1)}")
        low, high = bounds
        if not low <= float(array.min()) <= float(array.max()) <= high:  # as a NaN is not
            values = array.astype(float)
            index = np.argwhere(~((low <= values) & (values <= high)))[0].tolist()
            place = f" at index {index}" if size > 1 else ""
            wanted = "bytes, as its space says" if low == 0 else "finite, in float32"
            self._refuse(f"the {name} {array[tuple(index)]}{place}", wanted)
        return array

    def _refuse(self, found: str, wanted: str) -> NoReturn:
        when = f"at step {self._steps:,} of an episode" if self._steps else "on a reset"
        raise BadValue(
            f"{self._game} returned {found} {when}. That must be {wanted}: mend the environment."
        )
