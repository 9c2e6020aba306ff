"""The agent, with callbacks inside its updates."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from dqn.algorithm.extensions.callbacks import Callback, Update
from dqn.algorithm.learner import Learner
from dqn.config.settings import TrainConfig
from dqn.networks.custom import check_shape
from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Replay, Sequences, Transitions


class HookedAgent(Learner):
    def __init__(
        self, network: QNetwork, replay: Replay, config: TrainConfig, callbacks: Sequence[Callback]
    ) -> None:
        super().__init__(network, replay, config)
        self._callbacks, self._extras = callbacks, nn.ModuleList()
        self._logged: dict[str, Tensor] = {}  # float32 [2]: a sum and its count

    def train_also(self, module: nn.Module) -> None:
        self._extras.append(module.to(self.device))
        self.optimizer.add(each for each in module.parameters() if each.requires_grad)

    def learn(self, weights: Tensor, *columns: Tensor) -> tuple[Tensor, Tensor]:
        """As `Agent.learn`, with the columns of `Sequences` after those of `Transitions`."""
        count = len(Transitions._fields)
        batch, sequences = Transitions(*columns[:count]), Sequences(*columns[count:])
        for callback in self._callbacks:
            batch = callback.transform_batch(batch)
        batches = zip(*(column.split(self._batch_size) for column in batch), strict=True)
        following = zip(*(column.split(self._batch_size) for column in sequences), strict=True)
        self._waiting = zip(batches, following, strict=True)
        return super().learn(weights, *batch)

    def take_logged(self) -> dict[str, list[float]]:
        """What the hooks have logged since the last call: by name, a sum and its count."""
        taken = {name: each.tolist() for name, each in self._logged.items()}
        for each in self._logged.values():
            each.zero_()
        return taken

    def _update(
        self, observations: Tensor, actions: Tensor, targets: Tensor, weights: Tensor
    ) -> tuple[Tensor, Tensor]:
        batch, sequence = next(self._waiting)
        prediction = self._predict(self.online, observations)
        total = losses = self.objective.losses(prediction, actions, targets)
        features = None if prediction.features is None else prediction.features.float()
        whole = Update(
            Transitions(*batch),
            Sequences(*sequence),
            prediction.q_values,
            features,
            self.online,
            self.target,
            self._log,
        )
        updates = [(each, _with_steps(whole, each.sequence_steps)) for each in self._callbacks]
        for callback, update in updates:
            if (extra := callback.extra_loss(update)) is not None:
                if not isinstance(extra, Tensor) or extra.ndim:
                    check_shape(extra, tuple(losses.shape), f"{type(callback).__name__}.extra_loss")
                total = total + extra
        self._descend(total, weights)
        with torch.no_grad():
            for callback, update in updates:
                callback.after_update(update)
        return losses.detach(), prediction.q_values.detach()

    def _log(self, name: str, value: Tensor) -> None:
        if name not in self._logged:
            self._logged[name] = torch.zeros(2, device=self.device)
        self._logged[name][0].add_(torch.as_tensor(value).detach().float().mean())
        self._logged[name][1].add_(1)

    def _saved_modules(self) -> dict[str, nn.Module]:
        return super()._saved_modules() | {"extras": self._extras}

    def _trained_weights(self) -> dict[str, Tensor]:
        extras = self._extras.named_parameters("extras")
        return super()._trained_weights() | {
            name: each for name, each in extras if each.requires_grad
        }


def _with_steps(update: Update, steps: int) -> Update:
    observations, *columns = update.sequence
    sequence = Sequences(observations[:, : 1 + steps], *(each[:, :steps] for each in columns))
    return replace(update, sequence=sequence)
