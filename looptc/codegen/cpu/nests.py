"""Emits loops and branches, vectorising and unrolling them as their marks say."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import assert_never

from looptc.codegen.arena import lay_out
from looptc.codegen.cpu.branches import LARGEST_SPARE_BUFFER
from looptc.codegen.cpu.columns import rows_of
from looptc.codegen.cpu.compaction import compaction_in, emit_whole_vectors
from looptc.codegen.cpu.context import Context, Memory, Probe
from looptc.codegen.cpu.heap import allocate, fits_the_stack, free
from looptc.codegen.cpu.jammed_loops import emit_jammed
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.cpu.meter import metered_for
from looptc.codegen.cpu.statements import emit_effect, emit_store, position_of
from looptc.codegen.cpu.streaming import read_buffers, streams_of
from looptc.codegen.cpu.tasks import emit_parallel
from looptc.codegen.cpu.vector_loops import VectorLoop, has_uniform_loops
from looptc.codegen.expressions import holds
from looptc.codegen.faults import Faults
from looptc.codegen.llvm.builder import HAS_RECURRENCE, HAS_SCALAR_LOOP, Value
from looptc.codegen.llvm.types import BOOL, I64, POINTER
from looptc.ir.loops import Loop
from looptc.ir.statements import Buffer, Store, loads
from looptc.ir.syntax import Allocate, Body, For, If, Leavable, Run, definition_of, runs, touched, walk
from looptc.symbolic.index import ZERO, Index, ceiling_divide, maximum, minimum
from looptc.targets.cpu import Cpu


@dataclass
class Stack:
    """Scratch that is taken and given back in nested order."""

    top: Index = ZERO
    peaks: dict[Index, None] = field(default_factory=dict)

    @property
    def size(self) -> Index:
        return reduce(maximum, self.peaks, ZERO)


@dataclass
class NestEmitter:
    cpu: Cpu
    strict_fp: bool
    symbols: frozenset[str]
    probe: Probe
    # The loops around the code that is being written.
    around: list[Loop] = field(default_factory=list)
    faults: Faults = field(default_factory=Faults)
    serial_scratch: Stack = field(default_factory=Stack)
    worker_scratch: Stack = field(default_factory=Stack)
    # How many tests of data lie around the code that is being written.
    data_tests: int = 0
    # For each function, the buffers that it wants in the cache.
    cached: dict[str, frozenset[Buffer]] = field(default_factory=dict)

    def emit(self, body: Body, context: Context) -> None:
        if context.function.name not in self.cached:
            # The first body that a function gets is all of it.
            self.cached[context.function.name] = read_buffers(body)
        accessor, module = Accessor(context), context.function.module
        outer = module.origin
        for node, *beside in rows_of(body):
            module.origin = node.block if isinstance(node, Run) else outer
            match node:
                case Run(_, Store()):
                    with accessor.storing_together() if beside else nullcontext():
                        for run in runs((node, *beside)):
                            module.origin = run.block
                            emit_store(run, accessor, contract=not self.strict_fp)
                    continue
                case Run():
                    emit_effect(node, context, self.faults)
                case Allocate():
                    self._allocate(node, context)
                case Leavable(name, inner):
                    with context.function.loop() as leave:
                        self.emit(
                            inner, replace(context, exits={**context.exits, name: (leave, len(context.heap))})
                        )
                        leave.when(context.function.constant(BOOL, True))
                    for left in (part.loop for part in inner if isinstance(part, For)):
                        self.probe.in_loops(context, self.around, left)
                case If():
                    self._branch(node, context)
                case For(loop) if loop.kind in ("let", "if"):
                    self._let(node, context)
                case For():
                    with self._inside(node.loop, context):
                        self._loop(node, context)
                case unknown:
                    assert_never(unknown)
            accessor = Accessor(context)
        module.origin = outer

    @contextmanager
    def _inside(self, loop: Loop, context: Context) -> Iterator[None]:
        context.function.module.origin = loop
        self.around.append(loop)
        self.probe.in_loops(context, self.around, loop)
        yield
        self.around.pop()
        self.probe.in_loops(context, self.around, loop)

    def _allocate(self, node: Allocate, context: Context) -> None:
        sizes = {buffer: buffer.bytes * context.lanes for buffer in node.buffers}
        small = {b for b, size in sizes.items() if fits_the_stack(size)}
        planned = {b: size for b, size in sizes.items() if b not in small and size.variables <= self.symbols}
        if self.data_tests:
            planned = {b: minimum(size, LARGEST_SPARE_BUFFER) for b, size in planned.items()}
        offsets, span = lay_out(planned, [touched([part]) for part in node.body] if planned else [])
        stack = self.worker_scratch if context.on_threads else self.serial_scratch
        bottom, outliving, copies = stack.top, len(context.heap), []
        for copy in context.copies:
            memory = dict(copy.memory)
            for buffer in node.buffers:
                is_padded = buffer in small and context.lanes == 1 and len(buffer.shape) == 1
                if buffer in small:
                    # A masked register has at most a lane for each byte.
                    size = sizes[buffer].offset + is_padded * buffer.dtype.itemsize * self.cpu.vector_bytes
                    pointer = context.function.stack(size, self.cpu.vector_bytes)
                elif buffer in planned:
                    pointer = context.scratch.at(context.value(stack.top + offsets[buffer]))
                    if planned[buffer] != sizes[buffer]:
                        block = self._block_if_large(buffer, context)
                        pointer = block.eq(0).select(pointer, block)
                        context = replace(context, heap=(*context.heap, block))
                else:
                    pointer = self._block(buffer, context)
                    context = replace(context, heap=(*context.heap, pointer))
                memory[buffer] = Memory(pointer, context.lanes, context.mask, is_padded)
            stack.top += span
            copies.append(replace(copy, memory=memory))
        stack.peaks[stack.top] = None
        self.emit(node.body, replace(context, copies=tuple(copies)))
        free(context, context.heap[outliving:])
        stack.top = bottom

    def _block(self, buffer: Buffer, context: Context) -> Value:
        factors = (Index.of(buffer.dtype.itemsize * context.lanes), *buffer.shape)
        return allocate(buffer.name, [*map(context.value, factors)], context, self.faults)

    def _block_if_large(self, buffer: Buffer, context: Context) -> Value:
        """Null if the buffer fits its place in the scratch."""
        block = context.function.variable(POINTER, 0)
        is_large = context.value(buffer.bytes * context.lanes) > LARGEST_SPARE_BUFFER
        with context.function.if_(is_large, rare=True):
            block.set(self._block(buffer, context))
        return block.get()

    def _let(self, node: For, context: Context) -> None:
        name, inside, copies = node.loop.name, context, []
        definition = definition_of(node).statement
        for number, copy in enumerate(context.copies):
            value = position_of(definition.value, context, copy)
            # Each jammed copy has a value of its own.
            own_name = f"{name}#{number}" if len(context.copies) > 1 else name
            inside = inside.bind(own_name, value.convert("zext", I64))
            copies.append(copy.at(name, Index.of(own_name)))
        self.data_tests += node.loop.kind == "if"
        self.emit(node.body, replace(inside, copies=tuple(copies)))
        self.data_tests -= node.loop.kind == "if"

    def _branch(self, node: If, context: Context) -> None:
        if len(context.copies) > 1 and any(
            context.uniform(b) is None for case in node.condition for b in case
        ):
            self._one_by_one(node, context)
            return
        positions = context.copies[0].positions
        cases = (
            holds(case, lambda bound: context.value(bound.substitute(positions))) for case in node.condition
        )
        condition = reduce(or_, cases)
        for body, taken in ((node.body, condition), (node.otherwise, ~condition)):
            mask = context.mask
            if taken.type.lanes > 1:
                taken = mask = taken if mask is None else mask & taken
            if body:
                with context.function.if_(taken.any()):
                    self.emit(body, replace(context, mask=mask))

    def _one_by_one(self, node: For | If, context: Context) -> None:
        """Copies whose control flow differs part ways for this statement."""
        for copy in context.copies:
            self.emit((node,), replace(context, copies=(copy,)))

    def _loop(self, node: For, context: Context) -> None:
        leader = replace(context, copies=context.copies[:1]) if node in context.agreed else context
        start, stop = leader.uniform(node.start), leader.uniform(node.stop)
        if start is None or stop is None:
            assert len(context.copies) > 1, "a loop's bounds differ from lane to lane"
            self._one_by_one(node, context)
            return
        marks, name = node.loop.marks, node.loop.name
        trips = ceiling_divide(stop - start, node.step).constant
        if marks.parallel and not context.on_threads and node.step == 1:
            emit_parallel(node, context, self.emit)
        elif marks.lanes > 1 and node.step == 1 and has_uniform_loops(node):
            streams = streams_of(node, stop - start, context, self.cpu, self.cached[context.function.name])
            VectorLoop(node, replace(context, streams=streams), self.cpu, self.emit).emit(start, stop)
        elif marks.jam > 1:
            emit_jammed(node, start, stop, context, self.emit)
        elif marks.unrolled and trips is not None:
            for trip in range(trips):
                copies = tuple(copy.at(name, start + trip * node.step) for copy in context.copies)
                self.emit(node.body, replace(context, copies=copies))
        else:
            if context.lanes == 1 and _is_scalar_work(node):
                context.function.attributes.add(HAS_SCALAR_LOOP)
            if _reads_back(node):
                context.function.attributes.add(HAS_RECURRENCE)
            first, end = context.value(start), context.value(stop)
            if compaction := compaction_in(node, context, self.cpu):
                first = emit_whole_vectors(compaction, node, context, first, end)
            with metered_for(node, context, first, end, node.step) as position:
                self.emit(node.body, context.bind(name, position))


def _is_scalar_work(node: For) -> bool:
    """Whether a loop that is not in lanes is innermost, or has control flow on data."""
    return {part.loop.kind for part in walk(node.body) if isinstance(part, For)} != {"for"}


def _reads_back(node: For) -> bool:
    """Whether an innermost loop reads the element that its previous trip stored."""
    if any(isinstance(part, For) and part.loop.kind == "for" for part in walk(node.body)):
        return False
    statements = [run.statement for run in runs(node.body)]
    earlier = {node.loop.name: Index.of(node.loop.name) - node.step}
    targets = [s.target for s in statements if isinstance(s, Store) and node.loop.name in s.target.variables]
    stored = {(target.buffer, target.address.substitute(earlier)) for target in targets}
    return bool(stored) and any((e.buffer, e.address) in stored for s in statements for e in loads(s))
