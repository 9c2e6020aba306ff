"""`dqn.Callback`: where an idea of your own goes (docs/extending.md)."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

from torch import Tensor

from dqn.networks.q_network import QNetwork
from dqn.replay.buffer import Sequences, Transitions


class _LazyFields:
    """A field that takes time to compute is given as a function, and called on first use."""

    def __init__(self, lazy: Mapping[str, Callable[[], object]], **fields: object) -> None:
        vars(self).update(fields, _lazy=lazy)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_lazy", ()):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return vars(self).setdefault(name, self._lazy[name]())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"Assigning to {name!r} would have no effect. Return the new value.")


class Choice(_LazyFields):
    """What E environments show, just before they act."""

    observations: Tensor  # [E, stack, *frame_shape]
    q_values: Tensor  # float32 [E, actions]
    actions: Tensor  # int64 [E]: what the agent would do, exploration included
    is_first: Tensor  # bool [E]: an episode has just begun


class Steps(NamedTuple):
    """One step in each of E environments, as it is stored."""

    observations: Tensor  # [E, stack, *frame_shape]
    actions: Tensor  # int64 [E]
    rewards: Tensor  # float32 [E], as the agent learns from them
    terminal: Tensor  # bool [E]: the return stops here, at game over or at a lost life
    ended: Tensor  # bool [E]: the episode is over, by game over or by the time limit
    next_observations: Tensor  # as `observations`; the newest frame is blank after game over
    extras: dict[str, Any]  # by name, [E, ...]: what comes back in `batch.extras`


class EpisodeRow(NamedTuple):
    """A finished episode, with the columns of `episodes.csv`."""

    step: int
    score: float
    episode_steps: int
    timed_out: bool
    env: int
    seconds: float


class Batch(Transitions):
    """Its `extras` are what `collect` kept with each transition: by name, [B, ...]."""

    extras: dict[str, Tensor]

    @classmethod
    def of(cls, transitions: Transitions, extras: Mapping[str, Tensor]) -> "Batch":
        batch = cls(*transitions)
        batch.extras = dict(extras)
        return batch

    def _replace(self, **changes: Any) -> "Batch":
        extras = changes.pop("extras", self.extras)
        return Batch.of(Transitions(*self)._replace(**changes), extras)

    def rows(self, rows: slice) -> "Batch":
        return Batch.of(super().rows(rows), {name: it[rows] for name, it in self.extras.items()})


class Update(_LazyFields):
    """One gradient step on B transitions."""

    batch: Batch  # as `transform_batch` returned it
    sequence: Sequences  # as stored
    q_values: Tensor  # [B, actions]
    features: Tensor | None  # [B, online.num_features]; None with a whole network of your own
    hidden: Tensor | None  # [B, units], the layer before the output; None in the same case
    targets: Tensor  # y [B], or [B, N] under a distributional head
    losses: Tensor  # [B], the built-in ones
    online: QNetwork
    target: QNetwork
    log: Callable[[str, Tensor], None]  # as `trainer.log`


class Callback:
    """Every method is optional."""

    affects_result = True  # False keeps one that only watches out of the run's name and group
    sequence_steps = 1  # K, of `update.sequence`
    capturable = False  # True lets CUDA graphs capture whatever it adds to an update or a pass
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]  # the constructor's, which name the run

    def __new__(cls, *positional: Any, **keywords: Any) -> Self:
        callback = super().__new__(cls)
        callback._arguments = positional, keywords
        return callback

    def on_start(self, trainer: Any) -> None:
        """At each launch, before any saved state is loaded."""

    def choose_actions(self, trainer: Any, choice: Choice) -> Tensor | None:
        """Before each vector step, exploring or not. It may return other actions, int64 [E]."""
        return None

    def collect(self, trainer: Any, steps: Steps) -> Steps | None:
        """As each vector step is stored. It may return `steps._replace(rewards=, extras=)`."""
        return None

    def on_episode(self, trainer: Any, episode: EpisodeRow) -> None:
        """For each training episode that ends."""

    def on_step(self, trainer: Any) -> None:
        """After each vector step, and its updates."""

    def on_log(self, trainer: Any, scalars: Mapping[str, float]) -> None:
        """With what has just been logged, by TensorBoard tag."""

    def on_evaluation(self, trainer: Any, result: Mapping[str, Any]) -> None:
        """With the same fields as `last_eval` in `summary.json`."""

    def on_end(self, trainer: Any, summary: Mapping[str, Any]) -> None:
        """Once the run has finished, been interrupted or failed."""

    def transform_batch(self, batch: Transitions) -> Transitions:
        """Before the targets are computed. Pixels may come back as bytes, or floats in [0, 1]."""
        return batch

    def loss(self, update: Update) -> Tensor:
        """What takes the place of each transition's built-in loss: [B], or one number for all."""
        return update.losses

    def extra_loss(self, update: Update) -> Tensor | None:
        """What is added to each transition's loss: [B], or one number for all."""
        return None

    def after_update(self, update: Update) -> None:
        """After the optimizer's step, without gradients."""

    def state_dict(self) -> dict[str, Any]:
        """Saved with the run: numbers, text, tensors and arrays, in dicts, lists and tuples."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


def overrides(callback: Callback, *hooks: str) -> bool:
    return any(getattr(type(callback), hook) is not getattr(Callback, hook) for hook in hooks)
