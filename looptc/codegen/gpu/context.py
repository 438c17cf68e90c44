"""Where the emitter stands: which threads run the code that it writes next, and for which iterations."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Literal, TypeAlias, TypeVar

from looptc.codegen.expressions import holds
from looptc.codegen.gpu.registers import Key
from looptc.codegen.gpu.threads import Axes, ThreadGroup
from looptc.codegen.indices import emit_index
from looptc.codegen.llvm.builder import Function, Local, LoopExit, Value
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Condition
from looptc.symbolic.index import Index
from looptc.targets.gpu import LINE_BYTES, VECTOR_BYTES

Offset = TypeVar("Offset", int, Value)
SWIZZLED_ROWS = 8


@dataclass(frozen=True)
class Swizzle:
    """Spreads each column of 16-byte vectors over all banks, in rows of `pitch` bytes, a power of two.

    Eight rows are stored as panels of at most a line's width, one after another. In a panel, the vectors
    of each line are permuted by the line's number. That is also the layout which `wgmma` reads.

    With `in_pairs`, four lines in a row also differ in where each pair of vectors goes. That suits an access
    of 32 bytes in each of four rows, as a quad's sums are.
    """

    pitch: int
    in_pairs: bool = False

    @property
    def panel(self) -> int:
        """The bytes of one row that a panel has."""
        return min(self.pitch, LINE_BYTES)

    @property
    def period(self) -> int:
        return self.pitch * SWIZZLED_ROWS if self.pitch else 1

    def __call__(self, offset: Offset) -> Offset:
        if not self.pitch:
            return offset
        if self.pitch > LINE_BYTES:
            row = (offset >> (self.pitch // LINE_BYTES).bit_length() - 1) & (SWIZZLED_ROWS - 1) * LINE_BYTES
            panel = (offset & self.pitch - LINE_BYTES) * SWIZZLED_ROWS
            offset = (offset & LINE_BYTES - 1 - self.period) | panel | row
        if self.in_pairs:
            return offset ^ ((offset >> 2) & 6 * VECTOR_BYTES) ^ ((offset >> 5) & VECTOR_BYTES)
        return offset ^ ((offset >> 3) & (self.panel - VECTOR_BYTES))


NO_SWIZZLE = Swizzle(0)


@dataclass(frozen=True)
class InMemory:
    """`strides` are in bytes, and `pointer` is a multiple of `alignment`.

    `is_unordered` says that no access depends on another, so that a thread may make its neighbour's.
    """

    pointer: Value
    strides: tuple[Index, ...]
    alignment: int
    read_only: bool = False
    space: Literal["global", "shared", "local"] = "global"
    swizzle: Swizzle = NO_SWIZZLE
    is_unordered: bool = False


@dataclass(frozen=True)
class InRegisters:
    variables: dict[Key, Local] = field(default_factory=dict)


Storage: TypeAlias = InMemory | InRegisters


@dataclass(frozen=True, eq=False)
class ThreadCopy:
    """One of the iterations that go through a body together.

    `positions` gives loop variables in terms of the context's `values`. `number` tells the copies apart.
    """

    positions: dict[str, Index]
    storage: dict[Buffer, Storage]
    number: int = 0

    def at(self, name: str, position: Index, number: int = 0, count: int = 1) -> ThreadCopy:
        """The copy for the `number`th of `count` iterations that go together."""
        return ThreadCopy({**self.positions, name: position}, self.storage, self.number * count + number)


@dataclass(frozen=True, eq=False)
class KernelContext:
    """The threads that differ only along the axes of `group` come here together.

    `trips` estimates how often each of them does, and `whole_warp` says that a warp's lanes all run their
    own iterations here, in step. `whole_block` says that no thread has taken another way than the rest.
    `is_fetching` says that a pipeline will wait for what is copied here. If there is a list of `unfinished`
    sums, a pipeline will wait for the products that are added to it. There is a `warp` if its lanes differ
    only along x.
    """

    function: Function
    values: dict[str, Value]
    copies: tuple[ThreadCopy, ...]
    group: Axes
    warp: ThreadGroup | None
    trips: int = 1
    whole_warp: bool = False
    whole_block: bool = True
    is_fetching: bool = False
    unfinished: list[Local] | None = None
    exits: dict[str, LoopExit] = field(default_factory=dict)

    def bind(self, name: str, value: Value) -> KernelContext:
        return replace(self, values={**self.values, name: value})

    def at(self, name: str, position: Index) -> KernelContext:
        return replace(self, copies=tuple(copy.at(name, position) for copy in self.copies))

    def diverged(self) -> KernelContext:
        """Under control flow that data decides."""
        return replace(self, whole_warp=False, whole_block=False)

    def value(self, index: Index) -> Value:
        return emit_index(self.function, index, self.values)

    def test(self, condition: Condition) -> Value:
        return reduce(or_, (holds(case, self.value) for case in condition))

    @contextmanager
    def only_if(self, condition: Condition) -> Iterator[None]:
        """For a condition that may hold."""
        if () in condition:
            yield
        else:
            with self.function.if_(self.test(condition)):
                yield
