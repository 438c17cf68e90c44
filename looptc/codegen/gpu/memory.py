"""Loads and stores. Neighbouring elements that are known to be aligned move as one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import gcd
from typing import TypeAlias

from looptc.codegen.gpu.context import InMemory, InRegisters, KernelContext, ThreadCopy
from looptc.codegen.gpu.positions import at, bounds_at, common_factor
from looptc.codegen.gpu.registers import key_of
from looptc.codegen.llvm.builder import Function, Local, Value
from looptc.codegen.llvm.types import I8, Type, memory_type, register_type
from looptc.ir.statements import Buffer, Element
from looptc.symbolic.index import Index, total
from looptc.targets.gpu import VECTOR_BYTES

Subscripts: TypeAlias = tuple[Index, ...]
# Told of the elements of a buffer that are moved together, and about how many times.
Observer: TypeAlias = Callable[[Buffer, list[Subscripts], int], None]


@dataclass(frozen=True)
class _Row:
    """Elements at constant distances from `base` bytes into a buffer, which are touched if `guard` holds."""

    buffer: Buffer
    memory: InMemory
    base: Index
    guard: tuple[Index, ...]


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
        self._known: dict[Buffer, dict[tuple[_Row, int], Value]] = defaultdict(dict)
        self._unwritten: dict[_Row, dict[int, tuple[Subscripts, Value]]] = defaultdict(dict)

    def gather(self, wanted: Iterable[tuple[Element, ThreadCopy]]) -> None:
        """Loads the elements now, together, for `load` to hand out."""
        rows: dict[_Row, dict[int, Subscripts]] = defaultdict(dict)
        for element, copy in wanted:
            place = None if element.is_gather else _place(element, copy)
            if place is not None and place not in self._known[element.buffer]:
                rows[place[0]][place[1]] = _subscripts(element, copy)
        for row, offsets in rows.items():
            self._observe(row.buffer, list(offsets.values()), self.context.trips)
            for run in self._runs(row, offsets):
                kind = memory_type(row.buffer.dtype, len(run))
                vector = self._load(row, self._pointer(row).at(run.start), kind)
                if len(run) > 1:
                    # LLVM would split a load that is only ever taken apart.
                    vector = self.function.pure(kind, f"freeze {vector}")
                self._known[row.buffer].update(((row, byte), vector.lane(k)) for k, byte in enumerate(run))

    def load(self, element: Element, copy: ThreadCopy, data: Sequence[Value] = ()) -> Value:
        if isinstance(copy.storage[element.buffer], InRegisters):
            return self._register(element, copy).get()
        if (place := _place(element, copy)) is None:
            return self.function.constant(register_type(element.dtype), 0)
        row, offset = place
        if element.is_gather:
            pointer = self._pointer(row).at(offset)
            steps = zip(element.subscripts, row.memory.strides, strict=True)
            for value, stride in zip(
                data, (s for sub, s in steps if not isinstance(sub, Index)), strict=True
            ):
                pointer = pointer.at(value * self.context.value(stride))
            value = self._load(row, pointer, memory_type(element.dtype))
        else:
            self.gather([(element, copy)])
            value = self._known[element.buffer][place]
        return value.ne(0) if element.dtype.kind == "b" else value

    def store(self, element: Element, copy: ThreadCopy, value: Value) -> None:
        """It reaches memory at the next `flush`. Until then, only `load` of the same element sees it."""
        if isinstance(copy.storage[element.buffer], InRegisters):
            self._register(element, copy).set(value)
        elif (place := _place(element, copy)) is not None:
            value = value.convert("zext", I8) if element.dtype.kind == "b" else value
            self._known[element.buffer][place] = value
            self._unwritten[place[0]][place[1]] = _subscripts(element, copy), value

    def flush(self) -> None:
        for row in self._unwritten:
            self._known.pop(row.buffer, None)
        for row, values in self._unwritten.items():
            self._observe(row.buffer, [subscripts for subscripts, _ in values.values()], self.context.trips)
            with self.context.only_if((row.guard,)):
                for run in self._runs(row, values):
                    vector = vector_of(self.function, [values[offset][1] for offset in run])
                    self._pointer(row).at(run.start).store(vector, len(run) * run.step)
        self._unwritten.clear()

    def _register(self, element: Element, copy: ThreadCopy) -> Local:
        registers, key = copy.storage[element.buffer], key_of(_subscripts(element, copy))
        assert isinstance(registers, InRegisters)
        if key not in registers.variables:
            registers.variables[key] = self.function.variable(register_type(element.dtype))
        return registers.variables[key]

    def _runs(self, row: _Row, offsets: Collection[int]) -> Iterator[range]:
        alignment = gcd(row.memory.alignment, common_factor(row.base))
        return runs_of(offsets, alignment, row.buffer.dtype.itemsize)

    def _pointer(self, row: _Row) -> Value:
        return row.memory.pointer.at(self.context.value(row.base))

    def _load(self, row: _Row, pointer: Value, kind: Type) -> Value:
        text = f"load {kind}, {pointer}, align {kind.lanes * kind.bits // 8}"
        if not row.guard:
            return (self.function.pure if row.memory.read_only else self.function.instruction)(kind, text)
        value = self.function.variable(kind, 0)
        with self.context.only_if((row.guard,)):
            value.set(self.function.instruction(kind, text))
        return value.get()


def vector_of(function: Function, lanes: Sequence[Value]) -> Value:
    vector = Value(function, lanes[0].type.with_lanes(len(lanes)), "poison")
    for lane, value in enumerate(lanes):
        vector = vector.with_lane(lane, value)
    return vector


def _subscripts(element: Element, copy: ThreadCopy) -> Subscripts:
    return tuple(at(subscript, copy.positions) for subscript in element.indices)


def _place(element: Element, copy: ThreadCopy) -> tuple[_Row, int] | None:
    """None for a register, and for an element whose guard is sure to fail."""
    memory = copy.storage[element.buffer]
    if isinstance(memory, InRegisters) or (guard := bounds_at(element.guard, copy.positions)) is None:
        return None
    steps = zip(element.subscripts, memory.strides, strict=True)
    strides = [stride for subscript, stride in steps if isinstance(subscript, Index)]
    address = at(address_of(element.indices, strides), copy.positions).recombined()
    return _Row(element.buffer, memory, address - address.offset, guard), address.offset
