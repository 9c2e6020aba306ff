"""Calls a user's callbacks, and keeps the agent in step with what they do to its networks."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from dqn.algorithm.backend import Backend
from dqn.algorithm.extensions.own_optimizer import OwnOptimizer
from dqn.algorithm.objective import Objective
from dqn.algorithm.optimizers import Optimizer
from dqn.callbacks.callback import Batch, Callback, Update, overrides
from dqn.config.settings import TrainConfig
from dqn.errors import DISK_ERRORS, UserError
from dqn.networks import custom, edits
from dqn.networks.heads import Prediction, recording_hidden
from dqn.networks.modes import acting_mode
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions
from dqn.system.torch_state import generator_kept

# Augmented pixels may pass 1, but by far less than this. On the scale of bytes, screens exceed it.
_MAX_FLOAT_PIXEL = 8


class AgentParts(Protocol):
    device: torch.device
    replay: Replay
    online: QNetwork
    target: QNetwork
    objective: Objective
    extras: nn.ModuleList
    backend: Backend
    optimizer: Optimizer

    def trained_weights(self) -> dict[str, Tensor]: ...


class UserCode:
    """With no callback, network or loss of the user's own, every method does nothing."""

    def __init__(
        self, agent: AgentParts, callbacks: Sequence[Callback], config: TrainConfig
    ) -> None:
        self._agent, self._callbacks = agent, callbacks
        self._transforms, self._losses, self._extra_losses, self._after_updates = (
            [each for each in callbacks if overrides(each, hook)]
            for hook in ("transform_batch", "loss", "extra_loss", "after_update")
        )
        if len(self._losses) > 1:
            names = " and ".join(type(each).__name__ for each in self._losses)
            raise UserError(f"{names} both replace the loss. Let all but one use extra_loss.")
        self.sees_updates = bool(self._losses or self._extra_losses or self._after_updates)
        self.sequence_steps = max((each.sequence_steps for each in callbacks), default=1)
        self._has_own_network = config.network.custom is not None
        self._unchecked_scales = {id(each) for each in self._transforms}
        self._hidden: Callable[[], Tensor | None] = lambda: None
        self.logged: dict[str, Tensor] = {}  # by name, float64 [2]: a sum and its count
        own_parts = (config.network.custom, config.agent.custom_loss, config.optimizer.custom)
        self.is_present = bool(callbacks) or any(own_parts)
        # The last update's. Without code of the user's, the logs measure it on an extra batch.
        self.gradient_norm: Tensor | None = None
        if agent.backend.keeps_gradients and self.is_present:
            self.gradient_norm = torch.zeros((), device=agent.device)

        self.has_access = False  # once true, a callback may hold any part of the networks
        self._layers = edits.layers_of(agent.online), edits.layers_of(agent.target)
        self._structure: object = None
        self._watcher: ExitStack | None = None  # a watcher's call, until it asks for the networks
        self._caller = ""
        self.uncaptured: list[str] = []  # the names of what keeps the work out of CUDA graphs
        self.follow_changes()

    # Access to the networks.

    def grant_access(self) -> None:
        """Call it before handing the user any part of the agent."""
        self.has_access = True
        self._agent.backend.publish()
        if watcher := self._watcher:
            self._watcher = None
            watcher.enter_context(self._unchanged())

    def call(self, callback: Callback, hook: str, *arguments: Any) -> Any:
        """Every call of a callback that might use the networks goes through here."""
        with ExitStack() as stack:
            self._watcher = None if callback.affects_result else stack
            self._caller = f"{type(callback).__name__}.{hook}"
            if self.has_access:
                self.grant_access()
            try:
                result = getattr(callback, hook)(*arguments)
            except OSError as error:  # which would otherwise be blamed on the run's folder
                if error.errno not in DISK_ERRORS:
                    raise
                raise UserError(f"{self._caller} could not write: {error}") from error
            finally:
                self._watcher = None
        if self.has_access:
            self.follow_changes()
        return result

    def follow_changes(self) -> None:
        """Gives the target network any new layers, and the optimizer any new weights."""
        agent = self._agent
        if self._describe_structure() == self._structure:
            return
        if agent.device.type != "cpu":  # on which a user's new layers are made
            agent.online.to(agent.device)
            agent.target.to(agent.device)
        edits.copy_new_layers(agent.online, agent.target, *self._layers)
        self._layers = edits.layers_of(agent.online), edits.layers_of(agent.target)
        agent.optimizer.set_weights(agent.trained_weights().values())
        self._structure = self._describe_structure()
        self.uncaptured = self._find_uncaptured()
        agent.backend.renew_graphs(may_capture=not self.uncaptured)

    def acting(self) -> AbstractContextManager[None]:
        """For passes that train nothing. No built-in layer but the noisy ones has a mode."""
        may_have_modes = self.has_access or self._has_own_network
        return acting_mode(self._agent.online) if may_have_modes else nullcontext()

    # Inside an update.

    def transform_batch(self, batch: Transitions, extras: Tensor | None) -> Transitions:
        if self._transforms or self.sees_updates:
            unpacked = {} if extras is None else self._agent.replay.extras.unpack(extras)
            batch = Batch.of(batch, unpacked)
        if self._transforms:
            if shifted := self._agent.backend.shift(self._transforms[0], batch):
                return shifted
            batch = self._with_frames(batch)
        for callback in self._transforms:
            batch = self.call(callback, "transform_batch", batch)
            if not isinstance(batch, Transitions):
                raise UserError(f"{self._caller} must return the batch, or batch._replace(...).")
            self._check_scale(callback, batch)
        return batch

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """Around an update's pass, whose hidden layer a callback may ask for."""
        with recording_hidden() if self.sees_updates else nullcontext(self._hidden) as self._hidden:
            yield

    def describe_update(
        self,
        batch: Transitions,
        sequences: Sequences | None,
        prediction: Prediction,
        targets: Tensor,
        losses: Tensor,
    ) -> dict[int, Update]:
        """By a callback's `sequence_steps`."""
        if sequences is None:
            return {}
        fields = {"q_values": prediction.q_values, "targets": targets, "losses": losses}
        features = None if prediction.features is None else prediction.features.float()
        lazy: dict[str, Callable[[], object]] = {
            "hidden": self._hidden,
            "batch": partial(self._with_frames, batch),
            "online": partial(self._hand_out, self._agent.online),
            "target": partial(self._hand_out, self._agent.target),
        }
        updates = {}
        for steps in {each.sequence_steps for each in self._callbacks}:
            own = lazy | {"sequence": partial(self._first_steps, sequences, steps)}
            updates[steps] = Update(own, **fields, features=features, log=self.log)
        return updates

    def replace_losses(self, losses: Tensor, updates: Mapping[int, Update]) -> Tensor:
        for callback in self._losses:
            own = self.call(callback, "loss", updates[callback.sequence_steps])
            losses = self._for_each_transition(own, losses)
        return losses

    def add_extra_losses(self, losses: Tensor, updates: Mapping[int, Update]) -> Tensor:
        for callback in self._extra_losses:
            extra = self.call(callback, "extra_loss", updates[callback.sequence_steps])
            if extra is not None:
                losses = losses + self._for_each_transition(extra, losses)
        return losses

    def note_gradient_norm(self) -> None:
        if self.gradient_norm is not None:
            gradients = self._agent.optimizer.gradients().values()
            self.gradient_norm.copy_(torch.nn.utils.get_total_norm(list(gradients)))

    def after_update(self, updates: Mapping[int, Update]) -> None:
        for callback in self._after_updates:
            draws = nullcontext() if callback.affects_result else generator_kept(self._agent.device)
            with torch.no_grad(), draws:
                self.call(callback, "after_update", updates[callback.sequence_steps])

    # Logging.

    def log(self, name: str, value: Any, count: float = 1) -> None:
        """Adds a number, or a tensor's mean. It never waits for a GPU, so graphs can capture it."""
        if name not in self.logged:
            if not re.fullmatch(r"[A-Za-z][\w./-]*", name):
                raise UserError(
                    f"log({name!r}): start the name with a letter, and use only letters, digits "
                    "and the characters _./-"
                )
            place = self._agent.device if self._agent.device.type == "cuda" else "cpu"
            with torch.inference_mode(False):  # which a callback may have switched on
                self.logged[name] = torch.zeros(2, dtype=torch.float64, device=place)
        total, calls = self.logged[name]
        if isinstance(value, Tensor):
            total += value.detach().float().mean().to(total.device)
        else:
            total += float(value)
        calls += count

    def take_logged(self) -> dict[str, float]:
        """By name, the mean of what was logged since the last call."""
        means = {name: float(total / n) for name, (total, n) in self.logged.items() if n}
        for each in self.logged.values():
            each.zero_()
        return means

    def _for_each_transition(self, own: Tensor, losses: Tensor) -> Tensor:
        if not isinstance(own, Tensor) or own.ndim:
            custom.check_shape(own, tuple(losses.shape), self._caller)
        return own.float().expand_as(losses)

    def _hand_out(self, network: QNetwork) -> QNetwork:
        self.grant_access()
        return network

    def _with_frames(self, batch: Transitions) -> Transitions:
        as_frames = self._agent.backend.as_frames
        return batch._replace(
            observations=as_frames(batch.observations),
            next_observations=as_frames(batch.next_observations),
        )

    def _first_steps(self, sequences: Sequences, steps: int) -> Sequences:
        observations, *columns = sequences
        frames = self._agent.backend.as_frames(observations[:, : 1 + steps])
        return Sequences(frames, *(each[:, :steps] for each in columns))

    def _check_scale(self, callback: Callback, batch: Transitions) -> None:
        if id(callback) not in self._unchecked_scales:
            return
        if callback.capturable:  # a graph could not read the answer, and repeats the first call
            self._unchecked_scales.remove(id(callback))
        both = (batch.observations, batch.next_observations)
        floats = (each for each in both if each.is_floating_point())
        for pixels in floats if self._agent.online.takes_pixels else ():
            if (largest := float(pixels.detach().amax())) > _MAX_FLOAT_PIXEL:
                raise UserError(
                    f"{self._caller} returned pixels as floats up to {largest:.0f}. Floats are on "
                    "the scale of 0 to 1, so divide them by 255, or return bytes."
                )

    def _describe_structure(self) -> object:
        """If this changes, the optimizer and any CUDA graphs are out of date."""
        networks = (self._agent.online, self._agent.target, self._agent.extras)
        return self.has_access, [edits.structure(each) for each in networks]

    def _find_uncaptured(self) -> list[str]:
        """A graph would stop running the user's Python, so each piece has to allow it."""
        agent = self._agent
        inside = [*self._transforms, *self._losses, *self._extra_losses, *self._after_updates]
        is_hooked = any(edits.all_hooks(each) for each in (agent.online, agent.target))
        if self.has_access:
            inside += [each for each in self._callbacks if each.affects_result or is_hooked]
        names = [type(each).__name__ for each in inside if not each.capturable]
        # What is done to keep a watcher from changing anything cannot be captured.
        names += [type(each).__name__ for each in self._after_updates if not each.affects_result]
        own: list[Any] = [*agent.online.children(), *agent.objective.saved_modules().values()]
        names += [each.name for each in own if isinstance(each, custom.Own) and not each.capturable]
        if isinstance(agent.optimizer, OwnOptimizer):
            names.append(agent.optimizer.name)
        return list(dict.fromkeys(names))

    @contextmanager
    def _unchanged(self) -> Iterator[None]:
        """For a callback that only watches. Its own passes move no BatchNorm statistics."""
        agent, caller = self._agent, self._caller
        before, was_bypassed = self._describe_state(), agent.backend.is_bypassed()
        with acting_mode(agent.online):
            yield
        if self._describe_state() != before:
            raise UserError(
                f"{caller} changed the networks or the optimizer, so its affects_result cannot be "
                "False. Remove `affects_result = False`."
            )
        if agent.backend.is_bypassed() and not was_bypassed:
            raise UserError(
                f"{caller} left a hook on the network, and its affects_result is False. The CPU "
                "kernels call no hooks, and going without them would change the weights' last "
                "bits. Remove `affects_result = False`, or use learner=torch."
            )

    def _describe_state(self) -> object:
        agent = self._agent
        networks = (agent.online, agent.target, agent.extras)
        weights = [each for network in networks for each in network.parameters()]
        checksums = torch.stack([each.detach().sum() for each in weights])
        return (
            [id(each) for network in networks for each in network.modules()],
            [(id(each), each.requires_grad) for each in weights],
            checksums.nan_to_num().tolist(),
            (agent.optimizer.lr, agent.optimizer.resets),
        )
