"""Numbers that callbacks keep with each transition, such as a bootstrap mask."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from dqn.errors import UserError

Field = tuple[str, str, tuple[int, ...]]  # its name, its dtype's name, and one transition's shape


class Extras:
    """All of a transition's are one row of bytes, so any type comes back exactly as it went in."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.fields: list[Field] = []
        self.column = torch.zeros(size, 0, dtype=torch.uint8, device=device)

    def pack(self, values: Mapping[str, Any], count: int) -> Tensor:
        """From [count, ...] by name, to uint8 [count, bytes]. The first call fixes the fields."""
        tensors = {name: torch.as_tensor(values[name]).detach() for name in sorted(values)}
        for name, each in tensors.items():
            if each.shape[:1] != (count,):
                raise UserError(
                    f"extras[{name!r}] has shape {list(each.shape)}. It needs a row for each of "
                    f"the {count} environments."
                )
        fields = [
            (name, str(each.dtype).removeprefix("torch."), tuple(each.shape[1:]))
            for name, each in tensors.items()
        ]
        if fields != self.fields:
            if self.fields:
                raise UserError(
                    f"A transition's extras were {self.fields}, and are now {fields}. Give the "
                    "same names, types and shapes at every step."
                )
            self.declare_as_stored(fields)
        rows = [each.reshape(count, -1).contiguous().view(torch.uint8) for each in tensors.values()]
        return torch.cat([self.column[:count, :0], *(it.to(self.column.device) for it in rows)], 1)

    def unpack(self, rows: Tensor) -> dict[str, Tensor]:
        """The inverse of `pack`."""
        parts = rows.split([_bytes_of(each) for each in self.fields], dim=1)
        return {
            name: part.flatten().clone().view(getattr(torch, dtype)).view(len(rows), *shape)
            for (name, dtype, shape), part in zip(self.fields, parts, strict=True)
        }

    def declare_as_stored(self, fields: Sequence[Sequence[Any]]) -> None:
        self.fields = [(name, dtype, tuple(shape)) for name, dtype, shape in fields]
        self.make_room(sum(map(_bytes_of, self.fields)))

    def make_room(self, width_bytes: int) -> None:
        if self.column.shape[1] != width_bytes:
            self.column = self.column.new_zeros(len(self.column), width_bytes)


def _bytes_of(field: Field) -> int:
    dtype: torch.dtype = getattr(torch, field[1])
    return dtype.itemsize * math.prod(field[2])
