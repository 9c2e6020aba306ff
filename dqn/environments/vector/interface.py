"""What training and evaluation need of a set of environments."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dqn.environments.spec import Spaces
from dqn.system.arrays import Array

# The action of an environment that nobody needs until its next seeded reset. It need not be
# stepped, and its results mean nothing.
IDLE = -(2**31)


@dataclass(frozen=True)
class Episode:
    """One episode, over all its lives."""

    env: int
    score: float  # unclipped
    steps: int
    truncated: bool


@dataclass(frozen=True)
class StepResult:
    """What came of one action in each of E environments."""

    frames: Array  # [E, *frame_shape]; where an episode ended, the first of the next episode
    rewards: NDArray[np.float32]  # [E], as the agent learns from them
    terminal: NDArray[np.bool_]  # [E]; the return stops here: game over, or a lost life
    ended: NDArray[np.bool_]  # [E]; a new stack begins: a new episode, or `lost_life=restart`
    final_frames: dict[int, Array]  # by environment, the last frame of a truncated episode
    episodes: list[Episode]  # one for each episode that ended


class Environments(Protocol):
    """An ended episode restarts by itself."""

    num_envs: int
    spaces: Spaces
    description: str  # what runs them, for the start-up line

    def reset(self, seeds: Mapping[int, int]) -> Array:
        """Restarts the environments that are named. Returns every environment's frame."""

    def send(self, actions: NDArray[np.int64]) -> None:
        """Starts one step with actions [E], and returns at once."""

    def recv(self) -> StepResult:
        """Waits for the step that `send` started."""

    def close(self) -> None:
        """Ends whatever threads or processes run them."""
