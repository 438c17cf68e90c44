"""Emits a kernel's loops and branches, dividing them among blocks and threads as their marks say."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TypeVar, assert_never

from looptc.codegen.faults import Faults, has_failed
from looptc.codegen.gpu.barriers import is_for_leader
from looptc.codegen.gpu.bound_loops import is_block_loop, is_thread_loop
from looptc.codegen.gpu.chains import Chain, look_back
from looptc.codegen.gpu.combining import combine_partials, start_partials
from looptc.codegen.gpu.context import InRegisters, KernelContext, Storage, ThreadCopy
from looptc.codegen.gpu.grid import BLOCK, BLOCKS, GridAxis, block_rank
from looptc.codegen.gpu.layout import KernelLayout
from looptc.codegen.gpu.memory import Observer, ThreadAccessor
from looptc.codegen.gpu.pipelines import STAGE, emit_pipeline
from looptc.codegen.gpu.positions import at, condition_at, width, written_out
from looptc.codegen.gpu.registers import thread_position
from looptc.codegen.gpu.statements import emit_atomic_update, emit_effect, emit_store, is_continued, value_of
from looptc.codegen.gpu.tensor_cores import warp_product
from looptc.codegen.gpu.threads import THREAD, Axes, ThreadGroup, axes_in, axis_of, special_register
from looptc.codegen.gpu.warpgroups import multiply_in_warpgroups
from looptc.codegen.llvm.builder import Local, Value
from looptc.codegen.llvm.types import BOOL, I64, register_type
from looptc.ir.statements import Buffer, Define, Element, IndexValue, Store
from looptc.ir.syntax import Allocate, Body, Condition, For, If, Leavable, Run, Syntax, definition_of, runs
from looptc.symbolic.index import Index, ceiling_divide, maximum
from looptc.symbolic.ranges import Ranges
from looptc.targets.gpu import LARGEST_GRID, WARP, Gpu

T = TypeVar("T")

# A guess at the length of a loop whose bounds are not constants. It weighs one access against another.
_TYPICAL_TRIPS = 16


@dataclass(frozen=True)
class BodyEmitter:
    """`storage` makes an instance of a temporary for a copy. `status` is where faults are recorded."""

    gpu: Gpu
    layout: KernelLayout
    grid: Mapping[int, GridAxis]
    chains: Mapping[Run, Chain]
    atomic: Collection[str]
    storage: Callable[[Buffer, KernelContext, ThreadCopy], Storage]
    observe: Observer
    faults: Faults
    status: Value | None
    strict_fp: bool

    def emit(self, body: Body, context: KernelContext) -> None:
        accessor, held = self._accessor(context), set[Buffer]()
        for position, node in enumerate(body):
            if isinstance(node, Run) and isinstance(node.statement, Define):
                continue
            if node in self.layout.barriers and context.group:
                self._group(context).wait()
                accessor = self._accessor(context)
            if isinstance(node, Run) and node in self.chains:
                self._chain(node, context)
            elif context.group and is_for_leader(node, self.layout.replicated):
                with context.only_if(self._first_along(context.group)):
                    self.emit((node,), replace(context, group=frozenset(), warp=None))
            elif isinstance(node, Run) and isinstance(node.statement, Store):
                if node.block.name in self.atomic:
                    emit_atomic_update(node.statement, accessor)
                else:
                    emit_store(node.statement, accessor, contract=not self.strict_fp)
                    waits = not context.group and is_continued(
                        node.statement, self._stores(body, position + 1)
                    )
                    (held.add if waits else held.discard)(node.statement.target.buffer)
                    accessor.flush(but=held)
                continue
            else:
                self._statement(node, context)
            accessor = self._accessor(context)

    def _stores(self, body: Body, first: int) -> Iterator[Store]:
        """The plain stores that follow each other from that position."""
        for node in islice(body, first, None):
            if not (isinstance(node, Run) and isinstance(node.statement, Store)):
                return
            if node in self.chains or node.block.name in self.atomic:
                return
            yield node.statement

    def _accessor(self, context: KernelContext) -> ThreadAccessor:
        return ThreadAccessor(context, self.observe)

    def _group(self, context: KernelContext) -> ThreadGroup:
        block = self.layout.block
        return ThreadGroup(block.count(context.group), block, context.value(block.rank()))

    def _first_along(self, axes: Axes) -> Condition:
        return (tuple(-Index.of(THREAD[axis]) for axis in sorted(axes) if self.layout.block.size[axis] > 1),)

    def _statement(self, node: Syntax, context: KernelContext) -> None:
        match node:
            case Run():
                emit_effect(node, self._accessor(context), self.faults, self.status)
            case Allocate(buffers, body):
                self._scope(buffers, body, context)
            case Leavable(name, body):
                with context.function.loop() as leave:
                    self.emit(body, replace(context.diverged(), exits={**context.exits, name: leave}))
                    leave.when(context.function.constant(BOOL, True))
            case If(condition, body, otherwise):
                self._branch(condition, context.copies, body, otherwise, context)
            case For(loop) if is_block_loop(loop):
                self._blocks(node, context)
            case For(loop) if is_thread_loop(loop):
                self._threads(node, context)
            case For(loop) if loop.kind in ("let", "if"):
                self._let(node, context)
            case For(loop) if not loop.marks.tensorized and (values := written_out(loop)) is not None:
                self._write_out(node, values, context)
            case For(_, start, stop):
                ends = _grouped(context.copies, lambda c: (at(start, c.positions), at(stop, c.positions)))
                for (first, last), copies in ends.items():
                    self._loop(node, first, last, replace(context, copies=copies))
            case unknown:
                assert_never(unknown)

    def _chain(self, run: Run, context: KernelContext) -> None:
        """The block's first warp looks back, or its first thread if it has no whole warp."""
        chain, block, function, (copy,) = (
            self.chains[run],
            self.layout.block,
            context.function,
            context.copies,
        )
        lanes = ThreadGroup(WARP if block.count() >= WARP else 1, block, context.value(block.rank()))
        term = function.variable(register_type(chain.total.dtype), 0)
        with function.if_(lanes.rank < lanes.count):
            with function.if_(lanes.rank.eq(0)):
                term.set(value_of(chain.term, self._accessor(context), copy))
            accessor = self._accessor(context)
            own = context.value(block_rank(self.grid) * chain.record_bytes)
            ends = (
                accessor.pointer_to(chain.total, copy),
                accessor.pointer_to(Element(chain.records, ()), copy).at(own),
            )
            before = look_back(
                chain, term.get(), *ends, lanes, context.values[BLOCK[0]], context.values[BLOCKS[0]]
            )
            with function.if_(lanes.rank.eq(0)):
                assert isinstance(run.statement, Store)
                accessor.store(run.statement.target, copy, before)
                accessor.flush()

    def _scope(self, buffers: Sequence[Buffer], body: Body, context: KernelContext) -> None:
        inside = self._with_locals(buffers, context)
        self.emit(body, inside)
        # A register that is set under a test would otherwise seem to carry its value into a loop's next turn.
        for storage in (copy.storage[buffer] for copy in inside.copies for buffer in buffers):
            for variable in storage.variables.values() if isinstance(storage, InRegisters) else ():
                variable.set(0)

    def _with_locals(self, buffers: Sequence[Buffer], context: KernelContext) -> KernelContext:
        copies = tuple(
            replace(copy, storage=copy.storage | {b: self.storage(b, context, copy) for b in buffers})
            for copy in context.copies
        )
        return replace(context, copies=copies)

    def _branch(
        self,
        condition: Condition,
        copies: Iterable[ThreadCopy],
        body: Body,
        otherwise: Body,
        context: KernelContext,
    ) -> None:
        """Copies that test the same thing stay together."""
        groups = _grouped(copies, lambda copy: self._left_open(condition_at(condition, copy.positions)))
        # Copies part at a tile's ragged edge, whose accesses should not decide the layout for full tiles.
        context = replace(context, trips=max(1, context.trips // max(1, len(groups))))
        for test, alike in groups.items():
            inside = _depending_on([bound for case in test for bound in case], replace(context, copies=alike))
            if test in ((), ((),)):
                self.emit(body if test else otherwise, inside)
                continue
            taken = context.test(test)
            for side, flag in ((body, taken), (otherwise, ~taken)):
                if side:
                    with context.function.if_(flag):
                        self.emit(side, inside)

    def _left_open(self, condition: Condition) -> Condition:
        """Without the bounds that hold in every thread of the block."""
        threads = Ranges(dict(zip(THREAD, map(Index.of, self.layout.block.size), strict=True)))
        cases = tuple(
            tuple(x for x in case if not (x.variables <= {*THREAD} and threads.is_nonnegative(x)))
            for case in condition
        )
        return ((),) if () in cases else cases

    def _blocks(self, node: For, context: KernelContext) -> None:
        axis, name = axis_of(node.loop), node.loop.name
        start, stop = (at(end, context.copies[0].positions) for end in (node.start, node.stop))
        grid, function = self.grid[axis], context.function
        own, trips = grid.first + Index.of(BLOCK[axis]), ceiling_divide(stop - start, node.step)
        start, context = _computed_once(name, start, context)
        if grid.trips is not None:
            with context.only_if((() if grid.is_exact else (trips - 1 - own,),)):
                self.emit(node.body, context.at(name, start + own * node.step))
            return
        blocks = special_register(function, f"nctaid.{'xyz'[axis]}", LARGEST_GRID[axis] + 1)
        turn = function.variable(I64, context.value(own))
        with function.loop() as leave:
            current = turn.get()
            leave.when(current >= context.value(trips))
            inside = replace(context.bind(f"{name}#turn", current), trips=2 * context.trips)
            self.emit(node.body, inside.at(name, start + Index.of(f"{name}#turn") * node.step))
            if self.layout.in_space("shared") or self.layout.in_space("scratch") or node.loop.marks.chained:
                self._group(context).wait()
            turn.set(current.binary("add nuw nsw", blocks))

    def _threads(self, node: For, context: KernelContext) -> None:
        axis, block, extent = axis_of(node.loop), self.layout.block, (node.stop - node.start).offset
        partials, free = self.layout.partials.get(node.loop.name, []), axes_in(node.body)
        start_partials(partials, self._accessor(context))
        (idle,) = self._first_along(context.group - free - {axis})
        beyond = (extent - 1 - Index.of(THREAD[axis]),) * (extent < block.size[axis])
        whole_warp = axis == 0 and extent == WARP and block.size[0] % WARP == 0 and not free
        position = at(thread_position(node), context.copies[0].positions)
        with context.only_if((idle + beyond,)):
            whole_block = context.whole_block and not (idle or beyond)
            inside = replace(context, group=free, whole_warp=whole_warp, whole_block=whole_block)
            self.emit(node.body, inside.at(node.loop.name, position))
        if partials:
            combine_partials(partials, self._accessor(context), self._group(context), self.layout)

    def _let(self, node: For, context: KernelContext) -> None:
        definition = definition_of(node)
        if isinstance(value := definition.statement.value, IndexValue):
            # Its terms may cancel in an address, which is then known to be aligned.
            moved = tuple(copy.at(node.loop.name, at(value.index, copy.positions)) for copy in context.copies)
            self.emit(node.body, replace(context, copies=moved))
            return
        if definition in self.layout.barriers and context.group:
            self._group(context).wait()
        accessor, inside, copies = self._accessor(context), context, []
        for copy in context.copies:
            name = f"{node.loop.name}#{copy.number}"
            inside = inside.bind(
                name, value_of(definition.statement.value, accessor, copy).convert("zext", I64)
            )
            copies.append(copy.at(node.loop.name, Index.of(name)))
        self.emit(node.body, replace(inside.diverged(), copies=tuple(copies)))

    def _write_out(self, node: For, values: range, context: KernelContext) -> None:
        name, count = node.loop.name, width(node.loop)
        offset = Index.of(name) - node.start
        in_range = (offset, node.stop - 1 - Index.of(name), -(offset % node.step))
        context = replace(context, trips=2 * context.trips) if context.group else context
        for first in range(0, len(values), count):
            together = list(enumerate(values[first : first + count]))
            copies = [copy.at(name, Index.of(v), k, count) for copy in context.copies for k, v in together]
            if node.loop.marks.jam > 1 and (guarded := self._guarded_copy(node.body, in_range, context)):
                self.emit(guarded, replace(context, copies=tuple(copies)))
            else:
                self._branch((in_range,), copies, node.body, (), context)

    def _guarded_copy(self, body: Body, guard: tuple[Index, ...], context: KernelContext) -> Body:
        """A copy to shared memory with tests in place of a branch, so that no load waits for a store."""
        match body:
            case (For(loop, body=inner) as node,) if (
                node.stop - node.start == loop.marks.lanes == loop.extent
            ):
                guarded = self._guarded_copy(inner, guard, context)
                return (replace(node, body=guarded),) if guarded else ()
            case (Run(_, Store(target, Element(is_gather=False) as source, None)) as run,):
                is_tile = target.buffer in self.layout.in_space("shared") and not target.is_gather
                if (
                    is_tile
                    and source.buffer not in self.layout.homes
                    and not (context.is_fetching or context.group)
                ):
                    to, start = (replace(x, guard=(*x.guard, *guard)) for x in (target, source))
                    return (replace(run, statement=Store(to, start)),)
        return ()

    def _loop(self, node: For, start: Index, stop: Index, context: KernelContext) -> None:
        name, function = node.loop.name, context.function
        trips = ceiling_divide(stop - start, node.step)
        context = _depending_on([start, stop], context)
        product = node.loop.marks.tensorized and warp_product(node, trips.constant, context, self.gpu)
        if product:
            accessor = self._accessor(context)
            if self.gpu.has_wgmma and multiply_in_warpgroups(
                product, start, trips.offset, self.layout.block, accessor
            ):
                return
            for first in range(0, trips.offset, product.mma.depth):
                product.emit(start + first, self._accessor(context))
            return
        context = replace(
            context, trips=context.trips * max(2, min(trips.constant or _TYPICAL_TRIPS, 1 << 20))
        )
        if node in self.layout.pipelines:
            self._pipeline(node, start, context.value(trips), context)
            return
        if (count := width(node.loop)) > 1:
            with function.for_(0, context.value(trips // count)) as turn:
                first_of_turn = start + Index.of(f"{name}#turn") * (count * node.step)
                copies = tuple(
                    copy.at(name, first_of_turn + k * node.step, k, count)
                    for copy in context.copies
                    for k in range(count)
                )
                self.emit(node.body, replace(context.bind(f"{name}#turn", turn), copies=copies))
            if trips % count == 0:
                return
            start += maximum(trips // count, 0) * (count * node.step)
            context = replace(context, copies=tuple(c.at(name, start, 0, count) for c in context.copies))
        trips = ceiling_divide(stop - start, node.step)
        start, context = _computed_once(name, start, context)
        # Counting from 0 keeps what is known of the start's alignment in the subscripts.
        with function.loop() as leave_loop:
            with function.for_(0, context.value(trips)) as turn:
                if node.loop.kind == "while" and self.status is not None:
                    # After a fault the values are unspecified, and the loop's own test might never end it.
                    leave_loop.when(has_failed(self.status))
                inside = context.bind(f"{name}#turn", turn)
                self.emit(node.body, inside.at(name, start + Index.of(f"{name}#turn") * node.step))
            leave_loop.when(function.constant(BOOL, True))

    def _pipeline(self, node: For, start: Index, trips: Value, context: KernelContext) -> None:
        name, pipeline = node.loop.name, self.layout.pipelines[node]
        # A product that is all of the loop's work can go on while the next tiles are fetched.
        is_alone = len(list(runs(pipeline.compute))) == 1 and context.group == axes_in(pipeline.compute)
        overlaps = is_alone and self.layout.block.uses_wgmma and context.whole_block
        sums: list[Local] | None = [] if overlaps else None

        def part(is_fetch: bool, turn: Value, place: Value) -> None:
            inside = self._with_locals(pipeline.tiles, context.bind(STAGE, place).bind(f"{name}#turn", turn))
            inside = inside.at(name, start + Index.of(f"{name}#turn") * node.step)
            if is_fetch:
                self.emit(pipeline.fetch, replace(inside, is_fetching=True))
            else:
                self._scope(pipeline.others, pipeline.compute, replace(inside, unfinished=sums))

        stages = self.layout.homes[pipeline.tiles[0]].stages
        emit_pipeline(trips, stages, self._group(context), partial(part, True), partial(part, False), sums)


def _grouped(copies: Iterable[ThreadCopy], key: Callable[[ThreadCopy], T]) -> dict[T, tuple[ThreadCopy, ...]]:
    groups: dict[T, tuple[ThreadCopy, ...]] = defaultdict(tuple)
    for copy in copies:
        groups[key(copy)] += (copy,)
    return groups


def _computed_once(name: str, start: Index, context: KernelContext) -> tuple[Index, KernelContext]:
    """A wavefront's loops start at long minima and maxima, which every index inside would repeat."""
    if THREAD[0] in start.variables or not any(part.kind in ("min", "max") for part in start.compounds()):
        return start, context
    return Index.of(f"{name}#start"), context.bind(f"{name}#start", context.value(start))


def _depending_on(indices: Iterable[Index], context: KernelContext) -> KernelContext:
    """The context under control flow that these indices decide."""
    used = {name for index in indices for name in index.variables}
    if THREAD[0] in used:
        return context.diverged()
    return context if used.isdisjoint(THREAD) else replace(context, whole_block=False)
