"""From settings to a training loop that is ready to turn."""

from dataclasses import replace

import numpy as np
import torch

from dqn import hardware
from dqn.agent import Agent
from dqn.config import TrainConfig
from dqn.emulator import AtariEnvironments, Environments, max_episode_steps
from dqn.errors import UserError
from dqn.limits import usable_cores
from dqn.loop import TrainingLoop
from dqn.network import QNetwork, initialize
from dqn.replay import Replay, ReplayLayout
from dqn.seeding import Stream, draw_seed, generator

_CALIBRATION_TURNS = 100
_CALIBRATION_ENVS = 16


def resolve(config: TrainConfig) -> TrainConfig:
    """Fills in each `auto` and percentage, so that the settings alone describe the run."""
    device = hardware.pick_device(config.device)
    config = replace(config, device=str(device))
    if config.precision == "auto":
        native = hardware.has_native_bfloat16(device)
        config = replace(config, precision="bfloat16" if native else "float32")
    if config.threads == "auto":
        config = replace(config, threads=hardware.auto_threads())
    if config.env.num_envs == "auto":
        config = replace(config, env=replace(config.env, num_envs=hardware.auto_num_envs(device)))
    if isinstance(horizon := config.exploration.decay_steps, str):
        decay_steps = round(config.steps * float(horizon.removesuffix("%")) / 100)
        config = replace(config, exploration=replace(config.exploration, decay_steps=decay_steps))
    return config


def build_loop(config: TrainConfig, envs: Environments | None = None) -> TrainingLoop:
    """Takes resolved settings. `envs` stands in for the Atari game that they name."""
    device = torch.device(config.device)
    hardware.configure_torch(device, int(config.threads))
    hardware.keep_freed_memory()
    layout = ReplayLayout(
        capacity=min(config.replay.capacity, config.steps),
        num_envs=int(config.env.num_envs),
        picture_shape=config.preprocess.size,
        stack=config.preprocess.stack,
        n_step=config.agent.n_step,
        max_episode_steps=max_episode_steps(config.env, config.preprocess),
    )
    replay = Replay(layout, config.agent.discount, place_replay(layout, config))
    envs = envs or AtariEnvironments(
        config.game,
        config.preprocess,
        config.env,
        num_envs=layout.num_envs,
        threads=usable_cores(),
        terminal_on_life_loss=config.env.terminal_on_life_loss,
    )
    network = QNetwork(config.network, (layout.stack, *layout.picture_shape), envs.num_actions)
    initialize(network, config.network.init, draw_seed(generator(config.seed, Stream.WEIGHTS)))
    if config.network.standardize_pixels:
        network.calibrate(_sample_pictures(envs, generator(config.seed, Stream.CALIBRATION)))
    agent = Agent(network, config.agent, config.optimizer, device, config.precision)
    return TrainingLoop(config, envs, replay, agent)


def _sample_pictures(envs: Environments, rng: np.random.Generator) -> torch.Tensor:
    """uint8 [N, H, W], from a little random play that is neither counted nor learned from."""
    envs.reset({env: draw_seed(rng) for env in range(envs.num_envs)})
    pictures = []
    for _ in range(_CALIBRATION_TURNS):
        envs.send(rng.integers(envs.num_actions, size=envs.num_envs))
        pictures.append(envs.recv().pictures[:_CALIBRATION_ENVS])
    return torch.from_numpy(np.concatenate(pictures))


def place_replay(layout: ReplayLayout, config: TrainConfig) -> torch.device:
    """The fastest device with room for this replay."""
    needed = _replay_bytes(layout)
    room = hardware.room_for_replay(torch.device(config.device))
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
