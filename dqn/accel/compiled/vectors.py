"""Vectors of float32 that stay in registers, and operations on bit masks.

A vector's length is a constant multiple of `LANES`. It takes `+ - *` with another, or with a
float32. LLVM maps each 16 lanes to the registers that the CPU has.
"""

import operator
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from dqn.accel.compiled.pointers import Floats, instruction, kernel
from dqn.accel.compiled.structs import BLOCK_ROWS, LANES, QUAD

_I1, _I32, _I64 = ir.IntType(1), ir.IntType(32), ir.IntType(64)
_PART = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_PART, None)
_FUSE = ("contract",)  # a product and a sum may be one instruction; nothing is reordered
_ESTIMATE = ("afn", "arcp", "contract", "ninf", "nsz")


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, length: int) -> None:
        self.parts = length // LANES
        super().__init__(f"Vector{length}")


@register_model(Vector)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    # An array of parts, since LLVM takes a vector of 48 or 96 apart into single numbers.
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(_PART, vector.parts))


def emitting(result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """What an `instruction` returns, given `emit(builder, *values)`."""
    return result(*arguments), lambda _context, builder, _signature, values: emit(builder, *values)


def call(builder: Any, name: str, result: Any, *arguments: Any, flags: Any = ()) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        get_or_insert_function(builder.module, signature, name), arguments, fastmath=flags
    )


def join(builder: Any, parts: list[Any]) -> Any:
    vector = ir.Constant(ir.ArrayType(_PART, len(parts)), None)
    for index, part in enumerate(parts):
        vector = builder.insert_value(vector, part, index)
    return vector


def as_bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), _I64)


def _split(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_value(vector, index) for index in range(vector.type.count)]


def _repeat(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, count), None), value, _I32(0)
    )
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(_I32, count), None))


def _addresses(builder: Any, array: Any, count: int) -> list[Any]:
    first = builder.bitcast(array, _PART.as_pointer())
    return [builder.gep(first, [_I64(index)], inbounds=True) for index in range(count)]


