"""Replay memory: each picture once, with stacks and n-step returns made by indexing.

The ring has a row per turn and a column per environment, flattened into *slots*, so the next
picture of the same environment is `num_envs` slots on. A slot holds a picture and the action and
reward that led to it. Past the ring lie one blank picture, which pads the first stacks of a game,
and a few spare slots for the last pictures of timed-out games, whose place in the ring goes to the
first picture of the next game. So every slot starts a real transition, and sampling rejects none.

Slots are chosen on the host (`newest`, `draw`) and read on the device (`stacks`, `transitions`).
The reading depends on no Python state that changes, so a CUDA graph can capture it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqn.accel.transfers import upload
from dqn.arrays import Array
from dqn.environments.vector.interface import Outcome
from dqn.replay.frames import DenseFrames, FrameStore
from dqn.replay.layout import ReplayLayout


class Transitions(NamedTuple):
    """A batch of B transitions, each of up to n steps."""

    observations: Tensor  # [B, stack, *picture_shape], oldest picture first
    actions: Tensor  # int64 [B]
    returns: Tensor  # float32 [B], the discounted sum of the k <= n rewards
    discounts: Tensor  # float32 [B], discount ** k, or 0 after a terminal step
    next_observations: Tensor  # as `observations`, k steps later


class Sequences(NamedTuple):
    """The K steps that follow the start of each of B transitions."""

    observations: Tensor  # [B, 1 + K, stack, *picture_shape]: before the first, and after each
    actions: Tensor  # int64 [B, K]
    rewards: Tensor  # float32 [B, K]
    terminal: Tensor  # bool [B, K]
    valid: Tensor  # bool [B, K]; false past a terminal step or the end of the episode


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
        self._turns = 0
        self._timeouts = 0
        self._episode_steps = np.zeros(layout.num_envs, np.int64)
        self._blank_slot = layout.ring_slots

        slots = layout.ring_slots
        self.frames = frames or DenseFrames(layout, device)
        blank = torch.zeros(1, *layout.picture_shape, dtype=getattr(torch, layout.dtype))
        self.frames.write(self._blank_slot, blank)
        self._ages = torch.zeros(slots, dtype=torch.int64, device=device)  # steps into the game
        self._actions = torch.zeros(slots, dtype=torch.int64, device=device)
        self._rewards = torch.zeros(slots, dtype=torch.float32, device=device)
        self._terminal = torch.zeros(slots, dtype=torch.bool, device=device)
        # The slot of the picture that the action really led to: this one, unless the game ended.
        self._led_to = torch.zeros(slots, dtype=torch.int64, device=device)

        self._steps_back = torch.arange(layout.stack - 1, -1, -1).to(device)
        self._steps_ahead = torch.arange(1, layout.n_step + 1).to(device)
        self._discount_powers = torch.zeros(layout.n_step + 1, device=device)
        self._within_horizon = torch.zeros(layout.n_step, dtype=torch.bool, device=device)
        self.set_horizon(layout.n_step, discount)

    def set_horizon(self, n_step: int, discount: float) -> None:
        """For the transitions read from now on. `n_step` is at most the layout's."""
        self.horizon = n_step, discount
        powers = [discount**k for k in range(self.layout.n_step + 1)]
        self._discount_powers.copy_(torch.tensor(powers))  # in place, for graphs
        self._within_horizon.copy_(self._steps_ahead <= n_step)

    @property
    def nbytes(self) -> int:
        columns = [*self._columns().values(), self._led_to]
        return self.frames.nbytes + sum(column.nbytes for column in columns)

    def __len__(self) -> int:
        """How many transitions can be drawn."""
        return len(self.complete_turns) * self.layout.num_envs

    def start(self, pictures: Array) -> None:
        """Stores the very first pictures [E, *picture_shape]."""
        self.frames.write(self._newest_row.start, torch.from_numpy(pictures))

    def add(self, actions: NDArray[np.int64], outcome: Outcome) -> None:
        """Stores one turn: the actions [E] taken at the `newest` slots, and what came of them."""
        self._turns += 1
        self._episode_steps = np.where(outcome.ended, 0, self._episode_steps + 1)
        led_to = np.where(outcome.ended, self._blank_slot, self.newest().numpy())
        for env, picture in outcome.timeout_pictures.items():
            led_to[env] = self._keep_aside(torch.from_numpy(picture))
        self.frames.write(self._newest_row.start, torch.from_numpy(outcome.pictures))
        self._write(self._ages, self._episode_steps)
        self._write(self._actions, actions)
        self._write(self._rewards, outcome.rewards)
        self._write(self._terminal, outcome.terminal)
        self._write(self._led_to, led_to)

    def cut(self, pictures: Array) -> None:
        """Times out the games in flight, and puts the first pictures of new ones in their place."""
        slots = self.newest()[torch.from_numpy(self._episode_steps > 0)].to(self.device)
        for slot, picture in zip(slots.tolist(), self.frames.read(slots), strict=True):
            self._led_to[slot] = self._keep_aside(picture)
        self._episode_steps[:] = 0
        self._write(self._ages, self._episode_steps)
        self.frames.write(self._newest_row.start, torch.from_numpy(pictures))

    def newest(self) -> Tensor:
        """The slots int64 [E] of the pictures that the environments show now."""
        return torch.arange(self._newest_row.start, self._newest_row.stop)

    def draw(self, count: int, rng: np.random.Generator) -> Tensor:
        """The slots int64 [count] of transitions drawn uniformly, with replacement."""
        turns, num_envs = self.complete_turns, self.layout.num_envs
        steps = rng.integers(turns.start * num_envs, turns.stop * num_envs, size=count)
        return torch.from_numpy(steps % self.layout.ring_slots)

    def stacks(self, slots: Tensor) -> Tensor:
        """The stacks [B, stack, *picture_shape] that end at slots int64 [B]."""
        return self._look_up(self.stack_slots(slots))

    def transitions(self, slots: Tensor) -> Transitions:
        """The transitions that start at slots int64 [B]."""
        batch = self.indexed_transitions(slots)
        stacks, next_stacks = (
            self._look_up(batch.observations),
            self._look_up(batch.next_observations),
        )
        return batch._replace(observations=stacks, next_observations=next_stacks)

    def stack_slots(self, slots: Tensor) -> Tensor:
        """int64 [B] to [B, stack]. Before a game's first picture comes itself, or the blank one."""
        ages = self._ages[slots][:, None]
        earlier = self._shift(slots[:, None], -torch.minimum(self._steps_back, ages))
        if self.layout.padding == "repeat":
            return earlier
        return earlier.masked_fill(self._steps_back > ages, self._blank_slot)

    def indexed_transitions(self, slots: Tensor) -> Transitions:
        """As `transitions`, with each stack as the slots int64 [B, stack] of its `frames`."""
        window = self._shift(slots[:, None], self._steps_ahead)  # [B, n]
        counts = self._is_reached(window) & self._within_horizon
        length = counts.sum(dim=1)
        returns = (self._rewards[window] * counts * self._discount_powers[:-1]).sum(dim=1)

        last = self._shift(slots, length)
        # A time-out is not terminal: the game could have gone on, so its value still counts.
        discounts = self._discount_powers[length] * ~self._terminal[last]
        actions = self._actions[window[:, 0]]
        return Transitions(
            self.stack_slots(slots), actions, returns, discounts, self._stack_after(last)
        )

    def sequences(self, slots: Tensor, steps: int) -> Sequences:
        """Those of `steps` steps, at most the layout's `n_step`, that start at slots int64 [B]."""
        window = self._shift(slots[:, None], self._steps_ahead[:steps])  # [B, K]
        later = self._stack_after(window.flatten()).unflatten(0, window.shape)
        observations = self._look_up(torch.cat([self.stack_slots(slots)[:, None], later], dim=1))
        columns = (self._actions[window], self._rewards[window], self._terminal[window])
        return Sequences(observations, *columns, self._is_reached(window))

    def _is_reached(self, window: Tensor) -> Tensor:
        """Of consecutive steps [B, K]: each is, unless one before it was terminal or the last."""
        stops = (self._terminal[window] | (self._ages[window] == 0)).long()
        return stops.cumsum(dim=1) == stops

    def _stack_after(self, steps: Tensor) -> Tensor:
        """The slots [B, stack] of what the steps stored at slots [B] led to."""
        before = self.stack_slots(self._shift(steps, -1))
        return torch.cat([before[:, 1:], self._led_to[steps][:, None]], dim=1)

    @property
    def complete_turns(self) -> range:
        """The latest turns whose n steps have all been played: those that can be drawn."""
        stop = self._turns + 1 - self.layout.n_step
        return range(max(0, stop - self.layout.capacity_turns), stop)

    def slots_in(self, turns: range) -> Tensor:
        """int64 [T * E], on the host, in the order of their steps."""
        steps = turns.start * self.layout.num_envs + torch.arange(len(turns) * self.layout.num_envs)
        return steps % self.layout.ring_slots

    @property
    def held_turns(self) -> range:
        """Turn 0 is the very first pictures."""
        return range(max(0, self._turns + 1 - self.layout.rows), self._turns + 1)

    def export(self, turns: range) -> dict[str, Tensor]:
        """A copy of T of the `held_turns`, as columns [E, T, ...] that fit a ring of any size.

        Each environment's pictures stay together because they compress far better that way.
        """
        slots = self._slots_of(turns)
        led_to = self._led_to[slots]
        timed_out = led_to > self._blank_slot
        rows = {name: column[slots] for name, column in self._columns().items()}
        rows |= {"pictures": self._look_up(slots), "timed_out": timed_out}
        rows["timeout_pictures"] = self.frames.read(led_to.T[timed_out.T])  # oldest first
        return {name: column.cpu() for name, column in rows.items()}

    def restore(self, first_turn: int, rows: Mapping[str, Array]) -> None:
        """Takes back what `export` gave, in order. A smaller ring keeps the newest turns."""
        tensors = {name: torch.as_tensor(rows[name], device=self.device) for name in rows}
        turns = range(first_turn, first_turn + rows["ages"].shape[1])
        last_pictures = tensors.pop("timeout_pictures")
        if (excess := len(turns) - self.layout.rows) > 0:
            last_pictures = last_pictures[int(tensors["timed_out"][:, :excess].sum()) :]
            turns, tensors = turns[excess:], {k: each[:, excess:] for k, each in tensors.items()}
        slots = self._slots_of(turns)
        for name, column in self._columns().items():
            column[slots] = tensors[name]
        for first_slot, row in zip(slots[0].tolist(), tensors["pictures"].unbind(1), strict=True):
            self.frames.write(first_slot, row)
        self._led_to[slots] = slots.masked_fill(tensors["ages"] == 0, self._blank_slot)
        timed_out = slots.T[tensors["timed_out"].T].tolist()
        for slot, picture in zip(timed_out, last_pictures, strict=True):
            self._led_to[slot] = self._keep_aside(picture)
        self._turns, self._episode_steps = turns[-1], rows["ages"][:, -1].copy()

    def _columns(self) -> dict[str, Tensor]:
        """By their names in the training state."""
        return {
            "ages": self._ages,
            "actions": self._actions,
            "rewards": self._rewards,
            "terminal": self._terminal,
        }

    def _slots_of(self, turns: range) -> Tensor:
        """int64 [E, T]."""
        envs = torch.arange(self.layout.num_envs, device=self.device)
        return self._shift(envs[:, None], torch.arange(turns.start, turns.stop, device=self.device))

    def _keep_aside(self, picture: Tensor) -> int:
        """Stores a timed-out game's last picture, and returns its slot."""
        slot = self._blank_slot + 1 + self._timeouts % self.layout.spare_slots
        self.frames.write(slot, picture[None])
        self._timeouts += 1
        return slot

    @property
    def _newest_row(self) -> slice:
        start = self._turns % self.layout.rows * self.layout.num_envs
        return slice(start, start + self.layout.num_envs)

    def _write(self, column: Tensor, values: NDArray[np.generic]) -> None:
        upload(column[self._newest_row], torch.from_numpy(values))

    def _shift(self, slots: Tensor, steps: Tensor | int) -> Tensor:
        """The slots of the same environments, `steps` later."""
        return (slots + steps * self.layout.num_envs) % self.layout.ring_slots

    def _look_up(self, slots: Tensor) -> Tensor:
        """int64 [...] to [..., *picture_shape]."""
        return self.frames.read(slots.flatten()).view(*slots.shape, *self.layout.picture_shape)
