"""Emits the call of a C routine: `loop(context, data, dimensions, steps, auxiliary)`."""

from __future__ import annotations

from contextlib import nullcontext

from looptc.codegen.cpu.context import Context
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.faults import Faults, has_failed
from looptc.codegen.kernel import CheckSite
from looptc.codegen.llvm.builder import Value
from looptc.codegen.random.samplers import emit_draw
from looptc.codegen.strided_loops import call_loop, words
from looptc.errors import Location
from looptc.ir.statements import Element, Expression, IndexValue, Invoke, children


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
        data = words(function, [*map(pointer, call.arrays)])
        sizes = words(function, [*map(size, (call.value, *call.sizes))])
        status = call_loop(pointer(call.reads[0]), data, sizes, sizes.at(8 * call.dimension_count))
        with function.if_(status.ne(0), rare=True):
            for number, failure in enumerate(call.callee.failures, 1):
                with function.if_(status.eq(number)):
                    faults.record(CheckSite(0, where, failure), context.fault)
            failure = RuntimeError, f"`{call.callee.name}` has failed"
            faults.record(CheckSite(0, where, failure), context.fault)
