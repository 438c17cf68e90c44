"""Where the emitter stands: which iterations the code that it writes next will run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from looptc.codegen.indices import emit_index
from looptc.codegen.llvm.builder import Function, Local, LoopExit, Value
from looptc.ir.loops import Loop
from looptc.ir.statements import Buffer
from looptc.ir.syntax import Body, For, Run
from looptc.symbolic.index import Index

# The variable that counts a vector's lanes. No loop or symbol can have this name.
LANE = "#lane"


@dataclass(frozen=True)
class Memory:
    """A buffer's data. One that is local to a vector loop holds `lanes` values for each element.

    For a growable buffer, `pointer` leads to the data's address, followed by the int64s of its shape.
    """

    pointer: Value
    lanes: int = 1
    # The lanes that were active where a local was allocated. No one ever looks at the others.
    mask: Value | None = None
    # Whether a whole register may be stored from its last element on.
    is_padded: bool = False


@dataclass(frozen=True)
class Prefix:
    """A constant mask that lets the first `count` lanes through. `first` places the loop's first lane."""

    mask: Value
    count: int
    first: dict[str, Index]


@dataclass(frozen=True, eq=False)
class Copy:
    """One of the iterations that a jammed loop takes through the body together.

    `positions` gives loop variables in terms of the values that are in registers.
    """

    positions: dict[str, Index]
    memory: dict[Buffer, Memory]
    accumulators: dict[Run, Accumulator] = field(default_factory=dict)

    def at(self, name: str, position: Index) -> Copy:
        return replace(self, positions={**self.positions, name: position})


@dataclass(frozen=True)
class Accumulator:
    """A reduction's partial results, one in each lane, and whether any iteration has added to them."""

    lanes: Local
    touched: Local


@dataclass(frozen=True, eq=False)
class Context:
    """`mask` is None when all lanes are active. Otherwise at least one is.

    `scratch` is the thread's own on threads, and the call's elsewhere. `heap` holds the blocks that this
    function must free, and `exits` the way out of each loop with the number of blocks that outlive it.
    """

    function: Function
    values: dict[str, Value]
    copies: tuple[Copy, ...]
    scratch: Value
    fault: Value
    # The values that stay the same throughout a call.
    symbols: frozenset[str]
    lanes: int = 1
    mask: Value | None = None
    prefix: Prefix | None = None
    # The results that this vector loop writes past the caches, each with the condition for that.
    streams: dict[Buffer, Value] = field(default_factory=dict)
    on_threads: bool = False
    # Loops whose bounds are known, by a test at run time, to be the same for all copies.
    agreed: frozenset[For] = frozenset()
    heap: tuple[Value, ...] = ()
    exits: dict[str, tuple[LoopExit, int]] = field(default_factory=dict)

    def bind(self, name: str, value: Value) -> Context:
        return replace(self, values={**self.values, name: value})

    def value(self, index: Index) -> Value:
        return emit_index(self.function, index, self.values)

    def uniform(self, index: Index) -> Index | None:
        """The index in terms of `values`, if it is the same for every copy and lane."""
        first, *others = {index.substitute(copy.positions) for copy in self.copies}
        return None if others or LANE in first.variables else first


class Probe:
    """Adds code that measures a kernel. This one adds none."""

    def between_nests(self, context: Context, position: int) -> None:
        """At the point where this many nests have run."""

    def in_loops(self, context: Context, around: list[Loop], changed: Loop) -> None:
        """Where `changed` has just been entered or left, so that the code is in the loops `around`."""


Emit: TypeAlias = Callable[[Body, Context], None]
