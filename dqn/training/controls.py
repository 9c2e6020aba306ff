"""What a callback may read and change between steps: its `trainer` (docs/extending.md)."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn

from dqn.algorithm.agent import Agent
from dqn.algorithm.extensions.callbacks import Callback, overrides
from dqn.algorithm.extensions.hooked_agent import HookedAgent
from dqn.algorithm.loop import TrainingLoop
from dqn.algorithm.optimizers import Optimizer
from dqn.config.validation import read_only
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Transitions
from dqn.system.devices import seed_device
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.training import first_network
from dqn.training.metrics import Metrics

_HOST_HOOKS = ("on_start", "on_step", "on_log", "on_evaluation", "on_end")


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
        self._metrics.add(name, float(value.detach() if isinstance(value, torch.Tensor) else value))

    def stop(self) -> None:
        """Finishes the run after this vector step, with a last evaluation."""
        self._metrics.stopped_short_of_steps = self._loop.config.steps

    def _attach(self, loop: TrainingLoop, metrics: Metrics) -> None:
        self._loop, self._metrics, self.config = loop, metrics, read_only(loop.config)
        self.agent, self.replay = AgentControls(loop), ReplayControls(loop)


class AgentControls:
    """The compiled learner has weights of its own, and copies them only for a hook that asks."""

    def __init__(self, loop: TrainingLoop) -> None:
        self._loop = loop
        self._lent: Agent | None = None

    @property
    def online(self) -> QNetwork:
        return self._borrow().online

    @property
    def target(self) -> QNetwork:
        return self._borrow().target

    @property
    def optimizer(self) -> Optimizer:
        return self._borrow().optimizer

    def fresh_network(self) -> QNetwork:
        """Newly initialized, as the first one was, but for the pixel statistics that it shares."""
        network = first_network.fresh_network(self._loop.config, self._loop.envs.spaces)
        for name, buffer in self.online.named_buffers():
            if name.endswith((".background", ".scale")):
                network.get_buffer(name).copy_(buffer)
        return network.to(self._loop.learner.device)

    def train_also(self, module: nn.Module) -> None:
        """In `on_start`: moves it to the device, and has it trained and saved with the network."""
        learner = self._loop.learner
        if not isinstance(learner, HookedAgent) or self._loop.steps:
            raise UserError("train_also belongs in on_start, of a callback that has an extra_loss.")
        learner.train_also(module)

    def _borrow(self) -> Agent:
        self._lent = self._lent or self._loop.learner.lend()
        return self._lent

    def _give_back(self) -> Agent | None:
        lent, self._lent = self._lent, None
        if lent:
            self._loop.learner.take_back()
        return lent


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
        return self._loop.learner.sample(count, rng)

    def set_horizon(self, n_step: int, discount: float) -> None:
        """For the updates from now on."""
        if not (1 <= n_step <= (most := self._loop.config.agent.n_step) and 0 <= discount <= 1):
            raise UserError(
                f"set_horizon({n_step}, {discount}): n_step may be from 1 to agent.n_step={most}, "
                "and discount from 0 to 1."
            )
        self._loop.replay.set_horizon(int(n_step), float(discount))


class HostHooks:
    """Calls the callbacks between steps."""

    def __init__(
        self,
        trainer: Controls,
        loop: TrainingLoop,
        metrics: Metrics,
        callbacks: Mapping[str, Callback],
    ) -> None:
        trainer._attach(loop, metrics)
        self._trainer, self._loop = trainer, loop
        self._listeners = {
            hook: {name: each for name, each in callbacks.items() if overrides(each, hook)}
            for hook in _HOST_HOOKS
        }
        self._holders: set[int] = set()  # callbacks that keep a part of the agent as an attribute

    def call(self, hook: str, *arguments: Any) -> None:
        loop, agent = self._loop, self._trainer.agent
        for name, callback in self._listeners[hook].items():
            # What a hook draws from torch is then the same after a resume, and beside any other.
            index = loop.steps << 32 | zlib.crc32(f"{name}.{hook}".encode())
            seed = draw_seed(generator(loop.config.seed, RngStream.CALLBACKS, index))
            for device in {loop.learner.device, torch.device("cpu")}:
                seed_device(device, seed)
            if id(callback) in self._holders:
                agent._borrow()
            getattr(callback, hook)(self._trainer, *arguments)
            if (lent := agent._give_back()) and _holds_part_of(callback, lent):
                self._holders.add(id(callback))


def _holds_part_of(callback: Callback, agent: Agent) -> bool:
    parts = [agent.optimizer]
    for network in (agent.online, agent.target):
        parts += [*network.modules(), *network.parameters()]  # type: ignore[list-item]
    held = [each for value in vars(callback).values() for each in _members(value)]
    return not set(map(id, parts)).isdisjoint(map(id, held))


def _members(value: object) -> list[object]:
    value = list(value.values()) if isinstance(value, dict) else value
    return list(value) if isinstance(value, list | tuple) else [value]
