"""What a run would use, against the plain agent in float32, on the same updates of real Pong.

So it covers the kernels, sparse frames, CUDA graphs and MPS, whichever are in use.
"""

import copy
from contextlib import closing
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dqn.algorithm.agent import Agent
from dqn.config.settings import TrainConfig
from dqn.environments.spec import probe
from dqn.environments.vector.make import make_environments
from dqn.networks.q_network import QNetwork, initialize
from dqn.replay.buffer import Replay
from dqn.replay.layout import replay_layout
from dqn.system import devices
from dqn.training import build, placement

_CALLS = 5  # of which CUDA makes two eagerly, and captures the third
_STEPS, _NUM_ENVS = 400, 4
# A sum within rounding of zero may fall on either side of a ReLU, and such errors then grow.
_TOLERANCES = {"float32": 0.02, "bfloat16": 0.3}
_CPU = torch.device("cpu")


def compare(config: TrainConfig) -> tuple[bool, str]:
    config = replace(config, steps=_STEPS, env=replace(config.env, num_envs=_NUM_ENVS))
    device, rng = torch.device(config.device), np.random.default_rng(0)
    build.configure_process(config)
    replay, plain_replay = _play(config, rng)
    network = QNetwork(config.network, config.preprocess, probe(config.setup))
    initialize(network, "fan_in", seed=0)  # biases of zero would put black on the ReLU's corner
    if config.network.standardize_pixels:
        network.calibrate(plain_replay.frames.read(plain_replay.draw(100, rng)))
    first = _flat(network.state_dict())
    # Only the same device draws the same noise.
    place = device if config.network.noisy else _CPU
    plain_config = replace(config, device=str(place), precision="float32")
    plain = Agent(copy.deepcopy(network), plain_replay, plain_config)
    fast = build.build_agent(network, replay, config)

    errors, count = [], 2 * config.agent.batch_size
    for call in range(_CALLS):
        indices, weights = replay.draw(count, rng), torch.full((count,), 2 / count)
        devices.seed_device(device, call)
        sums = fast.learn(indices, weights)[0].cpu()
        devices.seed_device(device, call)
        errors.append(_error(sums, plain.learn(indices, weights)[0].cpu()))
    fast.backend.publish()
    found, expected = (_flat(each.online.state_dict()) - first for each in (fast, plain))
    outputs, changes = float(np.max(errors)), _error(found, expected)
    tolerance = _TOLERANCES[config.precision]
    finding = f"losses and Q-values are off by {outputs:.0e}, the weights' changes by {changes:.0e}"
    return outputs <= tolerance / 10 and changes <= tolerance, finding


def _play(config: TrainConfig, rng: np.random.Generator) -> tuple[Replay, Replay]:
    """The same random play, where a run would keep it and in a plain buffer."""
    spaces = probe(config.setup)
    layout = replay_layout(config, spaces)
    replays = (
        placement.allocate_replay(layout, config, spaces),
        Replay(layout, config.agent.discount, _CPU),
    )
    with closing(make_environments(config.setup, _NUM_ENVS, _CPU)) as envs:
        frames = envs.reset({env: env for env in range(_NUM_ENVS)})
        for replay in replays:
            replay.start(frames)
        for actions in rng.integers(spaces.num_actions, size=(_STEPS // _NUM_ENVS, _NUM_ENVS)):
            envs.send(actions)
            result = envs.recv()
            for replay in replays:
                replay.add(actions, result)
    return replays


def _flat(weights: dict[str, Tensor]) -> Tensor:
    return torch.cat([each.detach().cpu().float().flatten() for each in weights.values()])


def _error(found: Tensor, expected: Tensor) -> float:
    """Relative to the norm of what was expected."""
    return float((found - expected).norm() / expected.norm())
