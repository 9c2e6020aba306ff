"""Finds room for a run's network and replay, or says what would fit."""

import math
from dataclasses import replace

import torch

from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, ReplayLayout
from dqn.system import devices
from dqn.system.cgroups import free_memory_bytes
from dqn.system.job_resources import current_share

_COPIES_OF_WEIGHTS = 6  # both networks, gradients, two optimizer moments, and a policy to save


def check_network_fits(config: TrainConfig, spaces: Spaces) -> None:
    with torch.device("meta"):  # allocates nothing
        weights = QNetwork(config.network, config.preprocess, spaces).parameters()
    needed = _COPIES_OF_WEIGHTS * sum(weight.nbytes for weight in weights)
    if needed > (free := free_memory_bytes()):
        raise UserError(
            f"Training this network needs {_in_bytes(needed)}, and {_in_bytes(free)} are free. "
            f"Lower network.hidden_units={config.network.hidden_units}, "
            f"network.channels={list(config.network.channels)} or the pictures' size."
        )


def check_batch_fits(config: TrainConfig, spaces: Spaces) -> None:
    """Counts only what no learner can do without: the batch's observations, as floats."""
    numbers = config.preprocess.stack * math.prod(spaces.picture_shape)
    needed = 4 * config.agent.batch_size * max(numbers, config.network.hidden_units)
    if needed > (free := max(devices.room_for_replay(torch.device(config.device)).values())):
        raise UserError(
            f"agent.batch_size={config.agent.batch_size}: one batch needs {_in_bytes(needed)}, "
            f"and {_in_bytes(free)} are free. Lower it."
        )


def allocate_replay(layout: ReplayLayout, config: TrainConfig) -> Replay:
    share = current_share()
    with share.one_at_a_time():
        replay = Replay(layout, config.agent.discount, place_replay(layout, config))
        if share.jobs > 1:
            replay.occupy_memory()  # so that the next job's check counts it
    return replay


def place_replay(layout: ReplayLayout, config: TrainConfig) -> torch.device:
    """The fastest device with room for this replay."""
    needed = _replay_bytes(layout)
    room = devices.room_for_replay(torch.device("cpu" if config.replay.on_host else config.device))
    for device, free in room.items():
        if needed <= free:
            return device

    # Leave a tenth over, since free memory will have moved by the time the user tries again.
    overhead = _replay_bytes(replace(layout, capacity=1))
    fraction = (0.9 * max(room.values()) - overhead) / max(needed - overhead, 1)
    capacity = int(layout.capacity * fraction) // 1000 * 1000
    if capacity <= 0:
        fix = "Free some memory, or lower env.num_envs and replay.capacity."
    elif capacity < config.replay.warmup_steps:
        fix = f"Use replay.capacity={capacity} replay.warmup_steps={capacity}, or free some memory."
    else:
        fix = f"Use replay.capacity={capacity}, or free some memory."
    if (jobs := current_share().jobs) > 1:
        fix += f" Or run fewer than {jobs} jobs at once, with hydra.launcher.n_jobs."
    places = " and ".join(
        f"{_in_bytes(free)} {'in host memory' if device.type == 'cpu' else f'on {device}'}"
        for device, free in room.items()
    )
    raise UserError(
        f"replay.capacity={config.replay.capacity}: replay needs {_in_bytes(needed)}, but only "
        f"{places} are free for it. {fix}"
    )


def _replay_bytes(layout: ReplayLayout) -> int:
    return Replay(layout, discount=1, device=torch.device("meta")).nbytes  # allocates nothing


def _in_bytes(count: int) -> str:
    return f"{count:,} bytes ({count / 1e9:.1f} GB)"
