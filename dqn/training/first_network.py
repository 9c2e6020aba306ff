"""The network that a run starts from: built, checked, and given its first weights."""

import numpy as np
import torch

from dqn.config.settings import TrainConfig
from dqn.environments.spec import MIN_CONVOLVED_SIDE, Spaces, can_convolve
from dqn.environments.vector.interface import Environments
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork, initialize
from dqn.policies.policy import Policy
from dqn.policies.warm_start import carried_over
from dqn.replay.buffer import Replay
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.training import placement

_CALIBRATION_VECTOR_STEPS = 100
_CALIBRATION_ENVS = 16


def build_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    return (_users_own if config.network.custom else _built_in)(config, spaces)


def _built_in(config: TrainConfig, spaces: Spaces) -> QNetwork:
    is_convolved = not config.preprocess.flatten and config.network.trunk != "grid"
    if is_convolved and not can_convolve(spaces.frame_shape):
        key = "stride" if config.preprocess.resize == "stride" else "size"
        raise UserError(
            f"The frames would have shape {list(spaces.frame_shape)}, and the convolutions "
            f"need {MIN_CONVOLVED_SIDE} pixels each way. Change preprocess.{key}, or use "
            "preprocess.flatten=true for a network without them."
        )
    placement.check_network_fits(config, spaces)
    return QNetwork(config.network, config.preprocess, spaces)


def _users_own(config: TrainConfig, spaces: Spaces) -> QNetwork:
    seed_own_layers(config)
    network = QNetwork(config.network, config.preprocess, spaces)
    shape = (2, config.preprocess.stack, *spaces.frame_shape)
    with torch.no_grad():  # a mistake shows now, and not after the warm-up
        network.eval()(torch.zeros(shape, dtype=getattr(torch, spaces.dtype)))
    return network.train()


def set_first_weights(
    network: QNetwork,
    config: TrainConfig,
    envs: Environments,
    replay: Replay,
    trained: Policy | None,
) -> None:
    """Draws them, or takes those of a `trained` policy."""
    initialize(network, config.network.init, _weights_seed(config))
    for own, weight in carried_over(trained, network) if trained else ():
        own.copy_(weight)
    # Another game's background would swamp this one's frames.
    if network.standardizes and (trained is None or trained.info.game != config.game):
        rng = generator(config.seed, RngStream.CALIBRATION)
        if config.offline.source:
            count = _CALIBRATION_VECTOR_STEPS * _CALIBRATION_ENVS
            network.calibrate(replay.look_up(replay.draw(count, rng).to(replay.device)).cpu())
        else:
            network.calibrate(_sample_frames(envs, rng))


def fresh_network(config: TrainConfig, spaces: Spaces) -> QNetwork:
    """With first weights that follow from torch's generator."""
    network = QNetwork(config.network, config.preprocess, spaces)
    initialize(network, config.network.init, int(torch.randint(2**31, ())))
    return network


def seed_own_layers(config: TrainConfig) -> None:
    """A user's layers draw their first weights from torch's generator."""
    torch.default_generator.manual_seed(_weights_seed(config))


def _weights_seed(config: TrainConfig) -> int:
    return draw_seed(generator(config.seed, RngStream.WEIGHTS))


def _sample_frames(envs: Environments, rng: np.random.Generator) -> torch.Tensor:
    """uint8 [N, *frame_shape], from random play that is neither counted nor learned from."""
    envs.reset({env: draw_seed(rng) for env in range(envs.num_envs)})
    frames = []
    for _ in range(_CALIBRATION_VECTOR_STEPS):
        envs.send(rng.integers(envs.spaces.num_actions, size=envs.num_envs))
        frames.append(envs.recv().frames[:_CALIBRATION_ENVS])
    return torch.from_numpy(np.concatenate(frames))