def _define(operation: Any, name: str) -> None:
    @type_callable(operation)  # type: ignore[untyped-decorator]
    def _(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            return left if isinstance(left, Vector) and right in (left, types.float32) else None

        return typer

    @lower_builtin(operation, Vector, Vector)  # type: ignore[untyped-decorator]
    @lower_builtin(operation, Vector, types.float32)  # type: ignore[untyped-decorator]
    def _(_: Any, builder: Any, signature: Any, values: Any) -> Any:
        lefts = _split(builder, values[0])
        if isinstance(signature.args[1], Vector):
            rights = _split(builder, values[1])
        else:
            rights = [_repeat(builder, values[1], LANES)] * len(lefts)
        pairs = zip(lefts, rights, strict=True)
        return join(builder, [getattr(builder, name)(*pair, flags=_FUSE) for pair in pairs])


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")


@instruction
def zeros(_: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    vector = Vector(length.literal_value)
    return emitting(vector, (length,), lambda builder, _: join(builder, [_ZERO] * vector.parts))


@instruction
def load(_: Any, array: Any, length: Any) -> Any:
    if not isinstance(length, types.IntegerLiteral):
        return None
    vector = Vector(length.literal_value)

    def emit(builder: Any, address: Any, _: Any) -> Any:
        addresses = _addresses(builder, address, vector.parts)
        return join(builder, [builder.load(each, align=4) for each in addresses])

    return emitting(vector, (array, length), emit)


@instruction
def store(_: Any, array: Any, vector: Any) -> Any:
    def emit(builder: Any, address: Any, value: Any) -> None:
        addresses = _addresses(builder, address, vector.parts)
        for part, each in zip(_split(builder, value), addresses, strict=True):
            builder.store(part, each, align=4)

    return emitting(types.void, (array, vector), emit)


@kernel
def clear(array: Floats, length: int) -> None:
    for index in range(length // LANES):
        store(array[index * LANES :], zeros(LANES))


@kernel
def add_to(sums: Floats, terms: Floats, length: int) -> None:
    for index in range(length // LANES):
        at = index * LANES
        store(sums[at:], load(sums[at:], LANES) + load(terms[at:], LANES))


def _elementwise(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    @instruction
    def apply(_: Any, vector: Any) -> Any:
        def emit(builder: Any, value: Any) -> Any:
            return join(builder, [function(builder, part) for part in _split(builder, value)])

        return emitting(vector, (vector,), emit)

    return apply


def _is_positive(builder: Any, part: Any) -> Any:
    return builder.fcmp_unordered(">", part, _ZERO)  # true of NaN, so that divergence shows


def _over(builder: Any, numerator: Any, denominator: Any) -> Any:
    return builder.fdiv(numerator, denominator, flags=_ESTIMATE)


def _inverse_root(builder: Any, part: Any) -> Any:
    root = call(builder, "llvm.sqrt.v16f32", _PART, part, flags=_ESTIMATE)
    return _over(builder, _PART([1.0] * LANES), root)


# These two take positive numbers. A CPU's divider would be the slowest part of an optimizer,
# so where there is an estimate they take that, with a step of Newton's method: good to about 2e-7.
inverse_root = _elementwise(_inverse_root)
inverse = _elementwise(lambda builder, part: _over(builder, _PART([1.0] * LANES), part))
absolute = _elementwise(lambda builder, part: call(builder, "llvm.fabs.v16f32", _PART, part))
relu = _elementwise(lambda builder, part: builder.select(_is_positive(builder, part), part, _ZERO))


@instruction
def positive_bits(_: Any, vector: Any) -> Any:
    """A bit for each of 16 lanes."""

    def emit(builder: Any, value: Any) -> Any:
        [part] = _split(builder, value)
        return as_bits(builder, _is_positive(builder, part))

    return emitting(types.int64, (vector,), emit)


@instruction
def keep(_: Any, bits: Any, vector: Any) -> Any:
    """16 lanes, with zero in those whose bit is not set."""

    def emit(builder: Any, mask: Any, value: Any) -> Any:
        [part] = _split(builder, value)
        flags = builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), ir.VectorType(_I1, LANES))
        return join(builder, [builder.select(flags, part, _ZERO)])

    return emitting(vector, (bits, vector), emit)


@instruction
def fold(_: Any, vector: Any) -> Any:
    """The sum of its parts: 16 lanes."""

    def emit(builder: Any, value: Any) -> Any:
        parts = _split(builder, value)
        return join(builder, [reduce(lambda a, b: builder.fadd(a, b, flags=_FUSE), parts)])

    return emitting(Vector(LANES), (vector,), emit)


def _pick(builder: Any, left: Any, right: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(left, right, ir.VectorType(_I32, len(picks))(picks))


def _halve(builder: Any, vector: Any, length: int) -> Any:
    """Adds the two halves of 16 lanes together until `length` are left."""
    [part] = _split(builder, vector)
    while (count := part.type.count) > length:
        halves = (range(count // 2), range(count // 2, count))
        part = builder.fadd(*[_pick(builder, part, part, lanes) for lanes in halves])
    return part


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of 16 lanes."""

    def emit(builder: Any, value: Any) -> Any:
        return builder.extract_element(_halve(builder, value, 1), _I32(0))

    return emitting(types.float32, (vector,), emit)


@instruction
def add_to_quad(_: Any, array: Any, vector: Any) -> Any:
    """Adds 16 lanes to an array's first four numbers, which then have their sum among them."""

    def emit(builder: Any, address: Any, value: Any) -> None:
        quad = _halve(builder, value, QUAD)
        address = builder.bitcast(address, quad.type.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=4), quad), address, align=4)

    return emitting(types.void, (array, vector), emit)


@instruction
def quad_totals(_: Any, vector: Any) -> Any:
    """From 64 lanes, the sum of each four."""

    def emit(builder: Any, value: Any) -> Any:
        def add_neighbours(left: Any, right: Any) -> Any:
            sides = (_pick(builder, left, right, range(odd, 2 * LANES, 2)) for odd in range(2))
            return builder.fadd(*sides)

        a, b, c, d = _split(builder, value)
        return join(builder, [add_neighbours(add_neighbours(a, b), add_neighbours(c, d))])

    return emitting(Vector(LANES), (vector,), emit)


@instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest bit that is set. One must be."""
    return emitting(types.int64, (bits,), lambda builder, mask: builder.cttz(mask, _I1(1)))


@instruction
def column_bits(_: Any, masks: Any, column: Any) -> Any:
    """From `BLOCK_ROWS` masks uint16, that bit of each."""

    def emit(builder: Any, address: Any, index: Any) -> Any:
        kind = ir.VectorType(ir.IntType(16), BLOCK_ROWS)
        rows = builder.load(builder.bitcast(address, kind.as_pointer()), align=2)
        bit = _repeat(builder, builder.trunc(builder.shl(_I64(1), index), kind.element), BLOCK_ROWS)
        return as_bits(builder, builder.icmp_unsigned("!=", builder.and_(rows, bit), kind(None)))

    return emitting(types.int64, (masks, column), emit)


@instruction
def prefetch(_: Any, address: Any) -> Any:
    """Asks for a cache line, as far as the second level. Any address will do."""

    def emit(builder: Any, integer: Any) -> None:
        as_bytes = builder.inttoptr(integer, ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), as_bytes, _I32(0), _I32(2), _I32(1))

    return emitting(types.void, (address,), emit)
