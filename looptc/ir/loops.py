"""The loop tree: schedule blocks under loops.

A block has one axis for each loop around it, named after that loop. Its isl domain says exactly which
iterations run; the loops say only in which order. Temporaries have their full logical shape here, and
shrink to what is live at once only after scheduling, so that storage never restricts a schedule.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from keyword import iskeyword
from typing import Any, Literal, TypeAlias

import islpy as isl
import numpy as np

from looptc.errors import Location
from looptc.ir.statements import (
    Buffer,
    BufferPart,
    Element,
    Exit,
    Invoke,
    Statement,
    Store,
    elements,
    map_elements,
    rounds_of,
    substitute,
)
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.index import ZERO, Index


@dataclass(frozen=True, eq=False)
class Access:
    """One of a block's reads or writes. An update by a reduction counts as a write.

    If it has `rounds`, the iterations in which those are the same write different elements.
    """

    element: Element
    axes: tuple[str, ...]
    domain: isl.Set
    writes: bool
    reduction: str | None
    rounds: tuple[Index, ...] | None = None

    @cached_property
    @budgets.in_full
    def kind(self) -> object:
        """Equal for accesses of one buffer that have the same dependences."""
        if self.rounds is not None:
            return self
        subscripts = tuple(at if isinstance(at, Index) else None for at in self.element.subscripts)
        return subscripts, self.axes, str(self.points), self.writes, self.reduction

    @cached_property
    @budgets.in_full
    def points(self) -> isl.Set:
        """The iterations that make the access."""
        guard = self.element.guard
        return self.domain.intersect(polyhedra.where(guard, self.axes)) if guard else self.domain

    @cached_property
    @budgets.in_full
    def relation(self) -> isl.Map:
        """From iterations to the elements that they may touch."""
        is_clear = not polyhedra.is_tangled(self.element.indices)
        indices = [at if is_clear and isinstance(at, Index) else None for at in self.element.subscripts]
        if self.element.buffer.role != "temporary":
            # A clamp's pieces are worth their time only where they can shrink a producer's window.
            indices = [
                at if at is not None and polyhedra.affine(at, self.axes) is not None else None
                for at in indices
            ]
        return polyhedra.relation(indices, self.axes).intersect_domain(self.points)


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    axes: tuple[str, ...]
    domain: isl.Set
    statement: Statement
    where: Location | None = None
    # Each time that its loops were replaced: the old axes in terms of the new. Only pictures read this.
    history: tuple[Mapping[str, Index], ...] = ()

    @cached_property
    def accesses(self) -> list[Access]:
        found = []
        touched = elements(self.statement)
        written = (
            len(self.statement.writes) if isinstance(self.statement, Invoke) else self.target is not None
        )
        for place, element in enumerate(touched, 1):
            # The targets come last. The value may read the very same object.
            writes = place > len(touched) - written
            manner = (self.reduction, rounds_of(self.statement)) if writes else (None, None)
            found.append(Access(element, self.axes, self.domain, writes, *manner))
        return found

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset(access.element.buffer for access in self.accesses)

    @property
    def target(self) -> Element | None:
        return self.statement.target if isinstance(self.statement, Store) else None

    @property
    def result(self) -> Buffer | None:
        """The buffer that it stores to."""
        return self.statement.target.buffer if isinstance(self.statement, Store) else None

    @property
    def reduction(self) -> str | None:
        return self.statement.reduction if isinstance(self.statement, Store) else None

    def axes_with(self, old: Sequence[Loop], new: Sequence[Loop]) -> list[str]:
        """Its axes, if the new loops take the place of the old, which are directly nested."""
        depth = self.axes.index(old[0].name)
        return [*self.axes[:depth], *names_of(new), *self.axes[depth + len(old) :]]

    def over(self, axes: Sequence[str], values: Mapping[str, Index], bounds: Iterable[Index] = ()) -> Block:
        """The same iterations under new axes. `values` gives the old axes that are not kept as they are."""
        old = [values.get(axis, Index.of(axis)) for axis in self.axes]
        domain = polyhedra.preimage(self.domain, old, axes).intersect(polyhedra.where(bounds, axes))
        return self.moved(axes, domain, values)

    def outside(self, name: str, axes: Sequence[str], statement: Statement) -> Block:
        """A block that runs once for each value that this one gives to some of its axes."""
        return Block(
            name, tuple(axes), polyhedra.project(self.domain, self.axes, axes), statement, self.where
        )

    def relocated(self, places: Mapping[Buffer, BufferPart]) -> Block:
        """The block with its elements of these buffers at their new places."""

        def move(part: Element) -> Element:
            return places[part.buffer].at(part.subscripts, part.guard) if part.buffer in places else part

        moves = not self.buffers.isdisjoint(places)
        return replace(self, statement=map_elements(self.statement, move)) if moves else self

    def moved(self, axes: Sequence[str], domain: isl.Set, values: Mapping[str, Index]) -> Block:
        """As `over`, for a caller that has the new domain already."""
        statement = substitute(self.statement, values) if values else self.statement
        history = (*self.history, values)
        return replace(self, axes=tuple(axes), domain=domain, statement=statement, history=history)


@dataclass(frozen=True)
class Marks:
    """How a loop runs. `lanes` iterations make a vector; `jam` go through the body together."""

    parallel: bool = False
    lanes: int = 1
    jam: int = 1
    unrolled: bool = False
    # The GPU axis that the iterations are given to, such as "blockIdx.x".
    bound: str | None = None
    # Whether a GPU's warp takes the sum over this loop with its matrix instruction.
    tensorized: bool = False
    # Whether the GPU's blocks hand a running total on, in the order of this loop.
    chained: bool = False
    # How many iterations' copies to a GPU's shared memory may be there, or on their way, at once.
    stages: int = 1

    @property
    def in_step(self) -> bool:
        """Whether several iterations share one pass through the body."""
        return self.lanes > 1 or self.jam > 1


@dataclass(frozen=True, eq=False)
class Loop:
    """The name is unique in the program. The blocks inside stay within `start` and `start + extent`."""

    name: str
    extent: Index
    body: tuple[Tree, ...]
    start: Index = ZERO
    marks: Marks = Marks()
    # Any other kind is control flow that depends on data. See `is_pinned`.
    kind: Literal["for", "while", "let", "if"] = "for"

    @cached_property
    def blocks(self) -> list[Block]:
        return blocks_in(self.body)

    @cached_property
    def accesses(self) -> list[Access]:
        return [access for block in self.blocks for access in block.accesses]

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of this loop and of the loops inside it."""
        return frozenset([self.name]).union(*(tree.names for tree in self.body if isinstance(tree, Loop)))

    @cached_property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset().union(*(tree.buffers for tree in self.body))

    @cached_property
    def exits(self) -> frozenset[str]:
        """This loop and those around it, if something inside can leave them early."""
        left = (block.statement.loop for block in self.blocks if isinstance(block.statement, Exit))
        return frozenset(left) - (self.names - {self.name})

    @property
    def is_pinned(self) -> bool:
        """Whether data decides which iterations run, so that no primitive may change or cross the loop.

        A "let" runs once, with its variable set by the `Define` that starts its body; an "if" is a let
        of a bool. isl sees all their possible values as iterations, which over-approximates safely.
        """
        return self.kind != "for" or bool(self.exits)

    @property
    def band(self) -> list[Loop]:
        """This loop and those inside it for as long as each is all that its parent holds."""
        loops = [self]
        while (
            len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], Loop) and not inner.is_pinned
        ):
            loops.append(inner)
        return loops


