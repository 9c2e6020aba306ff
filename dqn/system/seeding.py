"""Independent random streams from one seed.

Seeds are hashed, never added to: with `seed + i` for environment i, runs 5 and 6 would share all
but one of their environments.
"""

import threading
from enum import IntEnum

import numpy as np

# A process has one torch generator, so runs in its threads hold this while they seed it and draw.
# A run on CUDA holds it throughout, since another run's calls could spoil its graphs.
TORCH_LOCK = threading.RLock()


class RngStream(IntEnum):
    """What a stream is for. Changing a number changes the result of every seed."""

    WEIGHTS = 0
    EPISODES = 1
    EXPLORATION = 2
    REPLAY = 3
    PERIODIC_EVALUATION = 4
    # Apart from the periodic episodes, so `best.safetensors` is not scored on those that chose it.
    EVALUATION = 5
    CALIBRATION = 6
    NOISE = 7  # whatever a network draws on its device
    SEARCH = 8  # of a continued search's sampler
    # These two go by the step, so there is no state to save.
    CALLBACKS = 9
    DIAGNOSTICS = 10


def generator(seed: int, stream: RngStream, index: int = 0) -> np.random.Generator:
    """The generator of one stream, or of its `index`-th environment or episode."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(stream, index)))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for another library. The emulator takes only a non-negative int32."""
    return int(rng.integers(2**31))
