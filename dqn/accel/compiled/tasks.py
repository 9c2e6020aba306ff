"""How threads share one call of a kernel.

A kernel is a series of *stages*, and a stage is a number of tasks that write to different places.
Each thread takes the next free task, so one that starts late, or loses its core to the emulator,
holds up little. No result depends on which thread did a task, or on how many there are.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model

from dqn.accel.compiled.pointers import Pointer, instruction
from dqn.accel.compiled.vectors import call
from dqn.system.native import YIELD_FUNCTION

_COUNTERS = 2  # for each stage: its tasks that have been claimed, and finished
PROGRESS_LENGTH = 16 * _COUNTERS
_I64 = ir.IntType(64)


class _Tasks(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Tasks", types.int64)


@register_model(_Tasks)
class _Model(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Tasks) -> None:
        members = [("claimed", Pointer(types.int64)), ("count", types.int64)]
        super().__init__(manager, kind, [*members, ("has_task", Pointer(types.int64))])


@instruction
def tasks(_: Any, progress: Any, stage: Any, count: Any) -> Any:
    """This thread's share of `range(count)`. The loop ends when every thread's are finished."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        claimed = builder.gep(arguments[0], [builder.mul(arguments[1], _I64(_COUNTERS))])
        has_task = cgutils.alloca_once_value(builder, _I64(0))
        return cgutils.make_anonymous_struct(builder, [claimed, arguments[2], has_task])

    return _Tasks()(progress, types.int64, types.int64), emit


@lower_builtin("iternext", _Tasks)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.UNTRACKED)  # type: ignore[untyped-decorator]
def _next_task(_: Any, builder: Any, _signature: Any, arguments: Any, result: Any) -> None:
    claimed, count, has_task = cgutils.unpack_tuple(builder, arguments[0], 3)
    finished = builder.gep(claimed, [_I64(1)])
    builder.atomic_rmw("add", finished, builder.load(has_task), "acq_rel")
    task = builder.atomic_rmw("add", claimed, _I64(1), "acq_rel")
    is_free = builder.icmp_signed("<", task, count)
    builder.store(builder.zext(is_free, _I64), has_task)

    check, wait, done = (builder.append_basic_block() for _ in range(3))
    builder.cbranch(is_free, done, check)
    builder.position_at_end(check)
    is_over = builder.icmp_signed(">=", builder.load_atomic(finished, "acquire", align=8), count)
    builder.cbranch(is_over, done, wait)
    builder.position_at_end(wait)
    call(builder, YIELD_FUNCTION, ir.IntType(32))  # to the emulator, or the thread it waits for
    builder.branch(check)
    builder.position_at_end(done)
    result.set_valid(is_free)
    result.yield_(task)
