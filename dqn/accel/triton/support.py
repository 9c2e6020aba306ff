"""What the Triton kernels can serve. This imports Triton only for a run that could use them."""

import math

import torch

from dqn.accel.choice import first_obstacle
from dqn.accel.triton.probe import why_no_kernel_runs
from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.networks.encoders import CONVOLUTIONAL_TRUNKS

_MAX_ELEMENTS = 2**31  # of a tensor, since the kernels' offsets are int32


def obstacle(config: TrainConfig, spaces: Spaces) -> str | None:
    """Why the Triton learner cannot serve these settings, if it cannot."""
    network, device = config.network, torch.device(config.device)
    obstacles = {
        f"device={device}": device.type != "cuda",
        "network.custom": network.custom is not None,
        "vector observations": config.preprocess.flatten,
        f"network.trunk={network.trunk}": network.trunk not in CONVOLUTIONAL_TRUNKS,
        "network.head=iqn": network.head == "iqn",
        "frames that are not bytes": spaces.dtype != "uint8",
        "precision=float32": config.precision == "float32",
        "batches or layers this large": _most_elements(config, spaces) >= _MAX_ELEMENTS,
    }
    return first_obstacle(obstacles) or why_no_kernel_runs(config, spaces)


def _most_elements(config: TrainConfig, spaces: Spaces) -> int:
    """A bound on the size of any tensor of a vector step's updates."""
    agent, network = config.agent, config.network
    updates = math.ceil(int(config.env.num_envs) / agent.update_every_steps)
    # Padding at most doubles a frame, and the first layer leaves a sixteenth of its pixels.
    pixels = 2 * math.prod(spaces.frame_shape)
    features = pixels * max(network.channels) // 16
    per_image = max(pixels * config.preprocess.stack, features)
    return max(updates * agent.batch_size * per_image, features * network.hidden_units)
