"""Tracks a callback's changes to the network's layers and hooks, which no file can hold."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from dqn.algorithm.loop import TrainingLoop
from dqn.errors import UserError
from dqn.networks import edits
from dqn.networks.modes import modes_restored
from dqn.networks.q_network import QNetwork

MAKE_IT_AGAIN = (
    "A file cannot hold a change to the layers, so the callback has to make the change again, in "
    "on_start or in load_state_dict. The run's folder was not changed."
)
_TRY_HOOKS_EVERY_STEPS = 10_000  # not a setting, since the hooks see the extra pass


class EditedNetwork:
    """Make it before any callback has run."""

    def __init__(self, loop: TrainingLoop) -> None:
        self._loop, self._online = loop, loop.agent.online
        self._layers = self._describe_layers()
        self._weight_names = list(self._online.state_dict())
        self._hooks_that_matter: list[str] = []
        self._harmless_hooks: list[str] = []

    def describe(self, only_if_sure: bool = False) -> list[str]:
        """A clause for each change. Unless `only_if_sure`, a hook counts until it is tried."""
        hooks = [each for each in self._hooks() if each not in self._harmless_hooks]
        sure = [each for each in hooks if each in self._hooks_that_matter]
        return self._changed_layers() + (sure if only_if_sure else hooks)

    def weights(self) -> dict[str, Tensor]:
        """For a policy file. In a network with no edits, a pruned weight has its mask applied."""
        self._loop.agent.backend.publish()
        return self._online.state_dict() if self.describe() else self._plain_weights()

    def watch_hooks(self) -> None:
        """Tries whether the hooks change the Q-values: when they are new, and at intervals."""
        loop, hooks = self._loop, self._hooks()
        is_due = loop.passed_multiple_of(_TRY_HOOKS_EVERY_STEPS) or loop.steps >= loop.config.steps
        is_new = hooks not in (self._harmless_hooks, self._hooks_that_matter)
        if not (hooks and (is_due or is_new)) or self._changed_layers():
            return
        replay = loop.replay
        shown = replay.observations(replay.newest().to(replay.device)).to(loop.agent.device)
        with torch.no_grad(), modes_restored(self._online):
            found, expected = self._online.eval()(shown), self._plain_copy().eval()(shown)
        is_same = bool((found - expected).abs().max() <= 1e-4 * expected.abs().max())
        self._harmless_hooks, self._hooks_that_matter = (hooks, []) if is_same else ([], hooks)

    def for_diagnostics(self) -> QNetwork:
        """Hooks that only look do not see these passes, or their state would depend on the logs."""
        return self._plain_copy() if self._hooks() and not self.describe() else self._online

    def state_dict(self) -> dict[str, list[str]]:
        return {"edits": self.describe(only_if_sure=True), "harmless_hooks": self._harmless_hooks}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Call it once the callbacks have loaded theirs."""
        stored = state["edits"]
        if lacking := [it for it in stored if it not in self._changed_layers() + self._hooks()]:
            raise UserError(f"When this run was saved, {' and '.join(lacking)}. {MAKE_IT_AGAIN}")
        self._harmless_hooks = state["harmless_hooks"]
        self._hooks_that_matter = [each for each in self._hooks() if each in stored]

    def _plain_copy(self) -> QNetwork:
        config = self._loop.config
        with torch.random.fork_rng([]):
            plain = QNetwork(config.network, config.preprocess, self._loop.envs.spaces)
        plain.load_state_dict(self._plain_weights())
        return plain.to(self._loop.agent.device)

    def _describe_layers(self) -> dict[str, str]:
        """A parametrized layer counts as the plain one with other weights."""
        layers = edits.layers_of(self._online).items()
        return {
            name: edits.describe(layer)
            for name, (layer, _) in layers
            if "parametrizations" not in name.split(".")
        }

    def _changed_layers(self) -> list[str]:
        if not self._loop.agent.user.has_access:
            return []
        # No pass reaches a layer that was only attached.
        layers = self._describe_layers().items()
        now = {name: text for name, text in layers if name.partition(".")[0] in self._layers}
        changed = edits.changed_layers(self._layers, now)
        return [f"{name} was {now.get(name, 'removed')}" for name in changed]

    def _hooks(self) -> list[str]:
        if not self._loop.agent.user.has_access:
            return []
        names = edits.layers_with_forward_hooks(self._online)
        return [f"{name or 'the network'} had a forward hook" for name in names]

    def _plain_weights(self) -> dict[str, Tensor]:
        own = self._online.state_dict()
        return {
            name: own[name] if name in own else edits.effective_weight(self._online, name)
            for name in self._weight_names
        }
