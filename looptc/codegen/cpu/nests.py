"""Emits loops and branches, vectorising and unrolling them as their marks say."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_

from looptc.codegen.cpu.context import LANE, Accumulator, Context, Memory
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.cpu.statements import emit_check, emit_store, fold_into
from looptc.codegen.cpu.tasks import emit_parallel
from looptc.codegen.expressions import constant, holds
from looptc.codegen.kernel import SCRATCH_ALIGNMENT, CheckSite
from looptc.codegen.llvm.types import BOOL, I32, register_type
from looptc.codegen.llvm.values import Value
from looptc.ir.statements import Check, Store, elements
from looptc.ir.syntax import Allocate, Body, For, If, Run, control_variables, walk
from looptc.operations import REDUCTIONS
from looptc.shapes.index import ZERO, Index, ceiling_divide
from looptc.target import Cpu

# A larger local, or one of symbolic size, lives in the thread's scratch, so that no stack overflows.
_LARGEST_STACK_BUFFER = 2048
# A vector loop of this few whole iterations is written out, which lets its locals stay in registers.
_UNROLLED_VECTORS = 2


def aligned(size: Index) -> Index:
    return ceiling_divide(size, SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT


@dataclass
class NestEmitter:
    cpu: Cpu
    strict_fp: bool
    checks: list[CheckSite] = field(default_factory=list)
    # The bytes of a thread's scratch that are in use now, and at each of their peaks.
    scratch_top: Index = ZERO
    scratch_peaks: dict[Index, None] = field(default_factory=dict)

    def emit(self, body: Body, context: Context) -> None:
        accessor = Accessor(context)
        for node in body:
            match node:
                case Run(_, Store()):
                    emit_store(node, accessor, contract=not self.strict_fp)
                    continue
                case Run(block, Check() as check):
                    self.checks.append(CheckSite(check.axis, block.where))
                    emit_check(check, len(self.checks) - 1, context)
                case Allocate():
                    self._allocate(node, context)
                case If():
                    self._branch(node, context)
                case For():
                    self._loop(node, context)
            accessor = Accessor(context)

    def _allocate(self, node: Allocate, context: Context) -> None:
        bottom, copies = self.scratch_top, []
        for copy in context.copies:
            memory = dict(copy.memory)
            for buffer in node.buffers:
                size = buffer.bytes * context.lanes
                if size.constant is not None and size.offset <= _LARGEST_STACK_BUFFER:
                    pointer = context.function.stack(size.offset, self.cpu.vector_bytes)
                else:
                    pointer = context.worker_scratch.at(context.value(self.scratch_top))
                    self.scratch_top += aligned(size)
                memory[buffer] = Memory(pointer, context.lanes)
            copies.append(replace(copy, memory=memory))
        self.scratch_peaks[self.scratch_top] = None
        self.emit(node.body, replace(context, copies=tuple(copies)))
        self.scratch_top = bottom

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
        start, stop = context.uniform(node.start), context.uniform(node.stop)
        if start is None or stop is None:
            assert len(context.copies) > 1, "a loop's bounds differ from lane to lane"
            self._one_by_one(node, context)
            return
        marks, name = node.loop.marks, node.loop.name
        trips = ceiling_divide(stop - start, node.step).constant
        if marks.parallel and not context.on_threads and node.step == 1:
            emit_parallel(node, context, self.emit)
        elif marks.lanes > 1 and node.step == 1 and _has_uniform_loops(node):
            self._vector_loop(node, start, stop, context)
        elif marks.jam > 1:
            self._jammed_loop(node, start, stop, context)
        elif marks.unrolled and trips is not None:
            for trip in range(trips):
                copies = tuple(copy.at(name, start + trip * node.step) for copy in context.copies)
                self.emit(node.body, replace(context, copies=copies))
        else:
            with context.function.for_(context.value(start), context.value(stop), node.step) as position:
                self.emit(node.body, context.bind(name, position))

    def _jammed_loop(self, node: For, start: Index, stop: Index, context: Context) -> None:
        name, jam, step = node.loop.name, node.loop.marks.jam, node.step

        def group(first: Index, count: int, where: Context) -> None:
            copies = tuple(copy.at(name, first + k * step) for copy in where.copies for k in range(count))
            self.emit(node.body, replace(where, copies=copies))

        trips = ceiling_divide(stop - start, step)
        rest_start, rest = start + trips // jam * (jam * step), (trips % jam).constant
        if trips // jam == 1:
            group(start, jam, context)
        elif trips // jam != 0:
            with context.function.for_(
                context.value(start), context.value(rest_start), jam * step
            ) as position:
                group(Index.of(name), jam, context.bind(name, position))
        if trips.constant is None and rest != 0:
            begin = context.value(rest_start).intrinsic("smax", context.value(start))
            with context.function.for_(begin, context.value(stop), step) as position:
                group(Index.of(name), 1, context.bind(name, position))
        elif rest:
            group(rest_start, rest, context)

    def _vector_loop(self, node: For, start: Index, stop: Index, context: Context) -> None:
        runs = _lane_reductions(node)
        touched = [{run: context.function.variable(BOOL, False) for run in runs} for _ in context.copies]
        totals: list[dict[Run, list[Accumulator]]] = [{run: [] for run in runs} for _ in context.copies]

        def version(lanes: int) -> Callable[[Value, Value | None], None]:
            """Prepares to emit the body at one width, which has accumulators of its own."""
            copies = []
            for copy, flags, sums in zip(context.copies, touched, totals, strict=True):
                for run, store in runs.items():
                    identity = REDUCTIONS[store.reduction or ""].identity(store.target.dtype)
                    kind = register_type(store.target.dtype, lanes)
                    partials = context.function.variable(kind, constant(context.function, identity))
                    sums[run].append(Accumulator(partials, flags[run]))
                copies.append(replace(copy, accumulators={run: sums[run][-1] for run in runs}))
            inside = replace(context, copies=tuple(copies)).in_lanes(node.loop.name, lanes)
            return lambda first, mask: self.emit(
                node.body, replace(inside.bind(node.loop.name, first), mask=mask)
            )

        self._cover(node, start, stop, context, version)
        for copy, flags, sums in zip(context.copies, touched, totals, strict=True):
            for run, store in runs.items():
                with context.function.if_(flags[run].get()):
                    fold_into(store, [part.lanes.get() for part in sums[run]], Accessor(context), copy)

    def _cover(
        self,
        node: For,
        start: Index,
        stop: Index,
        context: Context,
        version: Callable[[int], Callable[[Value, Value | None], None]],
    ) -> None:
        """Covers the range with whole vectors, then single registers, then one masked register."""
        function, wide = context.function, node.loop.marks.lanes
        sizes = [
            e.dtype.itemsize
            for run in _runs(node.body)
            for e in elements(run.statement)
            if e.dtype.kind != "b"
        ]
        narrow = min(wide, self.cpu.vector_bytes // min(sizes, default=1))
        first, end, trips = context.value(start), context.value(stop), (stop - start).constant

        def mask(lanes: int, count: Value) -> Value:
            return function.vector(I32, range(lanes)) < count.convert("trunc", I32)

        if trips is not None:
            whole, rest = divmod(trips, wide)
            if whole > _UNROLLED_VECTORS or (whole > 1 and not all(isinstance(n, Run) for n in node.body)):
                emit = version(wide)
                with function.for_(first, first + whole * wide, wide) as position:
                    emit(position, None)
            elif whole:
                emit = version(wide)
                for vector in range(whole):
                    emit(context.value(start + vector * wide), None)
            if rest:
                # Half a register can be loaded as such.
                lanes = rest if rest > 1 and rest.bit_count() == 1 else -(-rest // narrow) * narrow
                partial = None if lanes == rest else function.vector(BOOL, [k < rest for k in range(lanes)])
                version(lanes)(context.value(start + whole * wide), partial)
            return
        for lanes in dict.fromkeys((wide, narrow)):
            emit = version(lanes)
            reached = first + (end - first).intrinsic("smax", 0).binary("udiv", lanes) * lanes
            with function.for_(first, reached, lanes) as position:
                emit(position, None)
            first = reached
        with function.if_(first < end):
            emit(first, mask(narrow, end - first))


def _runs(body: Body) -> Iterator[Run]:
    return (node for node in walk(body) if isinstance(node, Run))


def _has_uniform_loops(node: For) -> bool:
    return not any(
        isinstance(inner, For) and node.loop.name in control_variables(inner) for inner in walk(node.body)
    )


def _lane_reductions(node: For) -> dict[Run, Store]:
    """The updates whose target is one element for the whole vector loop."""
    inside = list(walk([node]))
    varying = {LANE, *(inner.loop.name for inner in inside if isinstance(inner, For))}
    local = {buffer for inner in inside if isinstance(inner, Allocate) for buffer in inner.buffers}
    return {
        run: store
        for run in _runs(node.body)
        if isinstance(store := run.statement, Store)
        and store.reduction is not None
        and store.target.buffer not in local
        and varying.isdisjoint(store.target.variables)
    }
