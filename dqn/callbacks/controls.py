"""What a callback may read and change between steps: its `trainer` (docs/extending.md)."""

import zlib
from collections.abc import Mapping
from typing import Any

import torch
from omegaconf import DictConfig
from torch import nn

from dqn.algorithm.agent import Agent
from dqn.algorithm.loop import TrainingLoop
from dqn.algorithm.optimizers import Optimizer
from dqn.callbacks.callback import Callback, overrides
from dqn.config.validation import read_only
from dqn.errors import UserError
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Transitions
from dqn.system.devices import seed_device
from dqn.system.seeding import RngStream, draw_seed, generator
from dqn.system.torch_state import generator_kept
from dqn.training import first_network
from dqn.training.metrics import Metrics

_HOST_HOOKS = (
    *("on_start", "choose_actions", "collect", "on_episode"),
    *("on_step", "on_log", "on_evaluation", "on_end"),
)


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
        """Newly initialized, as the first one was, but for the pixel statistics that it shares."""
        network = first_network.fresh_network(self._loop.config, self._loop.envs.spaces)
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
                "train_also belongs in on_start, of a callback with a loss or extra_loss."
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

    def listeners(self, hook: str) -> Mapping[str, Callback]:
        return self._listeners[hook]

    def call(self, hook: str, *arguments: Any, part: int | None = None) -> None:
        """`part` tells apart the calls of one hook in one step."""
        for name in self._listeners[hook]:
            self._call(name, hook, arguments, part)

    def call_within_step(self, name: str, hook: str, *arguments: Any) -> Any:
        """The rest of the step draws from torch what it would have drawn without the call."""
        with generator_kept(self._loop.agent.device):
            return self._call(name, hook, arguments)

    def _call(
        self, name: str, hook: str, arguments: tuple[Any, ...], part: int | None = None
    ) -> Any:
        loop, callback = self._loop, self._listeners[hook][name]
        # What a hook draws from torch is then the same after a resume, and beside any other.
        caller = f"{name}.{hook}" if part is None else f"{name}.{hook}.{part}"
        index = loop.steps << 32 | zlib.crc32(caller.encode())
        seed = draw_seed(generator(loop.config.seed, RngStream.CALLBACKS, index))
        for device in {loop.agent.device, torch.device("cpu")}:
            seed_device(device, seed)
        with loop.agent.user.calling(callback, hook):
            return getattr(callback, hook)(self._trainer, *arguments)
