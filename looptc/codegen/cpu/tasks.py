"""Moves code into functions of its own: each nest, and the body of each parallel loop.

Buffers arrive as `noalias` parameters. That is sound because a buffer that is written is either fresh
memory or an argument that the runtime has checked to overlap no other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

from looptc.codegen.cpu.context import Context, Copy, Emit, Memory
from looptc.codegen.cpu.meter import METER, in_slices, new_meter, poll, return_if, unmetered_work
from looptc.codegen.faults import has_failed
from looptc.codegen.kernel import PARALLEL_NAME
from looptc.codegen.llvm.builder import UNOPTIMISED, Function, Value
from looptc.codegen.llvm.types import I64, POINTER, VOID
from looptc.ir.analysis.work import THREADED_WORK, work
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Body, For, control_variables, touched
from looptc.symbolic.index import total

# Among the context's values: how far into the call's scratch the threads' own begins, and the size of each.
SERIAL_BYTES, WORKER_BYTES = "#serial_bytes", "#worker_bytes"


def arguments_for(context: Context, buffers: Sequence[Buffer]) -> list[Value]:
    """What an outlined function that touches these buffers takes."""
    pointers = (context.copies[0].memory[buffer].pointer for buffer in buffers)
    return [context.scratch, context.fault, *pointers, *context.values.values()]


def outline(context: Context, body: Body, extra: Sequence[Value] = ()) -> tuple[Context, list[Value]]:
    """A context in a new function that can run `body`, and the arguments to call it with.

    The first argument is the thread's scratch, and `extra` comes last.
    """
    (copy,) = context.copies
    used = touched(body)
    buffers = [buffer for buffer in copy.memory if buffer in used]
    arguments = [*arguments_for(context, buffers), *extra]
    module = context.function.module
    types = [argument.type for argument in arguments]
    function = module.function(f"nest{len(module.functions)}", VOID, types, noalias=True)
    scratch, fault, *rest = function.parameters
    memory = {buffer: Memory(pointer) for buffer, pointer in zip(buffers, rest, strict=False)}
    values = dict(zip(context.values, rest[len(buffers) :], strict=False))
    copies = (Copy(copy.positions, memory),)
    inner = Context(function, values, copies, scratch, fault, context.symbols, on_threads=context.on_threads)
    return inner, arguments


def emit_parallel(node: For, context: Context, emit: Emit) -> None:
    """Runs the loop, with the parallel loops directly inside it, as one range of tasks."""
    loops = [node]
    while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], For):
        rectangular = control_variables(inner).isdisjoint(loop.loop.name for loop in loops)
        if not (inner.loop.marks.parallel and inner.step == 1 and rectangular):
            break
        loops.append(inner)
    function, positions = context.function, context.copies[0].positions

    def counts(where: Context) -> list[Value]:
        spans = ((loop.stop - loop.start).substitute(positions) for loop in loops)
        return [where.value(span).intrinsic("smax", 0) for span in spans]

    placeholder = function.constant(I64, 0)
    inside, arguments = outline(replace(context, on_threads=True), loops[-1].body, [placeholder] * 2)
    *_, first_task, last_task = inside.function.parameters
    with in_slices(unmetered_work(loops[-1].body, context.symbols), inside, first_task, last_task) as task:
        where = inside
        for loop, count in reversed(list(zip(loops, counts(inside), strict=True))):
            position, task = (
                (task, task) if loop is node else (task.binary("urem", count), task.binary("udiv", count))
            )
            where = where.bind(loop.loop.name, inside.value(loop.start.substitute(positions)) + position)
        emit(loops[-1].body, where)

    worker_scratch, count = context.scratch.at(context.values[SERIAL_BYTES]), reduce(mul, counts(context))
    task_work = context.value(total(map(work, loops[-1].loop.body))).intrinsic("smax", 1)
    grain = function.constant(I64, THREADED_WORK // 2).binary("udiv", task_work).intrinsic("smax", 1)
    if all(loop.loop.extent.constant is not None and not control_variables(loop) for loop in loops):
        # Whoever marked it knew its size.
        grain = grain.intrinsic("smin", (count >> 1).intrinsic("smax", 1))
    # A symbolic size may turn out small, and the pool would then cost more than the loop.
    with function.if_(count <= 1):
        function.call(inside.function.name, VOID, worker_scratch, *arguments[1:-2], placeholder, count)
    with function.if_(count > 1):
        captured = [context.values[WORKER_BYTES], worker_scratch, *arguments[1:-2]]
        entry = _define_task(inside.function, captured, context.values[METER])
        frame = function.words(captured)
        function.call(PARALLEL_NAME, VOID, function.address_of(entry.name), frame, count, grain)
    return_if(has_failed(context.fault), context)


def _define_task(body: Function, captured: Sequence[Value], call_meter: Value) -> Function:
    """The function that the pool calls. It finds the captured values in a frame, and passes them on."""
    entry = body.module.function(f"{body.name}.task", VOID, [POINTER, I64, I64, I64], attributes=UNOPTIMISED)
    frame, begin, end, worker = entry.parameters
    loaded = [frame.at(8 * slot).load(value.type) for slot, value in enumerate(captured)]
    # Only the kernel's own thread has a watcher.
    slot = captured.index(call_meter)
    meter = loaded[slot] = worker.eq(0).select(loaded[slot], new_meter(entry, entry.constant(POINTER, 0)))
    worker_bytes, scratch, fault, *rest = loaded
    with entry.if_(begin.eq(end), rare=True):
        poll(meter, fault)
    with entry.if_(~has_failed(fault)):
        entry.call(body.name, VOID, scratch.at(worker * worker_bytes), fault, *rest, begin, end)
    return entry
