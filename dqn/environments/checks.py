"""Checks what other people's environments return, as they gave it, and only then encodes it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple, flatten

from dqn.environments.observation_spaces import as_box
from dqn.errors import UserError
from dqn.system.arrays import Array
from dqn.wrappers import Env, Info, RecordedWrapper, Reset, Step, is_bytes

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_FLOAT32_MAX_WHOLE = 2**24  # past this, float32 would merge neighbouring integers
_OLD_GYM = (
    "follows the interface of the old Gym. It must be a gymnasium.Env with Gymnasium's spaces, "
    "whose reset(self, *, seed=None, options=None) returns (observation, info), and whose step "
    "returns (observation, reward, terminated, truncated, info)."
)
# Gymnasium's own wrappers call the environment before we can, and fail with one of these.
_OLD_GYM_ERRORS = re.compile(
    r"expected 5, got 4|unexpected keyword argument '(seed|options)'"
    r"|must inherit from the gymnasium\.Env|Gym is incompatible"
)


class BadValue(UserError):
    """An environment returned what no agent can learn from."""


@contextmanager
def refusing_old_gym(game: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        if _OLD_GYM_ERRORS.search(str(error)):
            raise UserError(f"{game} {_OLD_GYM}") from error
        raise


def require_spaces(env: Env, game: str) -> None:
    for name in ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), Space):
            raise UserError(f"{game} has no {name} that is a Gymnasium space, or {_OLD_GYM}")


class CheckedArrays(RecordedWrapper):
    """Gives each observation as a new array of bytes or of float32, or raises `BadValue`.

    Discrete parts are one-hot, and the parts of a `Tuple` or a `Dict` are joined into a vector.
    """

    def __init__(self, env: Env, game: str) -> None:
        super().__init__(env, game=game)
        self._game, self._steps = game, 0
        self._own_space = space = env.observation_space
        if isinstance(space, Dict) and {"image", "mission"} <= set(space.spaces):  # as in MiniGrid
            self._own_space, space = Dict(image=space["image"]), space["image"]
        box = as_box(space, game)
        self._dtype = dtype = np.uint8 if is_bytes(box) else np.float32
        self._shape = shape = box.shape[:2] if box.shape[2:] == (1,) else box.shape or (1,)
        # The bounds take in zero, which pads the first observations.
        with np.errstate(over="ignore"):
            low = np.minimum(box.low.astype(dtype), 0).reshape(shape)
            high = np.maximum(box.high.astype(dtype), 0).reshape(shape)
        self.observation_space = Box(low, high, shape, dtype)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._steps = 0
        with refusing_old_gym(self._game):
            result = self.env.reset(seed=seed, options=options)
        match result:
            case (observation, Mapping() as info):
                return self._observation(observation), dict(info)
        raise UserError(f"{self._game} {_OLD_GYM}")

    def step(self, action: Any) -> Step:
        self._steps += 1
        with refusing_old_gym(self._game):
            observation, reward, terminated, truncated, info = self.env.step(action)
        if not isinstance(info, Mapping):
            self._refuse(f"the info {info!r:.80}", "a dict")
        return (
            self._observation(observation),
            float(self._finite("the reward", self._numbers("the reward", reward, ()))),
            self._flag("terminated", terminated),
            self._flag("truncated", truncated),
            info,
        )

    def _flag(self, name: str, value: Any) -> bool:
        try:
            return bool(value)
        except (ValueError, RuntimeError):  # an array or a tensor of several
            self._refuse(f"{name}={value!r:.80}", "True or False")

    def _observation(self, value: Any) -> Array:
        parts = [part.ravel() for part in self._parts("the observation", value, self._own_space)]
        return np.concatenate(parts, dtype=self._dtype, casting="unsafe").reshape(self._shape)

    def _parts(self, name: str, value: Any, space: Space[Any]) -> Iterator[Array]:
        """In the order of Gymnasium's `flatten`, which itself would cast and wrap them unseen."""
        if isinstance(space, Box):
            yield self._storable(name, self._numbers(name, value, space.shape))
        elif isinstance(space, Discrete | MultiDiscrete | MultiBinary):
            array = self._numbers(name, value, space.shape or ())
            self._require_whole(name, array, *_bounds(space), f"in its space, {space}")
            yield np.asarray(flatten(space, array.astype(np.int64)))
        elif isinstance(space, Dict):
            if not isinstance(value, Mapping) or not space.keys() <= value.keys():
                self._refuse(f"{name} {value!r:.80}", f"a dict with the keys {list(space.keys())}")
            for key, part in space.items():
                yield from self._parts(f"{name}[{key!r}]", value[key], part)
        elif isinstance(space, Tuple):
            value = list(value) if isinstance(value, np.ndarray) and value.ndim else value
            if not isinstance(value, tuple | list) or len(value) != len(space):
                self._refuse(f"{name} {value!r:.80}", f"a tuple of {len(space)}")
            for index, part in enumerate(space.spaces):
                yield from self._parts(f"{name}[{index}]", value[index], part)
        elif value in space:
            yield self._storable(name, np.asarray(flatten(space, value)))
        else:
            self._refuse(f"{name} {value!r:.80}", f"in its space, {space}")

    def _numbers(self, name: str, value: Any, shape: tuple[int, ...]) -> Array:
        if (array := as_numbers(value)) is None:
            self._refuse(f"{name} {value!r:.80}", "an array of numbers" if shape else "a number")
        # Axes of one aside, another shape of the same size has its values in another order.
        if array.shape != shape and array.squeeze().shape != tuple(n for n in shape if n != 1):
            wanted = f"of shape {shape}, as its space says" if shape else "one number"
            self._refuse(f"{name} with shape {array.shape}", wanted)
        return array.reshape(shape)

    def _storable(self, name: str, array: Array) -> Array:
        if self._dtype is np.uint8:
            if array.dtype != np.uint8:
                wanted = "a whole number from 0 to 255, as its space of bytes says"
                self._require_whole(name, array, 0, 255, wanted)
        elif array.dtype.kind == "f":
            self._finite(name, array)
        else:
            limit = _FLOAT32_MAX_WHOLE
            wanted = f"within ±{limit:,}, for float32 to hold it exactly"
            self._require(name, array, (-limit <= array) & (array <= limit), wanted)
        return array

    def _finite(self, name: str, array: Array) -> Array:
        is_finite = np.abs(array, dtype=np.float64) <= _FLOAT32_MAX  # as a NaN is not
        self._require(name, array, is_finite, "finite, in float32")
        return array

    def _require_whole(self, name: str, array: Array, low: Any, high: Any, wanted: str) -> None:
        is_right = (low <= array) & (array <= high)
        if array.dtype.kind == "f":
            is_right &= array == np.rint(array)
        self._require(name, array, is_right, wanted)

    def _require(self, name: str, array: Array, is_right: Array, wanted: str) -> None:
        if np.count_nonzero(is_right) < array.size:
            index = np.argwhere(~is_right)[0].tolist()
            place = f" at index {index}" if array.size > 1 else ""
            self._refuse(f"{name} {array[tuple(index)]}{place}", wanted)

    def _refuse(self, found: str, wanted: str) -> NoReturn:
        when = f"at step {self._steps:,} of an episode" if self._steps else "on a reset"
        raise BadValue(
            f"{self._game} returned {found} {when}. That must be {wanted}. Correct the environment."
        ) from None


def as_numbers(value: Any) -> Array | None:
    """None, unless NumPy can read it as an array of real numbers."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError):  # ragged, or a tensor that NumPy cannot read
        return None
    return array if array.dtype.kind in "biuf" else None


def _bounds(space: Discrete[Any] | MultiDiscrete | MultiBinary) -> tuple[Any, Any]:
    if isinstance(space, MultiBinary):
        return 0, 1
    count = space.n if isinstance(space, Discrete) else space.nvec
    return space.start, space.start + (count - 1)
