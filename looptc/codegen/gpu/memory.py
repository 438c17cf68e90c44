"""Loads and stores. Neighbouring elements that are known to be aligned move as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import gcd
from typing import TypeAlias

from looptc.codegen.gpu.atomics import update_atomically
from looptc.codegen.gpu.context import InMemory, InRegisters, KernelContext, ThreadCopy
from looptc.codegen.gpu.exchanges import lane_pitch, to_memory_order, to_own_rows
from looptc.codegen.gpu.positions import at, bounds_at, common_factor
from looptc.codegen.gpu.registers import key_of
from looptc.codegen.gpu.threads import ThreadGroup
from looptc.codegen.llvm.builder import Local, Value, vector_of
from looptc.codegen.llvm.types import I8, I32, I64, POINTER, Type, memory_type, register_type
from looptc.ir.statements import Buffer, Element, children, subexpressions
from looptc.symbolic.index import Index, total
from looptc.targets.gpu import VECTOR_BYTES, WARP

Subscripts: TypeAlias = tuple[Index, ...]
# Told of the elements of a buffer that are moved together, and about how many times.
Observer: TypeAlias = Callable[[Buffer, list[Subscripts], int], None]
# What it is told of a tile that the tensor cores read for themselves, in its swizzled panels.
WHOLE_PANELS: tuple[list[Subscripts], int] = ([], 0)
_LEAST_ASYNC_BYTES = 4


@dataclass(frozen=True)
class _NearbyElements:
    """Elements at constant distances from `base` bytes into a buffer, which are touched if `guard` holds."""

    buffer: Buffer
    memory: InMemory
    base: Index
    guard: tuple[Index, ...]

    @property
    def alignment(self) -> int:
        return gcd(self.memory.alignment, common_factor(self.base))


def address_of(subscripts: Iterable[Index], strides: Iterable[Index]) -> Index:
    return total(index * stride for index, stride in zip(subscripts, strides, strict=True)).recombined()


def runs_of(offsets: Collection[int], alignment: int, itemsize: int) -> Iterator[range]:
    """The offsets in the widest aligned runs that have no other elements."""
    left = set(offsets)
    for first in sorted(offsets):
        size = gcd(alignment, first, VECTOR_BYTES)
        while size > itemsize and not left.issuperset(range(first, first + size, itemsize)):
            size //= 2
        if first in left:
            run = range(first, first + max(size, itemsize), itemsize)
            left.difference_update(run)
            yield run


class ThreadAccessor:
    """Memory for a run of statements with no branch or barrier between them. It loads nothing twice."""

    def __init__(self, context: KernelContext, observe: Observer) -> None:
        self.context, self.function, self._observe = context, context.function, observe
        self._known: dict[Buffer, dict[tuple[_NearbyElements, int], Value]] = defaultdict(dict)
        self._unwritten: dict[_NearbyElements, dict[int, tuple[Subscripts, Value]]] = defaultdict(dict)

    def gather(self, wanted: Iterable[tuple[Element, ThreadCopy]]) -> None:
        """Loads the elements now, together, for `load` to hand out."""
        rows: dict[_NearbyElements, dict[int, Subscripts]] = defaultdict(dict)
        for element, copy in wanted:
            place = None if element.is_gather else _place(element, copy)
            if place is not None and place not in self._known[element.buffer]:
                rows[place[0]][place[1]] = _subscripts(element, copy)
        for row, offsets in rows.items():
            self._observe(row.buffer, list(offsets.values()), self.context.trips)
            for runs in self._moves(row, offsets):
                kind = memory_type(row.buffer.dtype, len(runs[0]))
                vectors = [self._load(row, pointer, kind) for pointer in self._pointers(row, runs)]
                if len(runs) > 1:
                    vectors = to_own_rows(vectors, self._warp)
                for run, vector in zip(runs, vectors, strict=True):
                    self._known[row.buffer].update(
                        ((row, byte), vector.lane(k)) for k, byte in enumerate(run)
                    )

    def index(self, index: Index, copy: ThreadCopy) -> Value:
        return self.context.value(at(index, copy.positions))

    def load(self, element: Element, copy: ThreadCopy, data: Sequence[Value] = ()) -> Value:
        if isinstance(copy.storage[element.buffer], InRegisters):
            return self.register(element, copy).get()
        if (place := _place(element, copy)) is None:
            return self.function.constant(register_type(element.dtype), 0)
        row, offset = place
        if element.is_gather:
            value = self._look_up(element, copy, row, offset, data)
        else:
            self.gather([(element, copy)])
            value = self._known[element.buffer][place]
        return value.ne(0) if element.dtype.kind == "b" else value

    def _look_up(
        self, element: Element, copy: ThreadCopy, row: _NearbyElements, offset: int, data: Sequence[Value]
    ) -> Value:
        """Copies with the same data for subscripts share a vector, as those along an embedding's row do."""
        steps = zip(element.subscripts, row.memory.strides, strict=True)
        strides = [stride for subscript, stride in steps if not isinstance(subscript, Index)]
        others = self.context.copies if row.memory.read_only and not row.guard else ()
        places = (_place(element, other) for other in others if _has_same_data(element, copy, other))
        offsets = {offset, *(place[1] for place in places if place and place[0] == row)}
        alignment = gcd(row.alignment, *(factor for stride in strides for factor in stride.terms.values()))
        run = next(run for run in runs_of(offsets, alignment, element.dtype.itemsize) if offset in run)
        pointer = self._pointer(row, run.start)
        for value, stride in zip(data, strides, strict=True):
            pointer = pointer.at(value * self.context.value(stride))
        return self._load(row, pointer, memory_type(element.dtype, len(run))).lane(run.index(offset))

    def store(self, element: Element, copy: ThreadCopy, value: Value) -> None:
        """It reaches memory at the next `flush`. Until then, only `load` of the same element sees it."""
        if isinstance(copy.storage[element.buffer], InRegisters):
            self.register(element, copy).set(value)
        elif (place := _place(element, copy)) is not None:
            value = value.convert("zext", I8) if element.dtype.kind == "b" else value
            self._known[element.buffer][place] = value
            self._unwritten[place[0]][place[1]] = _subscripts(element, copy), value

    def flush(self, but: Collection[Buffer] = ()) -> None:
        for row in [row for row in self._unwritten if row.buffer not in but]:
            self._known.pop(row.buffer, None)
            values = self._unwritten.pop(row)
            self._observe(row.buffer, [subscripts for subscripts, _ in values.values()], self.context.trips)
            with self.context.only_if((row.guard,)):
                for runs in self._moves(row, values):
                    vectors = [vector_of([values[offset][1] for offset in run]) for run in runs]
                    self._store(row, runs, vectors)

    def pointer_to(self, element: Element, copy: ThreadCopy) -> Value:
        """For an element in memory that has no guard."""
        place = _place(element, copy)
        assert place is not None
        return self._pointer(*place)

    def update_atomically(self, element: Element, copy: ThreadCopy, reduction: str, value: Value) -> None:
        if (place := _place(element, copy)) is not None:
            row = place[0]
            self._known.pop(row.buffer, None)
            with self.context.only_if((row.guard,)):
                update_atomically(
                    self._pointer(*place), reduction, element.dtype, value, row.memory.space == "shared"
                )

    def shared_vector(self, elements: Sequence[Element], copy: ThreadCopy) -> list[Value]:
        """The address of the elements, in a list, if they are one aligned vector in shared memory."""
        places = [place for element in elements if (place := _place(element, copy))]
        if len(places) < len(elements) or any(row != places[0][0] for row, _ in places):
            return []
        row, offsets = places[0][0], [offset for _, offset in places]
        if row.memory.space != "shared" or list(next(self._runs(row, offsets))) != offsets:
            return []
        self._observe(row.buffer, [_subscripts(element, copy) for element in elements], self.context.trips)
        return [self._pointer(row, offsets[0])]

    def panels_at(self, element: Element, copy: ThreadCopy) -> Value:
        """The address of an element in the first row of a panel, from which the tensor cores will read."""
        self._observe(element.buffer, *WHOLE_PANELS)
        return self.pointer_to(element, copy)

    def copy_later(self, target: Element, source: Element) -> bool:
        """Starts `cp.async` for every copy, unless some part of it is not an aligned run of 4 bytes or more.

        Where the source's guard fails, the target gets zeros.
        """
        moves: dict[tuple[_NearbyElements, _NearbyElements, int], dict[int, Subscripts]] = defaultdict(dict)
        for copy in self.context.copies:
            to, start = _place(target, copy), _place(source, copy)
            if not (to and start) or (to[0].memory.space, start[0].memory.space) != ("shared", "global"):
                return False
            moves[to[0], start[0], start[1] - to[1]][to[1]] = _subscripts(target, copy)
        runs = [
            (to_row, row, run, gap)
            for (to_row, row, gap), offsets in moves.items()
            for run in runs_of(offsets, gcd(to_row.alignment, row.alignment, gap), source.dtype.itemsize)
        ]
        if target.guard or any(len(run) * run.step < _LEAST_ASYNC_BYTES for _, _, run, _ in runs):
            return False
        for offsets in moves.values():
            self._observe(target.buffer, list(offsets.values()), self.context.trips)
        for to_row, row, run, gap in runs:
            present = self.context.test((row.guard,)) if row.guard else None
            ends = self._pointer(to_row, run.start), self._pointer(row, run.start + gap)
            _copy_async(*ends, len(run) * run.step, present)
        return True

    def register(self, element: Element, copy: ThreadCopy) -> Local:
        registers, key = copy.storage[element.buffer], key_of(_subscripts(element, copy))
        assert isinstance(registers, InRegisters)
        if key not in registers.variables:
            registers.variables[key] = self.function.variable(register_type(element.dtype))
        return registers.variables[key]

    def _runs(self, row: _NearbyElements, offsets: Collection[int]) -> Iterator[range]:
        return runs_of(offsets, row.alignment, row.buffer.dtype.itemsize)

    def _moves(self, row: _NearbyElements, offsets: Collection[int]) -> Iterator[list[range]]:
        """Single runs, and the units of short rows that follow each other from lane to lane."""
        left, itemsize = set(offsets), row.buffer.dtype.itemsize
        is_shared = (
            self.context.warp and self.context.whole_block and row.memory.is_unordered and not row.guard
        )
        size = lane_pitch(row.base) if is_shared and len(offsets) > 2 else 0
        for first in sorted(offsets) if 0 < size <= len(offsets) * itemsize else ():
            unit, whole = gcd(row.alignment, first), range(first, first + size, itemsize)
            if itemsize <= unit < size and size // unit % 2 and left.issuperset(whole):
                left.difference_update(whole)
                yield [range(start, start + unit, itemsize) for start in range(first, first + size, unit)]
        yield from ([run] for run in self._runs(row, left))

    @property
    def _warp(self) -> ThreadGroup:
        assert self.context.warp is not None
        return self.context.warp

    def _pointers(self, row: _NearbyElements, runs: list[range]) -> list[Value]:
        """Where this thread moves a single run, or its units of the warp's rows in memory order."""
        first, unit = self._pointer(row, runs[0].start), runs[0].stop - runs[0].start
        if len(runs) == 1:
            return [first]
        first = first.at(self._warp.lane.convert("zext", I64) * (unit - unit * len(runs)))
        return [first.at(turn * WARP * unit) for turn in range(len(runs))]

    def _store(self, row: _NearbyElements, runs: list[range], vectors: list[Value]) -> None:
        if len(runs) > 1:
            vectors = to_memory_order(vectors, self._warp)
            # Another trip of a loop may store the same element, from the thread that it belongs to.
            self._warp.wait()
        for pointer, vector in zip(self._pointers(row, runs), vectors, strict=True):
            pointer.store(vector, len(runs[0]) * runs[0].step)
        if len(runs) > 1:
            self._warp.wait()

    def _pointer(self, row: _NearbyElements, offset: int) -> Value:
        # A swizzle repeats, so most accesses share its work and differ by a constant.
        swizzle = row.memory.swizzle
        near = offset % swizzle.period
        return row.memory.pointer.at(swizzle(self.context.value(row.base + near))).at(offset - near)

    def _load(self, row: _NearbyElements, pointer: Value, kind: Type) -> Value:
        text = f"load {kind}, {pointer}, align {kind.lanes * kind.bits // 8}"
        if row.guard:
            variable = self.function.variable(kind, 0)
            with self.context.only_if((row.guard,)):
                variable.set(self.function.instruction(kind, text))
            value = variable.get()
        else:
            value = (self.function.pure if row.memory.read_only else self.function.instruction)(kind, text)
        # LLVM would split a load that is only ever taken apart.
        return self.function.pure(kind, f"freeze {value}") if kind.lanes > 1 else value


