"""What the Triton kernels can serve. This imports Triton only for a run that could use them."""

import math
from functools import cache

import torch

from dqn.accel.choice import first_obstacle
from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.system.devices import has_native_bfloat16

_TRUNKS = ("nature", "mnih2013", "data_efficient")
_MAX_ELEMENTS = 2**31  # of a tensor, since the kernels' offsets are int32


def obstacle(config: TrainConfig, spaces: Spaces) -> str | None:
    """Why the Triton learner cannot serve these settings, if it cannot."""
    network, device = config.network, torch.device(config.device)
    obstacles = {
        f"device={device}": device.type != "cuda",
        "network.custom": network.custom is not None,
        "vector observations": config.preprocess.flatten,
        f"network.trunk={network.trunk}": network.trunk not in _TRUNKS,
        "network.head=iqn": network.head == "iqn",
        "frames that are not bytes": spaces.dtype != "uint8",
        "precision=float32": config.precision == "float32",
        "batches or layers this large": _most_elements(config, spaces) >= _MAX_ELEMENTS,
    }
    return first_obstacle(obstacles) or why_no_kernel_runs(device)


def _most_elements(config: TrainConfig, spaces: Spaces) -> int:
    """A bound on the size of any tensor of a vector step's updates."""
    agent, network = config.agent, config.network
    updates = math.ceil(int(config.env.num_envs) / agent.update_every_steps)
    # Padding at most doubles a frame, and the first layer leaves a sixteenth of its pixels.
    pixels = 2 * math.prod(spaces.frame_shape)
    features = pixels * max(network.channels) // 16
    per_image = max(pixels * config.preprocess.stack, features)
    return max(updates * agent.batch_size * per_image, features * network.hidden_units)


@cache
def why_no_kernel_runs(device: torch.device) -> str | None:
    if torch.version.hip or not has_native_bfloat16(device):
        return "needs an NVIDIA GPU with bfloat16: Ampere or newer"
    try:
        from dqn.accel.triton.layers import linear

        ones = torch.ones(1, 1, device=device)
        with torch.cuda.device(device):
            linear(ones, ones, ones[0], torch.bfloat16)
    except Exception as error:  # Triton raises whatever its compilers do
        cause = str(error).strip().partition("\n")[0]
        return f"needs Triton, a C compiler and Python's headers: {cause}"
    return None
