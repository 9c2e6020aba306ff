"""The replay buffer: each frame once, with stacks and n-step returns made by indexing.

The ring has a row per vector step and a column per environment, flattened, so the same
environment's next frame is `num_envs` indices on. An entry holds a frame, and the action and reward
that led to it. Past the ring lie one blank frame, which pads an episode's first observations, and a
few spare places for the final frames of truncated episodes, whose place in the ring goes to the
next episode's first frame. So every index starts a real transition, and sampling rejects none.

Indices are chosen on the host (`newest`, `draw`) and read on the device (`observations`,
`transitions`). Reading depends on no Python state that changes, so a CUDA graph can capture it.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqn.environments.vector.interface import StepResult
from dqn.errors import UserError
from dqn.replay.extras import Extras
from dqn.replay.frames import DenseFrames, FrameStore
from dqn.replay.layout import ReplayLayout
from dqn.system.arrays import Array
from dqn.system.transfers import upload

Column = Any  # an array of `array_library`


def array_library(device: torch.device) -> Any:
    """NumPy and torch take the same calls here, and on such small arrays NumPy's are quicker."""
    return np if device.type == "cpu" else torch


def _as_tensor(column: Column) -> Tensor:
    """In the same memory. `torch.as_tensor` would copy it to the default device, if one is set."""
    return column if isinstance(column, Tensor) else torch.from_numpy(column)


class Transitions(NamedTuple):
    """A batch of B transitions, each of up to n steps."""

    observations: Tensor  # [B, stack, *frame_shape], oldest frame first
    actions: Tensor  # int64 [B]
    returns: Tensor  # float32 [B], the discounted sum of the k <= n rewards
    discounts: Tensor  # float32 [B], discount ** k, or 0 after a terminal step
    next_observations: Tensor  # as `observations`, k steps later

    def rows(self, rows: slice) -> "Transitions":
        return Transitions(*(column[rows] for column in self))


class Sequences(NamedTuple):
    """The K steps that follow the start of each of B transitions."""

    observations: Tensor  # [B, 1 + K, stack, *frame_shape]: before the first, and after each
    actions: Tensor  # int64 [B, K]
    rewards: Tensor  # float32 [B, K]
    terminal: Tensor  # bool [B, K]
    valid: Tensor  # bool [B, K]; false past a terminal step or the end of the episode

    def rows(self, rows: slice) -> "Sequences":
        return Sequences(*(column[rows] for column in self))


