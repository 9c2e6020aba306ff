"""What the kernels can serve. This imports no Numba, which a run on torch need not wait for."""

import torch

from dqn.accel.choice import first_obstacle
from dqn.augmentation import RandomShift
from dqn.config.settings import NetworkConfig, PreprocessConfig
from dqn.environments.observation_spaces import has_channels_last
from dqn.environments.spec import Spaces
from dqn.networks.encoders import CONVOLUTIONAL_TRUNKS

# A line of cells, each 4 pixels wide, has to fit a 64-bit mask with its margins.
MAX_SIDE = 240


def can_shift(callback: RandomShift, network: NetworkConfig, spaces: Spaces) -> bool:
    """Whether the fused kernels can stand in for this callback. It may only override `draw`."""
    methods = [name for name in dir(RandomShift) if not name.startswith("_") and name != "draw"]
    kind, is_grey = type(callback), len(spaces.frame_shape) == 2
    is_plain = all(getattr(kind, it) is getattr(RandomShift, it) for it in (*methods, "__call__"))
    return is_plain and is_grey and not network.standardize_pixels


def obstacle(
    network: NetworkConfig,
    preprocess: PreprocessConfig,
    spaces: Spaces,
    device: torch.device,
) -> str | None:
    """Why the kernels cannot compute this network's trunk, if they cannot."""
    shape = spaces.frame_shape
    sides = shape[:2] if has_channels_last(shape) else shape[-2:]
    obstacles = {
        f"device={device}": device.type != "cpu",
        "network.custom": network.custom is not None,
        "vector observations": preprocess.flatten,
        f"network.trunk={network.trunk}": network.trunk not in CONVOLUTIONAL_TRUNKS,
        "frames that are not bytes": spaces.dtype != "uint8",
        f"frames over {MAX_SIDE} pixels a side": max(sides) > MAX_SIDE,
    }
    return first_obstacle(obstacles)
