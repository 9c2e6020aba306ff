"""How a callback has changed the network beyond its weights, which no file can hold."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dqn.algorithm.loop import TrainingLoop
from dqn.errors import UserError
from dqn.networks import edits
from dqn.networks.modes import modes_restored
from dqn.networks.q_network import QNetwork

_PROBES = 8  # observations


class EditedNetwork:
    """Make it before any callback has run."""

    def __init__(self, loop: TrainingLoop) -> None:
        self._loop, self._online = loop, loop.agent.online
        self._layers = edits.describe_layers(self._online)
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

    def try_hooks(self) -> None:
        """Finds whether they change the Q-values. They run, so call it only at fixed steps."""
        if not (hooks := self._hooks()) or self._changed_layers():
            return
        config, spaces = self._loop.config, self._loop.envs.spaces
        with torch.random.fork_rng([]):
            plain = QNetwork(config.network, config.preprocess, spaces)
        plain.load_state_dict(self._plain_weights())
        shape = (_PROBES, config.preprocess.stack, *spaces.frame_shape)
        noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        probes = ((255 * noise).byte() if plain.takes_pixels else noise).to(self._loop.agent.device)
        with torch.no_grad(), modes_restored(self._online):
            found, expected = self._online.eval()(probes), plain.to(probes.device).eval()(probes)
        is_same = bool((found - expected).abs().max() <= 1e-4 * expected.abs().max())
        self._harmless_hooks, self._hooks_that_matter = (hooks, []) if is_same else ([], hooks)

    def lacking(self, stored: Sequence[str]) -> list[str]:
        """Those of a saved run's edits that the network does not have."""
        return [each for each in stored if each not in self._changed_layers() + self._hooks()]

    def require(self, stored: Sequence[str]) -> None:
        if lacking := self.lacking(stored):
            raise UserError(
                f"When this run was saved, {' and '.join(lacking)}. A file cannot hold that, so "
                "the callback has to make the change again, in on_start or in load_state_dict. "
                "Nothing was changed."
            )

    def _changed_layers(self) -> list[str]:
        if not self._loop.agent.user.has_access:
            return []
        # A parametrized layer is the plain one with other weights.
        now = {
            name: text.removeprefix("Parametrized")
            for name, text in edits.describe_layers(self._online).items()
            if "parametrizations" not in name.split(".")
            if name.partition(".")[0] in self._layers  # no pass reaches one that was only attached
        }
        changed = [name for name in self._layers | now if self._layers.get(name) != now.get(name)]
        outermost = (name for name in changed if name.rpartition(".")[0] not in changed)
        return [f"{name} was {now.get(name, 'removed')}" for name in outermost]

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
