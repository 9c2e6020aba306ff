"""Reads each setting's description: the string under its field, which editors show too."""

import ast
import inspect
import sys
from collections.abc import Iterator
from dataclasses import Field, dataclass, fields, is_dataclass
from functools import cache
from itertools import pairwise
from typing import Any


@dataclass(frozen=True)
class Described:
    key: str  # dotted
    description: str  # one line; empty if the field has none
    field: Field[Any]

    @property
    def is_group(self) -> bool:
        return is_dataclass(self.field.type)


def describe(schema: Any, prefix: str = "") -> Iterator[Described]:
    """The settings of a dataclass, then each of its groups followed by the settings in that."""
    bases: list[Any] = [each for each in reversed(schema.__mro__) if is_dataclass(each)]
    texts = {
        name: text
        for base in bases
        for name, text in _field_strings(base.__module__)[base.__name__].items()
    }
    own = [Described(prefix + each.name, texts.get(each.name, ""), each) for each in fields(schema)]
    yield from (each for each in own if not each.is_group)
    for group in (each for each in own if each.is_group):
        yield group
        yield from describe(group.field.type, f"{group.key}.")


@cache
def _field_strings(module: str) -> dict[str, dict[str, str]]:
    """By class and field. Python keeps no such string, so they come from the source.

    pydantic's `use_attribute_docstrings` would parse it for every class, in every process.
    """
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[module])).body:
        if isinstance(node, ast.ClassDef):
            found[node.name] = {}
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[node.name][name] = " ".join(text.split())
    return found
