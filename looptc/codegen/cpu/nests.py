"""Emits loops and branches, vectorising and unrolling them as their marks say."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_

from looptc.codegen.cpu.arena import lay_out
from looptc.codegen.cpu.context import LANE, Accumulator, Context, Memory
from looptc.codegen.cpu.faults import Faults, free, has_failed
from looptc.codegen.cpu.memory import Accessor
from looptc.codegen.cpu.statements import emit_effect, emit_store, fold_into, value_of
from looptc.codegen.cpu.tasks import emit_parallel
from looptc.codegen.expressions import constant, holds
from looptc.codegen.llvm.types import BOOL, I32, I64, register_type
from looptc.codegen.llvm.values import Value
from looptc.ir.statements import Define, Store, elements
from looptc.ir.syntax import Allocate, Body, For, If, Leavable, Run, control_variables, runs, touched, walk
from looptc.operations import REDUCTIONS
from looptc.shapes.index import ZERO, Index, ceiling_divide, maximum
from looptc.target import Cpu

# A larger local, or one of symbolic size, lives in the thread's scratch, so that no stack overflows.
_LARGEST_STACK_BUFFER = 2048
# A vector loop of this few whole iterations is written out, which lets its locals stay in registers.
_UNROLLED_VECTORS = 2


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
    faults: Faults = field(default_factory=Faults)
    serial_scratch: Stack = field(default_factory=Stack)
    worker_scratch: Stack = field(default_factory=Stack)

    def emit(self, body: Body, context: Context) -> None:
        accessor = Accessor(context)
        for node in body:
            match node:
                case Run(_, Store()):
                    emit_store(node, accessor, contract=not self.strict_fp)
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
                case If():
                    self._branch(node, context)
                case For(loop) if loop.kind in ("let", "if"):
                    self._let(node, context)
                case For():
                    self._loop(node, context)
            accessor = Accessor(context)

    def _allocate(self, node: Allocate, context: Context) -> None:
        sizes = {buffer: buffer.bytes * context.lanes for buffer in node.buffers}
        small = {
            b
            for b, size in sizes.items()
            if size.constant is not None and size.offset <= _LARGEST_STACK_BUFFER
        }
        planned = {b: size for b, size in sizes.items() if b not in small and size.variables <= self.symbols}
        offsets, span = lay_out(planned, [touched([part]) for part in node.body] if planned else [])
        stack = self.worker_scratch if context.on_threads else self.serial_scratch
        bottom, outliving, copies = stack.top, len(context.heap), []
        for copy in context.copies:
            memory = dict(copy.memory)
            for buffer in node.buffers:
                if buffer in small:
                    pointer = context.function.stack(sizes[buffer].offset, self.cpu.vector_bytes)
                elif buffer in planned:
                    pointer = context.scratch.at(context.value(stack.top + offsets[buffer]))
                else:
                    factors = (Index.of(buffer.dtype.itemsize * context.lanes), *buffer.shape)
                    pointer = self.faults.allocate(buffer.name, [*map(context.value, factors)], context)
                    context = replace(context, heap=(*context.heap, pointer))
                memory[buffer] = Memory(pointer, context.lanes)
            stack.top += span
            copies.append(replace(copy, memory=memory))
        stack.peaks[stack.top] = None
        self.emit(node.body, replace(context, copies=tuple(copies)))
        free(context, context.heap[outliving:])
        stack.top = bottom

    def _let(self, node: For, context: Context) -> None:
        name, inside, copies = node.loop.name, context, []
        definition = next(run.statement for run in runs(node.body) if isinstance(run.statement, Define))
        for number, copy in enumerate(context.copies):
            value = value_of(definition.value, context, copy)
            # Each jammed copy has a value of its own.
            own_name = f"{name}#{number}" if len(context.copies) > 1 else name
            inside = inside.bind(own_name, value.convert("zext", I64))
            copies.append(copy.at(name, Index.of(own_name)))
        self.emit(node.body, replace(inside, copies=tuple(copies)))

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
                if node.loop.kind == "while":
                    # After a fault the values are unspecified, and the loop's own test might never end it.
                    with context.function.if_(has_failed(context), rare=True):
                        free(context, context.heap)
                        context.function.return_()
                self.emit(node.body, context.bind(name, position))

    def _jammed_loop(self, node: For, start: Index, stop: Index, context: Context) -> None:
        name, jam, step = node.loop.name, node.loop.marks.jam, node.step

        def group(first: Index, count: int, where: Context) -> None:
            copies = tuple(copy.at(name, first + k * step) for copy in where.copies for k in range(count))
            self.emit(node.body, replace(where, copies=copies))

        ragged = _ragged_loops(node) if len(context.copies) == 1 else []
        if ragged:
            self._jam_where_bounds_agree(node, ragged, start, stop, context, group)
            return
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

    def _jam_where_bounds_agree(
        self,
        node: For,
        ragged: list[For],
        start: Index,
        stop: Index,
        context: Context,
        group: Callable[[Index, int, Context], None],
    ) -> None:
        """In a tiled triangle, rows go together away from the diagonal and one at a time along it."""
        function, name, jam = context.function, node.loop.name, node.loop.marks.jam
        position = function.variable(I64, context.value(start))
        with function.loop() as leave:
            here = context.bind(name, current := position.get())
            leave.when(current >= context.value(stop))
            together = current + (jam - 1) * node.step < context.value(stop)
            for bound in (end for inner in ragged for end in (inner.start, inner.stop)):
                copies = (here.copies[0].at(name, Index.of(name) + k * node.step) for k in range(jam))
                first, *others = (here.value(bound.substitute(copy.positions)) for copy in copies)
                together = reduce(and_, (other.eq(first) for other in others), together)
            with function.if_(together):
                group(Index.of(name), jam, replace(here, agreed=here.agreed.union(ragged)))
            with function.if_(~together):
                group(Index.of(name), 1, here)
            position.set(current + together.select(current.like(jam * node.step), node.step))

    def _vector_loop(self, node: For, start: Index, stop: Index, context: Context) -> None:
        updates = _lane_reductions(node)
        used = [{run: context.function.variable(BOOL, False) for run in updates} for _ in context.copies]
        totals: list[dict[Run, list[Accumulator]]] = [{run: [] for run in updates} for _ in context.copies]

        def version(lanes: int) -> Callable[[Value, Value | None], None]:
            """Prepares to emit the body at one width, which has accumulators of its own."""
            copies = []
            for copy, flags, sums in zip(context.copies, used, totals, strict=True):
                for run, store in updates.items():
                    identity = REDUCTIONS[store.reduction or ""].identity(store.target.dtype)
                    kind = register_type(store.target.dtype, lanes)
                    partials = context.function.variable(kind, constant(context.function, identity))
                    sums[run].append(Accumulator(partials, flags[run]))
                copies.append(replace(copy, accumulators={run: sums[run][-1] for run in updates}))
            inside = replace(context, copies=tuple(copies)).in_lanes(node.loop.name, lanes)
            return lambda first, mask: self.emit(
                node.body, replace(inside.bind(node.loop.name, first), mask=mask)
            )

        self._cover(node, start, stop, context, version)
        for copy, flags, sums in zip(context.copies, used, totals, strict=True):
            for run, store in updates.items():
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
            for run in runs(node.body)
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


def _ragged_loops(node: For) -> list[For]:
    """The inner loops whose bounds change with this one, and with no other loop inside it."""
    inner = [loop for loop in walk(node.body) if isinstance(loop, For)]
    names = {loop.loop.name for loop in inner} | {LANE}
    return [
        loop
        for loop in inner
        if node.loop.name in (used := control_variables(loop)) and used.isdisjoint(names)
    ]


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
        for run in runs(node.body)
        if isinstance(store := run.statement, Store)
        and store.reduction is not None
        and store.target.buffer not in local
        and varying.isdisjoint(store.target.variables)
    }