class Replay:
    def __init__(
        self,
        layout: ReplayLayout,
        discount: float,
        device: torch.device,
        frames: FrameStore | None = None,
    ) -> None:
        self.layout = layout
        self.device = device
        self._vector_steps = 0
        self._truncations = 0
        self._newest_episode_step = np.zeros(layout.num_envs, np.int64)
        self._blank_index = layout.ring_size

        self.frames = frames or DenseFrames(layout, device)
        blank = torch.zeros(1, *layout.frame_shape, dtype=getattr(torch, layout.dtype))
        self.frames.write(self._blank_index, blank)
        self.extras = Extras(layout.ring_size, device)

        xp = self._xp
        zeros, arange = (partial(make, device=str(device)) for make in (xp.zeros, xp.arange))
        self._episode_step = zeros(layout.ring_size, dtype=xp.int64)
        self._actions = zeros(layout.ring_size, dtype=xp.int64)
        self._rewards = zeros(layout.ring_size, dtype=xp.float32)
        self._terminal = zeros(layout.ring_size, dtype=xp.bool)
        # The index of the frame that the action really led to: this one, unless the episode ended.
        self._next_index = zeros(layout.ring_size, dtype=xp.int64)

        self._steps_back = arange(layout.stack - 1, -1, -1)
        self._steps_ahead = arange(1, layout.n_step + 1)
        self._discount_powers = zeros(layout.n_step + 1, dtype=xp.float32)
        self._within_horizon = zeros(layout.n_step, dtype=xp.bool)
        self.set_horizon(layout.n_step, discount)

    def set_horizon(self, n_step: int, discount: float) -> None:
        """For the transitions read from now on. `n_step` is at most the layout's."""
        self.horizon = n_step, discount
        powers = [discount**k for k in range(self.layout.n_step + 1)]
        self._discount_powers[:] = self._xp.asarray(powers)  # in place, for graphs
        self._within_horizon[:] = self._steps_ahead <= n_step

    @property
    def _xp(self) -> Any:
        return array_library(self.device)

    def _as_column(self, tensor: Tensor) -> Column:
        return tensor.numpy() if self._xp is np else tensor

    @property
    def nbytes(self) -> int:
        columns = [*self._columns().values(), self._next_index]
        return self.frames.nbytes + sum(column.nbytes for column in columns)

    def __len__(self) -> int:
        """How many transitions can be drawn."""
        return len(self.complete_vector_steps) * self.layout.num_envs

    def start(self, frames: Array) -> None:
        """Stores the very first frames [E, *frame_shape]."""
        self.frames.write(self._newest_row.start, torch.from_numpy(frames))

    def add(self, actions: NDArray[np.int64], result: StepResult) -> None:
        """Stores a vector step: the actions [E] taken at the `newest` indices, and their result."""
        self._vector_steps += 1
        self._newest_episode_step = np.where(result.ended, 0, self._newest_episode_step + 1)
        row = self._newest_row
        next_index = np.where(result.ended, self._blank_index, np.arange(row.start, row.stop))
        for env, frame in result.final_frames.items():
            next_index[env] = self._store_final_frame(torch.from_numpy(frame))
        self.frames.write(row.start, torch.from_numpy(result.frames))
        self._write(self._episode_step, self._newest_episode_step)
        self._write(self._actions, actions)
        self._write(self._rewards, result.rewards)
        self._write(self._terminal, result.terminal)
        self._write(self._next_index, next_index)

    def last_observations(self) -> tuple[Tensor, Tensor]:
        """Before and after the newest vector step, each [E, stack, *frame_shape]."""
        newest = self.newest().to(self.device)
        after = self.look_up(_as_tensor(self._stacks_after(self._as_column(newest))))
        return self.observations(self._shift(newest, -1)), after

    def amend_newest(self, rewards: Tensor, extras: Mapping[str, Any]) -> None:
        """Replaces the newest vector step's rewards [E], and keeps `extras` [E, ...] with it."""
        if extras and not self.extras.fields and self._vector_steps > 1:
            raise UserError("A callback must give extras from the run's first step on, or never.")
        rows = self.extras.pack(extras, self.layout.num_envs)
        self.extras.column[self._newest_row] = rows
        _as_tensor(self._rewards)[self._newest_row] = rewards.to(self.device)

    def extras_of(self, indices: Tensor) -> Tensor | None:
        """As `Extras.pack` gives them, for the transitions that start at indices int64 [B]."""
        if not self.extras.fields:
            return None
        return self.extras.column[self._shift(indices.to(self.device), 1)]

    @property
    def newest_is_first(self) -> NDArray[np.bool_]:
        """[E]: whether what each environment shows now is the first frame of an episode."""
        is_first: NDArray[np.bool_] = self._newest_episode_step == 0
        return is_first

    def truncate(self, frames: Array) -> None:
        """Ends the unfinished episodes, and puts the first frames of new ones in their place."""
        indices = self.newest()[torch.from_numpy(self._newest_episode_step > 0)].to(self.device)
        for index, frame in zip(indices.tolist(), self.frames.read(indices), strict=True):
            self._next_index[index] = self._store_final_frame(frame)
        self._newest_episode_step[:] = 0
        self._write(self._episode_step, self._newest_episode_step)
        self.frames.write(self._newest_row.start, torch.from_numpy(frames))

    def newest(self) -> Tensor:
        """The indices int64 [E] of the frames that the environments show now."""
        row = self._newest_row
        return torch.arange(row.start, row.stop)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """The indices int64 [count] of transitions drawn uniformly, with replacement."""
        vector_steps, num_envs = self.complete_vector_steps, self.layout.num_envs
        steps = rng.integers(
            vector_steps.start * num_envs, vector_steps.stop * num_envs, size=count
        )
        return torch.from_numpy(steps % self.layout.ring_size)

    def sample(self, count: int, rng: np.random.Generator, device: torch.device) -> Transitions:
        """Drawn uniformly, on any device, for uses other than an update."""
        batch = self.transitions(self.draw(count, rng).to(self.device))
        return Transitions(*(column.to(device) for column in batch))

    def observations(self, indices: Tensor) -> Tensor:
        """The observations [B, stack, *frame_shape] that end at indices int64 [B]."""
        return self.look_up(self.stack_indices(indices))

    def transitions(self, indices: Tensor) -> Transitions:
        """The transitions that start at indices int64 [B]."""
        stacks, *columns, next_stacks = self.indexed_transitions(indices)
        return Transitions._make([self.look_up(stacks), *columns, self.look_up(next_stacks)])

    def stack_indices(self, indices: Tensor) -> Tensor:
        """int64 [B] to [B, stack]: the indices of the frames of each observation."""
        return _as_tensor(self._stacks(self._as_column(indices)))

    def indexed_transitions(self, indices: Tensor) -> Transitions:
        """As `transitions`, with each stack as the indices int64 [B, stack] of its `frames`."""
        first = self._as_column(indices)
        window = self._shift(first[:, None], self._steps_ahead)  # [B, n]
        counts = self._is_reached(window) & self._within_horizon
        length = counts.sum(1)
        rewards = self._rewards[window] * counts * self._discount_powers[:-1]
        returns = _as_tensor(rewards).sum(1)  # NumPy would round the sum differently

        last = self._shift(first, length)
        # A truncation is not terminal: the episode could have gone on, so its value still counts.
        discounts = self._discount_powers[length] * ~self._terminal[last]
        actions = self._actions[window[:, 0]]
        columns = (self._stacks(first), actions, returns, discounts, self._stacks_after(last))
        return Transitions(*map(_as_tensor, columns))

    def sequences(self, indices: Tensor, steps: int) -> Sequences:
        """Those of `steps` steps, at most the layout's `n_step`, from indices int64 [B]."""
        indexed = self.indexed_sequences(indices, steps)
        return indexed._replace(observations=self.look_up(indexed.observations))

    def indexed_sequences(self, indices: Tensor, steps: int) -> Sequences:
        """As `sequences`, with each stack as the indices of its `frames`."""
        first = self._as_column(indices)[:, None]
        window = self._shift(first, self._steps_ahead[:steps])  # [B, K]
        stacks = self._xp.concat([self._stacks(first), self._stacks_after(window)], axis=1)
        columns = (self._actions[window], self._rewards[window], self._terminal[window])
        return Sequences(*map(_as_tensor, (stacks, *columns, self._is_reached(window))))

    def ends_episode(self, indices: Tensor) -> Tensor:
        """bool [B]: whether the step from each of indices int64 [B] was its episode's last."""
        return _as_tensor(self._episode_step[self._shift(self._as_column(indices), 1)] == 0)

    def _stacks(self, indices: Column) -> Column:
        """[...] to [..., stack]. An episode's first frame is padded by itself, or by the blank."""
        xp, episode_step = self._xp, self._episode_step[indices][..., None]
        earlier = self._shift(indices[..., None], -xp.minimum(self._steps_back, episode_step))
        if self.layout.padding == "repeat":
            return earlier
        return xp.where(self._steps_back > episode_step, self._blank_index, earlier)

    def _stacks_after(self, steps: Column) -> Column:
        """[...] to [..., stack]: what the steps that are stored at these indices led to."""
        before = self._stacks(self._shift(steps, -1))
        return self._xp.concat([before[..., 1:], self._next_index[steps][..., None]], axis=-1)

    def _is_reached(self, window: Column) -> Column:
        """Of consecutive steps [B, K]: each is, unless one before it was terminal or the last."""
        stops = self._terminal[window] | (self._episode_step[window] == 0)
        return stops.cumsum(1) == stops

    @property
    def complete_vector_steps(self) -> range:
        """The latest vector steps whose n steps have all been played: those that can be drawn."""
        stop = self._vector_steps + 1 - self.layout.n_step
        return range(max(0, stop - self.layout.capacity_vector_steps), stop)

    def indices_in(self, vector_steps: range) -> Tensor:
        """int64 [T * E], on the host, in the order of their steps."""
        num_envs = self.layout.num_envs
        steps = np.arange(vector_steps.start * num_envs, vector_steps.stop * num_envs)
        return torch.from_numpy(steps % self.layout.ring_size)

    @property
    def held_vector_steps(self) -> range:
        """Vector step 0 is the very first frames."""
        return range(max(0, self._vector_steps + 1 - self.layout.rows), self._vector_steps + 1)

    def export(self, vector_steps: range) -> dict[str, Tensor]:
        """A copy of T held vector steps, as columns [E, T, ...] that fit a ring of any size.

        The keys are those of the stored format. Each environment's frames stay together because
        they compress far better that way.
        """
        indices = self._indices_of(vector_steps)
        next_index = _as_tensor(self._next_index)[indices]
        truncated = next_index > self._blank_index
        rows = {name: column[indices] for name, column in self._columns().items()}
        rows |= {"pictures": self.look_up(indices), "timed_out": truncated}
        rows["timeout_pictures"] = self.frames.read(next_index.T[truncated.T])  # oldest first
        return {name: column.cpu() for name, column in rows.items()}

    def restore(self, first_vector_step: int, rows: Mapping[str, Array]) -> None:
        """Takes back what `export` gave, in order. A smaller ring keeps the newest vector steps."""
        tensors = {name: torch.as_tensor(rows[name], device=self.device) for name in rows}
        vector_steps = range(first_vector_step, first_vector_step + rows["ages"].shape[1])
        excess = max(0, len(vector_steps) - self.layout.rows)
        final_frames = tensors.pop("timeout_pictures")[rows["timed_out"][:, :excess].sum() :]
        tensors = {name: each[:, excess:] for name, each in tensors.items()}
        indices = self._indices_of(vector_steps[excess:])
        self.extras.make_room(rows["extras"].shape[2] if "extras" in rows else 0)
        for name, column in self._columns().items():
            column[indices] = tensors[name]
        for index, row in zip(indices[0].tolist(), tensors["pictures"].unbind(1), strict=True):
            self.frames.write(index, row)
        next_index = indices.masked_fill(tensors["ages"] == 0, self._blank_index)
        _as_tensor(self._next_index)[indices] = next_index
        truncated = indices.T[tensors["timed_out"].T].tolist()
        for index, frame in zip(truncated, final_frames, strict=True):
            self._next_index[index] = self._store_final_frame(frame)
        self._vector_steps, self._newest_episode_step = vector_steps[-1], rows["ages"][:, -1].copy()

    def _columns(self) -> dict[str, Tensor]:
        """By their names in the training state. The tensors share the columns' memory."""
        columns = {
            "ages": self._episode_step,
            "actions": self._actions,
            "rewards": self._rewards,
            "terminal": self._terminal,
            **({"extras": self.extras.column} if self.extras.column.shape[1] else {}),
        }
        return {name: _as_tensor(column) for name, column in columns.items()}

    def _indices_of(self, vector_steps: range) -> Tensor:
        """int64 [E, T]."""
        return self.indices_in(vector_steps).view(-1, self.layout.num_envs).T.to(self.device)

    def _store_final_frame(self, frame: Tensor) -> int:
        """Stores a truncated episode's last frame, and returns its index."""
        index = self._blank_index + 1 + self._truncations % self.layout.spare_size
        self.frames.write(index, frame[None])
        self._truncations += 1
        return index

    @property
    def _newest_row(self) -> slice:
        start = self._vector_steps % self.layout.rows * self.layout.num_envs
        return slice(start, start + self.layout.num_envs)

    def _write(self, column: Column, values: Array) -> None:
        if self._xp is np:
            column[self._newest_row] = values
        else:
            upload(column[self._newest_row], torch.from_numpy(values))

    def _shift(self, indices: Column, steps: Column | int) -> Column:
        """The indices of the same environments, `steps` later."""
        return (indices + steps * self.layout.num_envs) % self.layout.ring_size

    def look_up(self, indices: Tensor) -> Tensor:
        """int64 [...] to [..., *frame_shape]."""
        return self.frames.read(indices.flatten()).view(*indices.shape, *self.layout.frame_shape)
