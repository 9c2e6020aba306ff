"""Finds room for a run's network and replay, or says what would fit."""

import math
from dataclasses import replace

import torch
from torch import nn

from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay
from dqn.replay.frames import DenseFrames
from dqn.replay.layout import ReplayLayout, likely_share, measured_shares
from dqn.system import devices
from dqn.system.cgroups import free_memory_bytes
from dqn.system.job_resources import current_resources

_SMALL_BATCH_BYTES = 100_000_000  # if even this does not fit, the batch is not to blame
_COPIES_OF_WEIGHTS = 6  # both networks, gradients, two optimizer moments, and a policy to save


def check_network_fits(config: TrainConfig, spaces: Spaces) -> None:
    with torch.device("meta"):  # allocates nothing
        weights = QNetwork(config.network, config.preprocess, spaces).parameters()
    needed = _COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in weights)
    if needed > (free := free_memory_bytes()):
        raise UserError(
            f"Training this network needs {_in_bytes(needed)}, and {_in_bytes(free)} are free. "
            f"Lower network.hidden_units={config.network.hidden_units}, "
            f"network.channels={list(config.network.channels)} or the frames' size."
        )


def check_batch_fits(config: TrainConfig, spaces: Spaces) -> None:
    """Counts only what no learner can do without: the batch's observations, as floats."""
    numbers = config.preprocess.stack * math.prod(spaces.frame_shape)
    needed = 4 * config.agent.batch_size * max(numbers, config.network.hidden_units)
    free = max(devices.room_for_replay(torch.device(config.device)).values())
    if needed > max(free, _SMALL_BATCH_BYTES):
        raise UserError(
            f"agent.batch_size={config.agent.batch_size}: one batch needs {_in_bytes(needed)}, "
            f"and {_in_bytes(free)} are free. Use a smaller batch."
        )


def allocate_replay(layout: ReplayLayout, config: TrainConfig, spaces: Spaces) -> Replay:
    job, discount = current_resources(), config.agent.discount
    with job.one_at_a_time():
        device = place_replay(layout, config, _activation_bytes(config, spaces))
        if device.type == "cpu" and layout.can_be_sparse and config.agent.has_target:
            from dqn.accel.compiled.sparse_frames import SparseFrames  # Numba is slow to import

            return Replay(layout, discount, device, SparseFrames(layout))
        frames = DenseFrames(layout, device)
        if job.jobs > 1:
            frames.tensor.zero_()  # until it is written to, the next job's check counts it as free
        return Replay(layout, discount, device, frames)


def place_replay(
    layout: ReplayLayout, config: TrainConfig, activation_bytes: int = 0
) -> torch.device:
    """The fastest device with room for this replay. In doubt, the host is taken to have room."""
    device = torch.device("cpu" if config.replay.on_host else config.device)
    room = devices.room_for_replay(device, activation_bytes)
    # Random play's screens are about the quietest, and of other environments nothing is known.
    least = layout.host_bytes(measured_shares().get(config.game, 0))
    for device, free in room.items():
        if (least if device.type == "cpu" else layout.dense_bytes()) <= free:
            return device

    # Leave a tenth over, since free memory will have moved by the time the user tries again.
    share = likely_share(config.game)
    needed, overhead = layout.host_bytes(share), replace(layout, capacity=1).host_bytes(share)
    fraction = (0.9 * room[torch.device("cpu")] - overhead) / max(needed - overhead, 1)
    capacity = int(layout.capacity * fraction) // 1000 * 1000
    if capacity <= 0:
        fix = "Free some memory, or lower env.num_envs and replay.capacity."
    elif capacity < config.replay.warmup_steps:
        fix = f"Use replay.capacity={capacity} replay.warmup_steps={capacity}, or free some memory."
    else:
        fix = f"Use replay.capacity={capacity}, or free some memory."
    if (jobs := current_resources().jobs) > 1:
        fix += f" Or run fewer than {jobs} jobs at once, with hydra.launcher.n_jobs."
    places = " and ".join(
        f"{_in_bytes(free)} {'in host memory' if device.type == 'cpu' else f'on {device}'}"
        for device, free in room.items()
    )
    raise UserError(
        f"replay.capacity={config.replay.capacity}: replay needs about {_in_bytes(needed)}, but "
        f"only {places} are free for it. {fix}"
    )


def _activation_bytes(config: TrainConfig, spaces: Spaces) -> int:
    """On a CUDA GPU, about the most that a vector step's passes hold at once."""
    if torch.device(config.device).type != "cuda" or config.network.custom:
        return 0
    sizes = []
    with torch.no_grad():
        network = QNetwork(config.network, config.preprocess, spaces)
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.register_forward_hook(lambda _, x, y: sizes.append(x[0].numel() + y.numel()))
        network(torch.zeros(1, config.preprocess.stack, *spaces.frame_shape))
    updates = math.ceil(int(config.env.num_envs) / config.agent.update_every_steps)
    updates = 1 if config.agent.updates_one_at_a_time else updates
    # The targets of all its updates come from one pass, and an update also keeps gradients.
    return int(4 * sum(sizes) * config.agent.batch_size * (updates + 2))


def _in_bytes(count: int) -> str:
    return f"{count:,} bytes ({count / 1e9:.1f} GB)"
