"""An agent on the CPU kernels beside a plain one, with the same weights and replay buffer."""

import copy
from functools import cache

import cv2
import numpy as np
import torch
from hypothesis import strategies as st

from dqn.accel.compiled.backends import FusedBackend
from dqn.accel.compiled.sparse_frames import SparseFrames
from dqn.algorithm.agent import Agent
from dqn.config.validation import override
from dqn.environments.observation_spaces import has_channels_last
from dqn.environments.spec import Spaces
from dqn.environments.vector.interface import StepResult
from dqn.networks.q_network import QNetwork, initialize
from dqn.replay.buffer import Replay
from dqn.replay.layout import ReplayLayout
from dqn.system.devices import configure_torch
from dqn.training.loop_state import agent_state, restore_agent
from tests.helpers import CPU, BareEmulator, tiny

ACTIONS, VECTOR_STEPS = 5, 40
FRAME_KINDS = ["blank", "pong", "space_invaders", "noise", "mixed"]
RMSPROP = {"name": "rmsprop", "gradient_decay": 0.95, "square_decay": 0.95, "eps": 1e-5}
ADAM = {"name": "adam", "gradient_decay": 0.9, "square_decay": 0.999, "eps": 1e-4}
ADAMW = ADAM | {"name": "adamw", "weight_decay": 30.0}
RADAM = ADAM | {"name": "radam"}


@cache
def _played(game):
    emulator, rng = BareEmulator(game), np.random.default_rng(0)
    emulator.reset()
    frames = [
        emulator.step(rng.integers(len(emulator.actions)))[0] for _ in range(50 + VECTOR_STEPS)
    ]
    return frames[-VECTOR_STEPS - 1 :]