def _copy_async(target: Value, source: Value, size: int, present: Value | None) -> None:
    function = target.function
    # A whole vector is not read again, so it passes L1 by.
    name = f"llvm.nvvm.cp.async.{'cg' if size == VECTOR_BYTES else 'ca'}.shared.global.{size}"
    operands = {
        f"ptr addrspace({space})": function.pure(POINTER, f"addrspacecast {end} to ptr addrspace({space})")
        for end, space in ((target, 3), (source, 1))
    }
    if present is not None:
        name, operands[I32.text] = f"{name}.s", present.select(function.constant(I32, size), 0)
    function.module.declarations.setdefault(name, f"declare void @{name}({', '.join(operands)})")
    function.statement(f"call void @{name}({', '.join(f'{k} {x.name}' for k, x in operands.items())})")


def _has_same_data(element: Element, copy: ThreadCopy, other: ThreadCopy) -> bool:
    """Whether the subscripts that are data come from the same elements in both copies."""
    parts = (part for data in children(element) for part in subexpressions(data))
    return all(
        copy.storage[x.buffer] is other.storage[x.buffer] and _subscripts(x, copy) == _subscripts(x, other)
        for x in parts
        if isinstance(x, Element)
    )


def _subscripts(element: Element, copy: ThreadCopy) -> Subscripts:
    return tuple(at(subscript, copy.positions) for subscript in element.indices)


def _place(element: Element, copy: ThreadCopy) -> tuple[_NearbyElements, int] | None:
    """None for a register, and for an element whose guard is sure to fail."""
    memory = copy.storage[element.buffer]
    if isinstance(memory, InRegisters) or (guard := bounds_at(element.guard, copy.positions)) is None:
        return None
    steps = zip(element.subscripts, memory.strides, strict=True)
    strides = [stride for subscript, stride in steps if isinstance(subscript, Index)]
    address = at(address_of(element.indices, strides), copy.positions).recombined()
    return _NearbyElements(element.buffer, memory, address - address.offset, guard), address.offset
