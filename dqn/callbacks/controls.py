"""What a callback may read and change between steps: its `trainer` (docs/extending.md)."""

from collections.abc import Callable
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn

from dqn.algorithm.agent import Agent
from dqn.algorithm.loop import TrainingLoop
from dqn.algorithm.optimizers import Optimizer
from dqn.config.validation import read_only
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork, initialize
from dqn.replay.buffer import Transitions
from dqn.system.seeding import RngStream, generator


class Controls:
    config: DictConfig
    agent: "AgentControls"
    replay: "ReplayControls"

    @property
    def steps(self) -> int:
        return self._loop.steps

    @property
    def updates(self) -> int:
        return self._loop.updates

    def log(self, name: str, value: Any) -> None:
        """Its mean since the last log line goes to TensorBoard and to `metrics.csv`."""
        self._loop.agent.user.log(name, value)

    def stop(self) -> None:
        """Finishes the run after this vector step, with a last evaluation."""
        self._stop()

    def _attach(self, loop: TrainingLoop, stop: Callable[[], None]) -> None:
        self._loop, self._stop, self.config = loop, stop, read_only(loop.config)
        self.agent, self.replay = AgentControls(loop), ReplayControls(loop)


class AgentControls:
    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop

    @property
    def online(self) -> QNetwork:
        return self._agent().online

    @property
    def target(self) -> QNetwork:
        return self._agent().target

    @property
    def optimizer(self) -> Optimizer:
        return self._agent().optimizer

    def fresh_network(self) -> QNetwork:
        """A newly initialized network. It shares only the run's pixel statistics."""
        config = self._loop.config
        network = QNetwork(config.network, config.preprocess, self._loop.envs.spaces)
        initialize(network, config.network.init, int(torch.randint(2**31, ())))
        for name, buffer in self.online.named_buffers():
            if name.endswith((".background", ".scale")):
                network.get_buffer(name).copy_(buffer)
        self._loop.agent.backend.prepare(network)  # so that its layers can replace the run's own
        return network.to(self._loop.agent.device)

    def train_also(self, module: nn.Module) -> None:
        """In `on_start`: moves it to the device, and has it trained and saved with the network."""
        agent = self._agent()
        if not agent.user.sees_updates or self._loop.steps:
            raise UserError(
                "Call train_also in on_start, from a callback that has loss or extra_loss."
            )
        agent.extras.append(module.to(agent.device))

    def _agent(self) -> Agent:
        self._loop.agent.user.grant_access()
        return self._loop.agent


class ReplayControls:
    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop

    def __len__(self) -> int:
        return len(self._loop.replay)

    def sample(self, count: int) -> Transitions:
        """Drawn uniformly, on the networks' device. It changes none of the run's own draws."""
        if not len(self):
            raise UserError(
                "The replay buffer has no complete transition yet. Check len(trainer.replay)."
            )
        rng = generator(int(torch.randint(2**31, ())), RngStream.CALLBACKS)
        return self._loop.replay.sample(count, rng, self._loop.agent.device)

    def set_horizon(self, n_step: int, discount: float) -> None:
        """For the updates from now on."""
        if not (1 <= n_step <= (most := self._loop.config.agent.n_step) and 0 <= discount <= 1):
            raise UserError(
                f"set_horizon({n_step}, {discount}): n_step may be from 1 to agent.n_step={most}, "
                "and discount from 0 to 1."
            )
        self._loop.replay.set_horizon(int(n_step), float(discount))