def make_frames(kind, shape):
    """uint8 [Vector stepS + 1, *shape]."""
    rng = np.random.default_rng(0)
    if kind == "blank":
        return np.zeros((VECTOR_STEPS + 1, *shape), np.uint8)
    if kind == "noise":
        return rng.integers(256, size=(VECTOR_STEPS + 1, *shape), dtype=np.uint8)
    if kind == "mixed":
        kinds = np.stack([make_frames(each, shape) for each in FRAME_KINDS[:-1]])
        return kinds[rng.integers(len(kinds), size=VECTOR_STEPS + 1), range(VECTOR_STEPS + 1)]
    is_last = has_channels_last(shape)
    height, width = shape[:2] if is_last else shape[-2:]
    grey = np.stack([cv2.resize(frame, (width, height)) for frame in _played(kind)])
    if len(shape) == 2:
        return grey
    colours = [grey // (1 + colour) for colour in range(shape[2 if is_last else 0])]
    return np.stack(colours, axis=3 if is_last else 1)


def fill_replay(frames, config, is_sparse=False):
    stack, rng = config.preprocess.stack, np.random.default_rng(0)
    layout = ReplayLayout(100, 1, frames.shape[1:], stack, config.agent.n_step, 10**6)
    replay = Replay(layout, config.agent.discount, CPU, SparseFrames(layout) if is_sparse else None)
    replay.start(frames[:1])
    for frame in frames[1:]:
        rewards, over = rng.normal(size=1).astype(np.float32), rng.random(1) < 0.05
        replay.add(
            rng.integers(ACTIONS, size=1), StepResult(frame[None], rewards, over, over, {}, [])
        )
    return replay


class Pair:
    def __init__(self, changes=(), kind="pong", shape=(44, 52), backend=FusedBackend, callbacks=()):
        self._backend, self._callbacks = backend, callbacks
        self.config = config = override(tiny("learner=torch"), dict(changes))
        configure_torch(CPU, threads=1)
        frames = self._frames = make_frames(kind, shape)
        self.replay = fill_replay(frames, config)
        self._network = QNetwork(config.network, config.preprocess, Spaces(ACTIONS, shape, "uint8"))
        # With biases of zero, black pixels put sums exactly on the ReLU's corner.
        initialize(self._network, "fan_in", seed=0)
        for name, weight in self._network.named_parameters():
            if "norm" in name:  # or a gain that was left out would not show
                weight.data += 0.3 * torch.randn(weight.shape, generator=torch.manual_seed(0))
        if config.network.standardize_pixels:
            self._network.calibrate(torch.from_numpy(frames))
        self.torch = Agent(copy.deepcopy(self._network), self.replay, config, callbacks=callbacks)
        self.compiled = self.another_compiled()
        self._rng = np.random.default_rng(0)

    def another_compiled(self, is_sparse=False, **changes):
        config = override(self.config, changes)
        replay = fill_replay(self._frames, config, is_sparse) if is_sparse else self.replay
        return Agent(copy.deepcopy(self._network), replay, config, self._backend, self._callbacks)

    def learn(self, *learners, updates=1):
        """Each learns from the same transitions, unequal weights and noise. By default, both."""
        count = updates * self.config.agent.batch_size
        indices, seed = self.replay.draw(count, self._rng), int(self._rng.integers(2**31))
        weights = torch.from_numpy(self._rng.random(count, np.float32) * 2 * updates / count)
        results = []
        for learner in learners or (self.compiled, self.torch):
            torch.manual_seed(seed)
            results.append(learner.learn(indices, weights))
        return results


def snapshot(learner):
    return copy.deepcopy(
        {key: agent_state(learner)[key] for key in ("online", "target", "optimizer")}
    )


def restore(learner, state):
    restore_agent(learner, state | {"frozen": None})


def moments(learner, which):
    """By each weight's name: 0 for the mean of its gradient, 1 for the mean of its square."""
    key, states = learner.optimizer.rule.moments[which], agent_state(learner)["optimizer"]
    return {name: state[key].clone() for name, state in states.items()}


def assert_near(found, expected, share):
    """Each tensor is off by at most a share of its own norm."""
    assert found.keys() == expected.keys()
    floor = 1e-3 * max(each.norm() for each in expected.values())  # for those that nearly cancel
    for name, each in expected.items():
        assert (found[name] - each).norm() <= share * (each.norm() + floor), name


@st.composite
def cases(draw):
    """The arguments of a `Pair`."""

    def one_of(*values):
        return draw(st.sampled_from(values))

    height, width = draw(st.integers(36, 70)), draw(st.integers(36, 70))
    head = one_of("scalar", "c51", "qrdqn")
    rule = one_of("plain", "double", *["munchausen"] * (head != "c51"))
    changes = {
        "network.trunk": one_of("nature", "nature", "data_efficient", "mnih2013"),
        "threads": one_of(1, 2, 3),
        "preprocess.stack": one_of(4, 1, 2, 5),
        "network.channels": [one_of(5, 16, 32, 48), one_of(7, 32, 64, 80), one_of(9, 32, 64, 96)],
        "network.hidden_units": one_of(20, 64, 96, 192, 256),
        "network.padding": one_of("valid", "same"),
        "network.head": head,
        "network.atoms": 11,
        "network.quantiles": 7,
        **{f"network.{key}": draw(st.booleans()) for key in ("dueling", "noisy", "output_bias")},
        "network.standardize_pixels": draw(st.booleans()),
        "network.layer_norm": draw(st.booleans()),
        "network.shared_hidden": draw(st.booleans()),
        "agent.double": rule == "double",
        "agent.munchausen": rule == "munchausen",
        "agent.loss": one_of("huber", "mse"),
        "agent.n_step": one_of(1, 3),
        "agent.batch_size": one_of(8, 1, 3, 32, 70),
        **{f"optimizer.{key}": value for key, value in one_of(RMSPROP, ADAM, ADAMW, RADAM).items()},
        "optimizer.lr": 1e-4,
        "optimizer.max_gradient_norm": one_of(None, 0.01, 1000.0),
    }
    shape = one_of((height, width), (height, width, 3), (2, height, width))
    return changes, one_of(*FRAME_KINDS), shape