Tree: TypeAlias = Loop | Block
Nest: TypeAlias = tuple[Tree, ...]


@dataclass(frozen=True)
class LoopProgram:
    """Nests run in order. Each is a fused group: its loops, and the statements that start and finish them."""

    name: str
    nests: tuple[Nest, ...]
    inputs: tuple[Buffer, ...]
    constants: dict[Buffer, np.ndarray[Any, Any]]
    outputs: tuple[Buffer, ...]
    shapes: Shapes
    strict_fp: bool = False
    # The blocks that dead-code elimination has removed, for showing.
    dead: tuple[Block, ...] = ()
    # The positional name of each loop that has the user's. See `LoopNames`.
    positional: Mapping[str, str] = field(default_factory=dict)

    @property
    def trees(self) -> list[Tree]:
        return [tree for nest in self.nests for tree in nest]

    @property
    def blocks(self) -> list[Block]:
        return blocks_in(self.trees)

    def users(self) -> dict[Buffer, list[Block]]:
        """The blocks that touch each buffer. Both are in program order."""
        users = defaultdict(list)
        for block in self.blocks:
            for buffer in dict.fromkeys(access.element.buffer for access in block.accesses):
                users[buffer].append(block)
        return users

    def with_blocks(self, change: Callable[[Block], Iterable[Tree]]) -> LoopProgram:
        """As `map_blocks`. Nests that are left empty go too."""
        return replace(self, nests=tuple(filter(None, (map_blocks(nest, change) for nest in self.nests))))


