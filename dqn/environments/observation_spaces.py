"""Which observation spaces can be one array, and what to do about the others."""

from collections.abc import Iterator
from typing import Any

from gymnasium import Space
from gymnasium.spaces import Box, Dict, Tuple, flatten_space

from dqn.errors import UserError

MIN_CONVOLVED_SIDE = 36  # pixels; the three convolutions reduce such a side to one
_WRAPPERS = "gymnasium.wrappers"


def has_channels_last(frame_shape: tuple[int, ...]) -> bool:
    return len(frame_shape) == 3 and frame_shape[2] < frame_shape[0]


def can_convolve(frame_shape: tuple[int, ...]) -> bool:
    """Whether it is [H, W], [H, W, C] or [C, H, W], and large enough."""
    sides = frame_shape[:2] if has_channels_last(frame_shape) else frame_shape[-2:]
    return len(frame_shape) in (2, 3) and min(sides) >= MIN_CONVOLVED_SIDE


def as_box(space: Space[Any], game: str) -> Box:
    """The space itself, or the vector of its parts. An image would be lost in such a vector."""
    box = space if isinstance(space, Box) else None if any(_images(space)) else _flat(space)
    if box is None or box.low.size == 0:
        raise UserError(
            f"game={game}: the observations must be one image, or numbers that make a vector, and "
            f"these are {space}. Register it {_advice(space)}, and give that id."
        )
    return box


def _advice(space: Space[Any]) -> str:
    if path := next(_images(space), None):
        picked = f"lambda seen: seen{path}, env.observation_space{path}"
        return f"as {_WRAPPERS}.TransformObservation(env, {picked})"
    parts = dict(_parts(space))
    if keys := [key for key, part in parts.items() if _flat(part) is not None]:
        return f"as {_WRAPPERS}.FilterObservation(env, {keys})"
    return f"inside a {_WRAPPERS}.TransformObservation that gives a Box"


def _images(space: Space[Any]) -> Iterator[str]:
    """The path to each part that is an image, such as `['camera'][0]`."""
    for key, part in _parts(space):
        if isinstance(part, Box) and can_convolve(part.shape):
            yield f"[{key!r}]"
        yield from (f"[{key!r}]{path}" for path in _images(part))


def _parts(space: Space[Any]) -> list[tuple[str | int, Space[Any]]]:
    if isinstance(space, Dict):
        return list(space.items())
    return list(enumerate(space.spaces)) if isinstance(space, Tuple) else []


def _flat(space: Space[Any]) -> Box | None:
    try:
        flat = flatten_space(space)
    except (NotImplementedError, ValueError):  # a space of the environment's own, or an empty one
        return None
    return flat if isinstance(flat, Box) else None
