"""Replay memory: each picture once, with stacks and n-step returns made by indexing.

The ring has a row per turn and a column per environment, flattened into *slots*, so the next
picture of the same environment is `num_envs` slots on. A slot holds a picture and the action and
reward that led to it. Past the ring lie one blank picture, which pads the first stacks of a game,
and a few spare slots for the last pictures of timed-out games, whose place in the ring goes to the
first picture of the next game. So every slot starts a real transition, and sampling rejects none.

Slots are chosen on the host (`newest`, `draw`) and read on the device (`stacks`, `transitions`).
The reading depends on no Python state that changes, so a CUDA graph can capture it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dqn.arrays import Array
from dqn.environments.vector.interface import Outcome


class Transitions(NamedTuple):
    """A batch of B transitions, each of up to n steps."""

    stacks: Tensor  # [B, stack, *picture_shape], oldest picture first
    actions: Tensor  # int64 [B]
    returns: Tensor  # float32 [B], the discounted sum of the k <= n rewards
    discounts: Tensor  # float32 [B], discount ** k, or 0 after a terminal step
    next_stacks: Tensor  # as `stacks`, k steps later


@dataclass(frozen=True)
class ReplayLayout:
    """Everything that sets the size of a replay memory."""

    capacity: int  # transitions, rounded up to whole turns
    num_envs: int
    picture_shape: tuple[int, ...]
    stack: int
    n_step: int
    min_timeout_steps: int  # no game times out sooner
    dtype: str = "uint8"
    padding: str = "zero"
    max_cuts: int = 0  # calls of `Replay.cut`, over the whole run

    @property
    def picture_bytes(self) -> int:
        return math.prod(self.picture_shape) * np.dtype(self.dtype).itemsize

    @property
    def capacity_turns(self) -> int:
        return -(-self.capacity // self.num_envs)

    @property
    def rows(self) -> int:
        # The oldest transition needs the pictures before it, and the newest the n after it.
        return self.capacity_turns + self.stack - 1 + self.n_step

    @property
    def ring_slots(self) -> int:
        return self.rows * self.num_envs

    @property
    def spare_slots(self) -> int:
        """The most time-outs that the ring can hold at once."""
        return (-(-self.rows // self.min_timeout_steps) + self.max_cuts) * self.num_envs


class Replay:
    def __init__(self, layout: ReplayLayout, discount: float, device: torch.device) -> None:
        self.layout = layout
        self.device = device
        self._turns = 0
        self._timeouts = 0
        self._episode_steps = np.zeros(layout.num_envs, np.int64)
        self._blank_slot = layout.ring_slots

        slots = layout.ring_slots
        shape = (slots + 1 + layout.spare_slots, *layout.picture_shape)
        self._pictures = torch.empty(shape, dtype=getattr(torch, layout.dtype), device=device)
        self._pictures[self._blank_slot] = 0
        self._ages = torch.zeros(slots, dtype=torch.int64, device=device)  # steps into the game
        self._actions = torch.zeros(slots, dtype=torch.int64, device=device)
        self._rewards = torch.zeros(slots, dtype=torch.float32, device=device)
        self._terminal = torch.zeros(slots, dtype=torch.bool, device=device)
        # The slot of the picture that the action really led to: this one, unless the game ended.
        self._led_to = torch.zeros(slots, dtype=torch.int64, device=device)

        # Made on the host: on `meta`, where replay is sized, `arange` would import SymPy.
        self._steps_back = torch.arange(layout.stack - 1, -1, -1).to(device)
        self._steps_ahead = torch.arange(1, layout.n_step + 1).to(device)
        powers = [discount**k for k in range(layout.n_step + 1)]
        self._discount_powers = torch.tensor(powers, dtype=torch.float32, device=device)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in vars(self).values() if isinstance(part, Tensor))

    def occupy_memory(self) -> None:
        """Until a page is written to, the system counts it as free."""
        self._pictures.zero_()

    def __len__(self) -> int:
        """How many transitions can be drawn."""
        return len(self.complete_turns) * self.layout.num_envs

    def start(self, pictures: Array) -> None:
        """Stores the very first pictures [E, *picture_shape]."""
        self._write(self._pictures, pictures)

    def add(self, actions: NDArray[np.int64], outcome: Outcome) -> None:
        """Stores one turn: the actions [E] taken at the `newest` slots, and what came of them."""
        self._turns += 1
        self._episode_steps = np.where(outcome.ended, 0, self._episode_steps + 1)
        led_to = np.where(outcome.ended, self._blank_slot, self.newest().numpy())
        for env, picture in outcome.timeout_pictures.items():
            led_to[env] = self._keep_aside(torch.from_numpy(picture))
        self._write(self._pictures, outcome.pictures)
        self._write(self._ages, self._episode_steps)
        self._write(self._actions, actions)
        self._write(self._rewards, outcome.rewards)
        self._write(self._terminal, outcome.terminal)
        self._write(self._led_to, led_to)

    def cut(self, pictures: Array) -> None:
        """Times out the games in flight, and puts the first pictures of new ones in their place."""
        for slot in self.newest().numpy()[self._episode_steps > 0].tolist():
            self._led_to[slot] = self._keep_aside(self._pictures[slot])
        self._episode_steps[:] = 0
        self._write(self._ages, self._episode_steps)
        self._write(self._pictures, pictures)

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
        stacks, next_stacks = self._look_up(batch.stacks), self._look_up(batch.next_stacks)
        return batch._replace(stacks=stacks, next_stacks=next_stacks)

    @property
    def frames(self) -> Tensor:
        """[slots, *picture_shape], for a learner that reads them in place."""
        return self._pictures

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
        # A step counts unless one before it was terminal or ended the game.
        stops = (self._terminal[window] | (self._ages[window] == 0)).long()
        counts = stops.cumsum(dim=1) == stops
        length = counts.sum(dim=1)
        returns = (self._rewards[window] * counts * self._discount_powers[:-1]).sum(dim=1)

        last = self._shift(slots, length)
        # A time-out is not terminal: the game could have gone on, so its value still counts.
        discounts = self._discount_powers[length] * ~self._terminal[last]
        stack_before_last = self.stack_slots(self._shift(last, -1))
        next_slots = torch.cat([stack_before_last[:, 1:], self._led_to[last][:, None]], dim=1)
        actions = self._actions[window[:, 0]]
        return Transitions(self.stack_slots(slots), actions, returns, discounts, next_slots)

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
        rows["timeout_pictures"] = self._pictures[led_to.T[timed_out.T]]  # oldest first
        return {name: column.cpu() for name, column in rows.items()}

    def restore(self, first_turn: int, rows: Mapping[str, Array]) -> None:
        """Takes back what `export` gave, in order, into a ring no smaller than it came from."""
        tensors = {name: torch.as_tensor(rows[name], device=self.device) for name in rows}
        turns = range(first_turn, first_turn + rows["ages"].shape[1])
        slots = self._slots_of(turns)
        for name, column in (self._columns() | {"pictures": self._pictures}).items():
            column[slots] = tensors[name]
        self._led_to[slots] = slots.masked_fill(tensors["ages"] == 0, self._blank_slot)
        timed_out = slots.T[tensors["timed_out"].T].tolist()
        for slot, picture in zip(timed_out, tensors["timeout_pictures"], strict=True):
            self._led_to[slot] = self._keep_aside(picture)
        self._turns, self._episode_steps = turns[-1], rows["ages"][:, -1].copy()

    def _columns(self) -> dict[str, Tensor]:
        names = ("ages", "actions", "rewards", "terminal")
        return {name: getattr(self, f"_{name}") for name in names}

    def _slots_of(self, turns: range) -> Tensor:
        """int64 [E, T]."""
        envs = torch.arange(self.layout.num_envs, device=self.device)
        return self._shift(envs[:, None], torch.arange(turns.start, turns.stop, device=self.device))

    def _keep_aside(self, picture: Tensor) -> int:
        """Stores a timed-out game's last picture, and returns its slot."""
        slot = self._blank_slot + 1 + self._timeouts % self.layout.spare_slots
        self._pictures[slot].copy_(picture)
        self._timeouts += 1
        return slot

    @property
    def _newest_row(self) -> slice:
        start = self._turns % self.layout.rows * self.layout.num_envs
        return slice(start, start + self.layout.num_envs)

    def _write(self, column: Tensor, values: NDArray[np.generic]) -> None:
        column[self._newest_row].copy_(torch.from_numpy(values))

    def _shift(self, slots: Tensor, steps: Tensor | int) -> Tensor:
        """The slots of the same environments, `steps` later."""
        return (slots + steps * self.layout.num_envs) % self.layout.ring_slots

    def _look_up(self, slots: Tensor) -> Tensor:
        """int64 [B, stack] to [B, stack, *picture_shape]."""
        pictures = self._pictures.index_select(0, slots.flatten())
        return pictures.view(*slots.shape, *self.layout.picture_shape)
