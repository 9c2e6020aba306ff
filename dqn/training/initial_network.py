"""The network that a run starts from: built, checked, initialized and fitted to its frames."""

import numpy as np
import torch

from dqn.config.settings import TrainConfig
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import Environments
from dqn.networks import custom
from dqn.networks.q_network import QNetwork, initialize
from dqn.policies.policy import check_frames
from dqn.replay.buffer import Replay
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.training import placement

_CALIBRATION_VECTOR_STEPS = 100
_CALIBRATION_ENVS = 16


def build_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    if not config.network.custom:
        check_frames(config.network, config.preprocess, spaces)
        placement.check_network_fits(config, spaces)
    seed = seed_own_layers(config)
    network = QNetwork(config.network, config.preprocess, spaces)
    initialize(network, config.network.init, seed)
    if config.network.custom or config.agent.custom_loss:
        _try_own_code(network, config, spaces)
    return network


def _try_own_code(network: QNetwork, config: TrainConfig, spaces: Spaces) -> None:
    """A mistake in a user's network or loss then shows now, and not after the warm-up."""
    observations = torch.zeros(2, *network.observation_shape, dtype=getattr(torch, spaces.dtype))
    with torch.no_grad():
        prediction = network.eval().predict(observations)
    network.train()
    if config.agent.custom_loss:
        loss = custom.Loss(config.agent.custom_loss, config.network.head)
        targets = torch.ones_like(prediction.outputs[:, 0])
        prediction = prediction._replace(outputs=prediction.outputs.clone().requires_grad_())
        loss(prediction, torch.zeros(2, dtype=torch.int64), targets)


def seed_own_layers(config: TrainConfig) -> int:
    """A user's layers draw their initial weights from torch's generator. Returns the seed."""
    seed = draw_seed(generator(config.seed, RngStream.WEIGHTS))
    torch.default_generator.manual_seed(seed)
    return seed


def calibrate(network: QNetwork, config: TrainConfig, envs: Environments, replay: Replay) -> None:
    """Fits its pixel statistics to random play, which is neither counted nor learned from."""
    rng = generator(config.seed, RngStream.CALIBRATION)
    if config.offline.source:  # it has no environments, so its data stand in
        indices = replay.draw(_CALIBRATION_VECTOR_STEPS * _CALIBRATION_ENVS, rng)
        return network.calibrate(replay.look_up(indices.to(replay.device)).cpu())
    envs.reset({env: draw_seed(rng) for env in range(envs.num_envs)})
    frames = []
    for _ in range(_CALIBRATION_VECTOR_STEPS):
        envs.send(rng.integers(envs.spaces.num_actions, size=envs.num_envs))
        frames.append(envs.recv().frames[:_CALIBRATION_ENVS])
    return network.calibrate(torch.from_numpy(np.concatenate(frames)))