def blocks_in(trees: Iterable[Tree]) -> list[Block]:
    return [block for tree in trees for block in (tree.blocks if isinstance(tree, Loop) else [tree])]


def paths(trees: Iterable[Tree], outer: tuple[Loop, ...] = ()) -> Iterator[tuple[tuple[Loop, ...], Tree]]:
    """Every loop and block in program order, with the loops around it."""
    for tree in trees:
        yield outer, tree
        if isinstance(tree, Loop):
            yield from paths(tree.body, (*outer, tree))


def loops_in(trees: Iterable[Tree]) -> list[Loop]:
    return [tree for _, tree in paths(trees) if isinstance(tree, Loop)]


def names_of(loops: Iterable[Loop]) -> list[str]:
    return [loop.name for loop in loops]


def block_paths(trees: Iterable[Tree]) -> list[tuple[tuple[Loop, ...], Block]]:
    return [(around, tree) for around, tree in paths(trees) if isinstance(tree, Block)]


def map_loops(trees: Iterable[Tree], change: Callable[[Loop], Loop]) -> Nest:
    """Replaces each loop, after those inside it."""
    return tuple(
        change(replace(tree, body=map_loops(tree.body, change))) if isinstance(tree, Loop) else tree
        for tree in trees
    )


def map_blocks(trees: Iterable[Tree], change: Callable[[Block], Iterable[Tree]]) -> Nest:
    """Replaces each block by any number of trees. Loops that are left empty go."""
    result: list[Tree] = []
    for tree in trees:
        if isinstance(tree, Block):
            result += change(tree)
        elif body := map_blocks(tree.body, change):
            same = len(body) == len(tree.body) and all(a is b for a, b in zip(body, tree.body, strict=True))
            result.append(tree if same else replace(tree, body=body))
    return tuple(result)


def rename_axes(trees: Iterable[Tree], names: Mapping[str, str]) -> Nest:
    values = {old: Index.of(new) for old, new in names.items()}

    def rename(block: Block) -> list[Block]:
        axes = tuple(names.get(axis, axis) for axis in block.axes)
        return [block.moved(axes, block.domain, values)]

    return map_blocks(trees, rename)


def bounds_of(loops: Iterable[Loop]) -> list[Index]:
    """What is at least 0 while each of the loops is within its range."""
    steps = [(Index.of(loop.name) - loop.start, loop.extent) for loop in loops]
    return [bound for step, extent in steps for bound in (step, extent - 1 - step)]


def box_of(loops: Iterable[Loop], axes: Sequence[str]) -> isl.Set:
    return polyhedra.where(bounds_of(loops), axes)


def reached_by(blocks: Iterable[Block], depth: int) -> isl.Set:
    """The iterations of the `depth` outermost loops in which any of the blocks runs."""
    return reduce(isl.Set.union, (polyhedra.onto(block.domain, depth) for block in blocks)).coalesce()


def wrap(loops: Sequence[Loop], body: Iterable[Tree]) -> Nest:
    """Puts `body` inside copies of the loops, the first of them outermost."""
    nest = tuple(body)
    for loop in reversed(loops):
        nest = (replace(loop, body=nest),)
    return nest


class Names:
    """Hands out readable names that are not yet taken. Programs print as Python, so none is a keyword."""

    def __init__(self, taken: Iterable[str] = (), separator: str = "") -> None:
        self._taken = set(taken)
        self._counts: dict[str, int] = {}
        self._separator = separator

    def copy(self) -> Names:
        return Names(self._taken, self._separator)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken or iskeyword(name):
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}{self._separator}{self._counts[stem]}"
        self._taken.add(name)
        return name
