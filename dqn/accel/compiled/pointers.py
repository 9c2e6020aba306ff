"""Kernel functions, and the bare pointers and C structs that they take.

Numba counts references to its arrays with atomic operations, and passes each as seven words. In a
kernel, an array here is only its address: `array[index]` and `array[start:]` mean what they do in
NumPy, for an array of one dimension, and nothing checks them.
"""

import operator
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_jitable,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Longs = NDArray[np.int64]
Shorts = NDArray[np.uint16]
Bytes = NDArray[np.uint8]

Function = TypeVar("Function", bound=Callable[..., Any])
Struct = TypeVar("Struct")

ELEMENTS = {Floats: types.float32, Longs: types.int64, Shorts: types.uint16, Bytes: types.uint8}


def kernel(function: Function) -> Function:
    """Compiled into whichever kernel calls it."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function that emits LLVM code in place. An integer constant reaches it as a literal."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(typer))


class Pointer(types.CPointer):  # type: ignore[misc]
    pass


register_model(Pointer)(models.PointerModel)


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_slice(_: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        return array if isinstance(array, Pointer) and index == types.slice2_type else None

    return typer


@lower_builtin(operator.getitem, Pointer, types.slice2_type)  # type: ignore[untyped-decorator]
def _lower_slice(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    start = context.make_helper(builder, signature.args[1], arguments[1]).start
    return builder.gep(arguments[0], [start], inbounds=True)


@instruction
def pointer(_: Any, array: Any) -> Any:
    """The address of a contiguous NumPy array."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return Pointer(array.dtype)(array), emit


@instruction
def address_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ptrtoint(arguments[0], context.get_value_type(types.int64))

    return types.int64(array), emit


def _from_address(element: Any) -> Callable[..., Any]:
    @instruction
    def at(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(Pointer(element)))

        return Pointer(element)(types.int64), emit

    return at


bytes_at, longs_at = _from_address(types.uint8), _from_address(types.int64)


def to_words(struct: Any) -> Longs:
    """A dataclass of integers, arrays and other such, as a C struct. Keep the dataclass alive."""
    words: list[int] = []
    for field in fields(struct):
        value = getattr(struct, field.name)
        if field.type in ELEMENTS:
            if value.dtype.name != ELEMENTS[field.type].name or not value.flags.c_contiguous:
                raise TypeError(f"{field.name} must be contiguous {ELEMENTS[field.type]}")
            words.append(value.ctypes.data)
        else:
            words.extend([value] if field.type in (int, bool) else to_words(value))
    return np.array(words, np.int64)


def reader(struct: type[Struct]) -> Callable[[Longs], Struct]:
    """The function with which a kernel reads `to_words` of such a dataclass."""

    @instruction
    def read(_: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return context.make_array(words)(context, builder, arguments[0]).data

        return _StructPointer(struct)(words), emit

    return read


class _StructPointer(types.Type):  # type: ignore[misc]
    dtype = types.int64

    def __init__(self, struct: Any) -> None:
        super().__init__(struct.__name__)
        self.members: dict[str, tuple[Any, int]] = {}  # each one's type, and its first word
        self.words = 0
        for field in fields(struct):
            if field.type in ELEMENTS:
                member = Pointer(ELEMENTS[field.type])
            else:
                member = types.int64 if field.type in (int, bool) else _StructPointer(field.type)
            self.members[field.name] = member, self.words
            self.words += member.words if isinstance(member, _StructPointer) else 1


register_model(_StructPointer)(models.PointerModel)


@infer_getattr
class _MemberTypes(AttributeTemplate):  # type: ignore[misc]
    key = _StructPointer

    def generic_resolve(self, struct: _StructPointer, name: str) -> Any:
        return struct.members[name][0]


@lower_getattr_generic(_StructPointer)  # type: ignore[untyped-decorator]
def _lower_member(context: Any, builder: Any, struct: Any, address: Any, name: str) -> Any:
    member, word = struct.members[name]
    address = builder.gep(address, [context.get_constant(types.int64, word)], inbounds=True)
    if isinstance(member, _StructPointer):
        return address
    return builder.load(builder.bitcast(address, context.get_value_type(member).as_pointer()))
