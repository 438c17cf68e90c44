"""Loads and stores of vectors. No lane that is inactive or unguarded touches the array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from looptc.codegen.cpu.adjacent_reads import adjacent_reads, split_offset
from looptc.codegen.cpu.columns import column_of
from looptc.codegen.cpu.context import LANE, Context, Copy
from looptc.codegen.cpu.streaming import store_whole
from looptc.codegen.expressions import evaluate, holds
from looptc.codegen.llvm import shuffles
from looptc.codegen.llvm.builder import Value, vector_of
from looptc.codegen.llvm.types import I8, I32, I64, POINTER, VOID, Type, memory_type
from looptc.ir.statements import Buffer, Element, Expression, Store, children
from looptc.symbolic.index import ZERO, Index
from looptc.targets.cpu import SHUFFLED_STEP

_SHUFFLE_BYTES = 16
# No register could hold a buffer of this size.
_LARGE_BYTES = 4096
# LLVM's strength reduction takes seconds over many irregular addresses, so it is shown only this many.
_MOST_LANE_ADDRESSES = 64


@dataclass(frozen=True)
class _Address:
    """`base + offset` bytes. `step` is the distance in elements from lane to lane, if it is a constant."""

    buffer: Buffer
    base: Value
    offset: Index
    step: int | None
    mask: Value | None
    # This keeps LLVM from storing just the lanes that change, under a mask, which is several times slower.
    volatile: bool = False

    def key(self, shift: int = 0) -> tuple[str, Index, str | None]:
        return (
            self.base.name,
            self.offset + shift * self.buffer.dtype.itemsize,
            None if self.mask is None else self.mask.name,
        )


_Stores: TypeAlias = dict[tuple[str, Index, str | None], tuple[_Address, Value]]


class Accessor:
    """Memory for a run of statements with no branch between them. It loads nothing twice."""

    def __init__(self, context: Context) -> None:
        self.context, self.function = context, context.function
        self._known: dict[Buffer, dict[tuple[str, Index, str | None], Value]] = {}
        self._data: dict[Buffer, Value] = {}
        self._held_back: _Stores | None = None
        self._adjacent: dict[Element, list[Element]] = {}
        self._rows: dict[tuple[Element, Copy], list[Value]] = {}
        self._subscripts: dict[tuple[Expression, Copy], Value] = {}

    def expect(self, store: Store) -> None:
        """Says which statement's value is loaded next."""
        self._adjacent = adjacent_reads(store) if self.context.lanes > 1 else {}

    def index(self, index: Index, copy: Copy) -> Value:
        return self.context.value(index.substitute(copy.positions))

    def load(self, element: Element, copy: Copy, data: Sequence[Value] = ()) -> Value:
        address = self._address(element, copy, data)
        if address.step == 1 and copy.memory[element.buffer].lanes > 1 and not element.guard:
            # Every lane of a local exists, and a masked load would wait for a store to reach the cache.
            address = replace(address, mask=None)
        known = self._known.setdefault(element.buffer, {})
        run = self._adjacent.get(element) if address.step is None and address.mask is None else None
        if run and address.key() not in known and copy.memory[element.buffer].lanes == 1:
            known[address.key()] = self._load_run(run, copy)[run.index(element)]
        if address.key() not in known:
            if address.step not in (0, 1, -1) and address.mask is None and not element.is_gather:
                neighbours = {self._address(element, other).key() for other in self.context.copies}
                reach = range(len(neighbours) + 1)
                # Columns come in groups, which are counted from the first so that none is loaded twice.
                back = next(k for k in reach if address.key(-k - 1) not in neighbours)
                ahead = next(k for k in reach if address.key(k) not in neighbours)
                side = _SHUFFLE_BYTES // element.dtype.itemsize or 1
                # The last group overlaps the one before it.
                back = max(back % side, side - ahead) if back >= side else back
                count = back + ahead
                first = replace(address, offset=address.offset - back * element.dtype.itemsize)
                column = column_of(element)
                if column is not None and address.step == (length := _row_length(element.buffer)):
                    # The lanes' rows adjoin, so the other columns come with the same loads.
                    first = replace(address, offset=address.offset - column * element.dtype.itemsize)
                    count = length
                known.update((first.key(k), row) for k, row in enumerate(self._load_columns(first, count)))
            if address.key() not in known:
                known[address.key()] = self._load(address)
        value = known[address.key()]
        return value.ne(0) if element.dtype.kind == "b" else value

    def pointer_to(self, element: Element, copy: Copy, data: Sequence[Value]) -> Value:
        return self._pointer(self._address(element, copy, data))

    def store(self, element: Element, values: dict[Copy, Value], is_choice: bool = False) -> None:
        """`is_choice` says that each value is one of two, of which one may be the element's old value."""
        pending: _Stores = {}
        for copy, value in values.items():
            address = self._address(element, copy)
            value = value.convert("zext", I8) if element.dtype.kind == "b" else value
            if address.mask is not None and address.step == 1 and copy.memory[element.buffer].lanes > 1:
                # Every lane of a local exists, and unlike a masked store a blend keeps it in a register.
                mask, address = address.mask, replace(address, mask=None)
                value = mask.select(value, self._load(address))
            elif self._ends_in_padding(element, address, copy):
                # A load soon after a store in parts would wait for those to reach the cache.
                address = replace(address, mask=None)
            is_large = (element.buffer.bytes.constant or _LARGE_BYTES) >= _LARGE_BYTES
            if is_choice and is_large and address.key() in self._known.get(element.buffer, ()):
                address = replace(address, volatile=True)
            pending[address.key()] = address, value
        self._rows, self._subscripts = {}, {}
        self._known[element.buffer] = {
            key: value for key, (address, value) in pending.items() if address.mask is None
        }
        if self._held_back is None:
            self._store_all(pending)
        else:
            self._held_back |= pending

    def _ends_in_padding(self, element: Element, address: _Address, copy: Copy) -> bool:
        """Whether the lanes that the mask leaves out all lie past the end of a padded local."""
        prefix = self.context.prefix
        if prefix is None or address.mask is not prefix.mask or not copy.memory[element.buffer].is_padded:
            return False
        end = address.offset.substitute({**prefix.first, LANE: Index.of(prefix.count)})
        return address.step == 1 and end == element.buffer.bytes and not element.is_gather

    @contextmanager
    def storing_together(self) -> Iterator[None]:
        """Holds stores back until the end. Nothing inside may read what they write."""
        held: _Stores = {}
        self._held_back = held
        yield
        self._held_back = None
        self._store_all(held)

    def _store_all(self, pending: _Stores) -> None:
        """Strided vectors that fill each other's gaps are stored whole."""
        while pending:
            address, _ = next(iter(pending.values()))
            keys = [address.key(k) for k in range(max(1, min(address.step or 1, len(pending) + 1)))]
            if 1 < len(keys) == address.step and address.mask is None and all(key in pending for key in keys):
                lanes = self.context.lanes
                columns = shuffles.concatenate([pending.pop(key)[1].splat(lanes) for key in keys])
                rows = [k * lanes + lane for lane in range(lanes) for k in range(len(keys))]
                store_whole(
                    self._pointer(address), columns.shuffle(rows), self.context.streams.get(address.buffer)
                )
            else:
                self._store(*pending.pop(address.key()))

    def _address(self, element: Element, copy: Copy, data: Sequence[Value] = ()) -> _Address:
        context, memory, itemsize = self.context, copy.memory[element.buffer], element.dtype.itemsize
        base, offset = memory.pointer, element.address.substitute(copy.positions).recombined() * memory.lanes
        if element.buffer.role == "growable":
            base, context = self._unpack(element.buffer, base)
        if memory.lanes > 1:
            offset += Index.of(LANE) * itemsize
        steps = zip(element.subscripts, element.buffer.byte_strides, strict=True)
        for subscript, (at, stride) in zip(
            data, (x for x in steps if not isinstance(x[0], Index)), strict=True
        ):
            assert not isinstance(at, Index)
            rest, number = split_offset(at)
            if rest is not at:
                # `a[k]` and `a[k + 1]` then share each lane's pointer.
                offset += number * stride * memory.lanes
                subscript = self._subscript(rest, copy)
            base = base.at(subscript * context.value(stride * memory.lanes))
        slope = offset.slope(LANE) if base.type.lanes == 1 else None
        regular = slope is not None and slope.constant is not None and slope.offset % itemsize == 0
        step = slope.offset // itemsize if slope is not None and regular else None
        # One lane is always active, so an address that all lanes share is valid.
        is_all_own = step == 1 and memory.lanes > 1 and memory.mask is context.mask
        mask = None if step == 0 or is_all_own else context.mask
        if element.guard:
            guard = holds(element.guard, lambda bound: context.value(bound.substitute(copy.positions)))
            mask = guard if context.mask is None else context.mask & guard
        return _Address(element.buffer, base, offset, step, mask)

    def _subscript(self, expression: Expression, copy: Copy) -> Value:
        """It is remembered, or a chain of look-ups would take exponential time."""
        if (expression, copy) not in self._subscripts:
            self._subscripts[expression, copy] = evaluate([expression], self, copy)[0]
        return self._subscripts[expression, copy]

    def _unpack(self, buffer: Buffer, header: Value) -> tuple[Value, Context]:
        """A growable buffer's data, and a context that knows its shape."""
        if buffer not in self._data:
            self._data[buffer] = header.load(POINTER)
            for slot, extent in enumerate(buffer.shape, 1):
                self.context = self.context.bind(str(extent), header.at(8 * slot).load(I64))
        return self._data[buffer], self.context

    def _pointer(self, address: _Address, lane: int = 0) -> Value:
        return self._pointers(address, [0], lane)[0]

    def _pointers(self, address: _Address, shifts: Sequence[int], lane: int = 0) -> list[Value]:
        """So many elements past a lane's. The constant part comes last, to fold into the instruction."""
        offset = address.offset.substitute({LANE: Index.of(lane) if lane else ZERO})
        moved = address.base.lane(lane).at(self.context.value(offset - offset.offset))
        return [moved.at(offset.offset + shift * address.buffer.dtype.itemsize) for shift in shifts]

    def _lane_pointers(self, address: _Address) -> list[Value]:
        """A pointer for each lane. An inactive lane's points at a dummy."""
        lanes = 1 if address.step == 0 else self.context.lanes
        if address.step is None:
            context = self.context
            self.function.lane_addresses += lanes
            if self.function.lane_addresses > _MOST_LANE_ADDRESSES:
                for name in sorted(address.offset.variables - {LANE}):
                    context = context.bind(name, context.values[name].opaque())
            pointers = [Accessor(context)._pointer(address, lane) for lane in range(lanes)]
        else:
            pointers = self._pointers(address, range(0, lanes * address.step or 1, address.step or 1))
        if address.mask is None:
            return pointers
        dummy = self.function.stack(8)
        dummy.store(self.function.constant(memory_type(address.buffer.dtype), 0))
        active = [address.mask.any()] if lanes == 1 else [address.mask.lane(lane) for lane in range(lanes)]
        return [flag.select(pointer, dummy) for flag, pointer in zip(active, pointers, strict=True)]

    def _load(self, address: _Address) -> Value:
        lanes, step = self.context.lanes, address.step
        kind = memory_type(address.buffer.dtype, lanes)
        if step == 1:
            return self._load_whole(self._pointer(address), kind, address.mask)
        if step == -1:
            mask = address.mask if address.mask is None else _reversed(address.mask.splat(lanes))
            return _reversed(self._load_whole(self._pointer(address, lanes - 1), kind, mask))
        if step is not None and 1 < step <= min(SHUFFLED_STEP, lanes) and address.mask is None:
            # The last vector ends at the last element, so that nothing beyond it is read.
            starts = [*range(0, (step - 1) * lanes, lanes), (step - 1) * (lanes - 1)]
            whole = shuffles.concatenate([pointer.load(kind) for pointer in self._pointers(address, starts)])
            wanted = [at if at < (step - 1) * lanes else at + step - 1 for at in range(0, step * lanes, step)]
            return whole.shuffle(wanted)
        return vector_of([pointer.load(kind.with_lanes(1)) for pointer in self._lane_pointers(address)])

    def _load_run(self, run: list[Element], copy: Copy) -> list[Value]:
        first, count, lanes = run[0], len(run), self.context.lanes
        if (first, copy) not in self._rows:
            pointers = self._lane_pointers(
                self._address(first, copy, [self._subscript(x, copy) for x in children(first)])
            )
            if (bits := 8 * count * first.dtype.itemsize) <= I64.bits:
                whole = vector_of([pointer.load(Type("int", bits)) for pointer in pointers])
                whole = whole.bitcast(memory_type(first.dtype, count * lanes))
            else:
                whole = shuffles.concatenate([x.load(memory_type(first.dtype, count)) for x in pointers])
            self._rows[first, copy] = [whole.shuffle(range(k, count * lanes, count)) for k in range(count)]
        return self._rows[first, copy]

    def _load_whole(self, pointer: Value, kind: Type, mask: Value | None) -> Value:
        if mask is None:
            return pointer.load(kind)
        operands = (
            pointer,
            self.function.constant(I32, 1),
            mask.splat(kind.lanes),
            self.function.constant(kind, 0),
        )
        return self.function.call(f"llvm.masked.load.{kind.suffix}.p0", kind, *operands)

    def _load_columns(self, address: _Address, count: int) -> list[Value]:
        """Some of the `count` strided vectors that start at neighbouring elements, by way of their rows."""
        lanes, dtype = self.context.lanes, address.buffer.dtype
        if count == address.step and 1 < count <= SHUFFLED_STEP:
            rows = self._pointer(address).load(memory_type(dtype, count * lanes))
            return [rows.shuffle(range(k, count * lanes, count)) for k in range(count)]
        side = _SHUFFLE_BYTES // dtype.itemsize
        if count < side or lanes % side:
            return []
        pieces = [pointer.load(memory_type(dtype, side)) for pointer in self._lane_pointers(address)]
        return shuffles.transpose_groups([shuffles.concatenate(pieces[k::side]) for k in range(side)])

    def _store(self, address: _Address, value: Value) -> None:
        lanes, mask = self.context.lanes, address.mask
        if address.step not in (1, -1):
            # Lanes never share a stored element, so with a step of 0 just one lane is active.
            if address.step == 0 and value.type.lanes > 1:
                address = _Address(address.buffer, address.base, address.offset, None, self.context.mask)
            for lane, pointer in enumerate(self._lane_pointers(address)):
                pointer.store(value.lane(lane))
            return
        pointer, value = self._pointer(address, 0 if address.step == 1 else lanes - 1), value.splat(lanes)
        if address.step == -1:
            value, mask = _reversed(value), mask if mask is None else _reversed(mask.splat(lanes))
        if mask is None and address.volatile and lanes > 1:
            self.function.statement(f"store volatile {value}, {pointer}, align 1")
        elif mask is None:
            store_whole(pointer, value, self.context.streams.get(address.buffer))
        elif self.context.prefix is not None and mask is self.context.prefix.mask:
            # LLVM makes a few plain stores of this, which take a fraction of a masked store's time.
            pointer.store(value.shuffle(range(self.context.prefix.count)))
        else:
            operands = value, pointer, self.function.constant(I32, 1), mask.splat(lanes)
            self.function.call(f"llvm.masked.store.{value.type.suffix}.p0", VOID, *operands)


def _row_length(buffer: Buffer) -> int:
    """The extent of the last axis if it is dense and short enough to shuffle, and otherwise 0."""
    length = buffer.shape[-1].constant or 0
    return length if length <= SHUFFLED_STEP and buffer.byte_strides[-1] == buffer.dtype.itemsize else 0


def _reversed(vector: Value) -> Value:
    return vector.shuffle(range(vector.type.lanes - 1, -1, -1))
