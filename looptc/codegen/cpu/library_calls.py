"""Emits the call of a C routine: `loop(context, data, dimensions, steps, auxiliary)`."""

from __future__ import annotations

from contextlib import nullcontext
from math import prod

from looptc.codegen.cpu.context import Context
from looptc.codegen.cpu.heap import give_up
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.faults import Faults, has_failed
from looptc.codegen.kernel import PARALLEL_NAME, CheckSite
from looptc.codegen.llvm.builder import UNOPTIMISED, Function, Module, Value
from looptc.codegen.llvm.types import I32, I64, POINTER, VOID
from looptc.codegen.random.samplers import emit_draw
from looptc.codegen.strided_loops import call_loop
from looptc.errors import Location
from looptc.ir.statements import Element, Expression, IndexValue, Invoke, children

# A thread gets whole groups of the batch, which fill a routine's vectors alike however they are shared out.
_GROUP = 8
# The fewest numbers that are worth a thread: some tens of microseconds.
_TASK_NUMBERS = 2048


def emit_invoke(call: Invoke, where: Location | None, context: Context, faults: Faults) -> None:
    function, (copy,) = context.function, context.copies

    def size(expression: Expression) -> Value:
        assert isinstance(expression, IndexValue)
        return context.value(expression.index.substitute(copy.positions))

    def pointer(first: Element) -> Value:
        return Accessor(context).pointer_to(first, copy, [*map(size, children(first))])

    if sampler := call.callee.sampler:
        count = call.sizes[0]
        is_one = isinstance(count, IndexValue) and count.index.constant == 1
        emit_draw(
            sampler, pointer(call.reads[0]), [*map(pointer, call.arrays)], None if is_one else size(count)
        )
        return
    with function.if_(~has_failed(context.fault)) if call.callee.has_effect else nullcontext():
        data = function.words([*map(pointer, call.arrays)])
        sizes = function.words([*map(size, (call.value, *call.sizes))])
        arguments = pointer(call.reads[0]), data, sizes, sizes.at(8 * call.dimension_count)
        is_shared = call.callee.is_parallel and not context.on_threads and not _is_short(call)
        status = _on_threads(call, *arguments) if is_shared else call_loop(*arguments)
        with function.if_(status.ne(0), rare=True):
            for number, failure in enumerate(call.callee.failures, 1):
                with function.if_(status.eq(number)):
                    faults.record(CheckSite(0, where, failure), context.fault)
            failure = RuntimeError, f"`{call.callee.name}` has failed"
            faults.record(CheckSite(0, where, failure), context.fault)
            give_up(context)


def _is_short(call: Invoke) -> bool:
    sizes = [
        x.index.constant
        for x in (call.value, *call.sizes[: call.dimension_count > 1])
        if isinstance(x, IndexValue)
    ]
    known = [size for size in sizes if size is not None]
    return sizes[0] == 1 or (known == sizes and prod(known) < 2 * _TASK_NUMBERS)


def _on_threads(call: Invoke, addresses: Value, data: Value, dims: Value, steps: Value) -> Value:
    function, count = data.function, dims.load(I64)
    status = function.variable(I32, 0)
    length = dims.at(8).load(I64) if call.dimension_count > 1 else function.constant(I64, 1)
    grain = function.constant(I64, _TASK_NUMBERS // _GROUP).binary("udiv", length.intrinsic("smax", 1))
    task = function.address_of(_define_task(function.module, len(call.arrays), call.dimension_count).name)
    frame, groups = (
        function.words([addresses, data, dims, steps, status.pointer]),
        (count + (_GROUP - 1)).binary("udiv", _GROUP),
    )
    function.call(PARALLEL_NAME, VOID, task, frame, groups, grain.intrinsic("smax", 1))
    return status.get()


def _define_task(module: Module, array_count: int, dimension_count: int) -> Function:
    """Calls the routine on some groups of the batch."""
    name = f"looptc.batch.{array_count}.{dimension_count}"
    if name in module.functions:
        return module.functions[name]
    task = module.function(name, VOID, [POINTER, I64, I64, I64], attributes=UNOPTIMISED)
    frame, begin, end, _ = task.parameters
    addresses, data, dims, steps, status = (frame.at(8 * slot).load(POINTER) for slot in range(5))
    with task.if_(begin < end):
        first, (count, *others) = begin * _GROUP, (dims.at(8 * k).load(I64) for k in range(dimension_count))
        moved = [
            data.at(8 * k).load(POINTER).at(first * steps.at(8 * k).load(I64)) for k in range(array_count)
        ]
        own_dims = task.words([count.intrinsic("smin", end * _GROUP) - first, *others])
        outcome = call_loop(addresses, task.words(moved), own_dims, steps)
        with task.if_(outcome.ne(0)):
            status.store_atomic(outcome, "monotonic")
    return task
