"""Tables with an entry for every element that a scatter could write, and loops over all of those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from looptc.ir.loops import Block, Loop, Nest, box_of, wrap
from looptc.ir.statements import DType, Element, Statement
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import element_per_iteration
from looptc.schedule.legality.refusals import cannot
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index

# Gives the entry of a table, or the element of the target, at one place in the footprint.
Lookup = Callable[[Element], Element]


@dataclass(frozen=True)
class Footprint:
    """What `block` may write in one iteration of the `outer` loops: all of its target's `free` dimensions."""

    draft: Draft
    block: Block
    target: Element
    outer: list[Loop]
    free: list[int]

    @staticmethod
    def of(draft: Draft, block: Block, outer: list[Loop], moving: frozenset[str], action: str) -> Footprint:
        """The dimensions whose subscripts have any of the `moving` variables are free."""
        target = block.target
        if target is None or target.guard or target.is_gather or target.buffer.role == "growable":
            raise cannot(action, "it is not a plain store", where=block.where)
        free = [k for k, at in enumerate(target.indices) if not moving.isdisjoint(at.variables)]
        sizes = [target.buffer.shape[k] for k in free]
        inner = set(block.axes[len(outer) :])
        if not polyhedra.is_affine(sizes, block.axes) or any(inner & size.variables for size in sizes):
            raise cannot(action, f"no loop can count `{target.buffer.name}`'s size")
        return Footprint(draft, block, target, outer, free)

    def table(self, suffix: str, dtype: DType) -> Element:
        """A new temporary's entry for the element that the block writes."""
        name = self.draft.block_names.fresh(f"{self.target.buffer.name}_{suffix}")
        first = element_per_iteration(self.draft, name, dtype, self.outer, [])
        shape = (*first.buffer.shape, *(self.target.buffer.shape[k] for k in self.free))
        subscripts = (*first.subscripts, *(self.target.subscripts[k] for k in self.free))
        return Element(replace(first.buffer, shape=shape), subscripts)

    def loops(self) -> tuple[list[Loop], Lookup]:
        """New empty loops over the free dimensions, and the lookup at their variables."""
        loops = [Loop(self.draft.loop_names.fresh("e"), self.target.buffer.shape[k], ()) for k in self.free]
        place = [Index.of(loop.name) for loop in loops]

        def lookup(element: Element) -> Element:
            own = self.free if element is self.target else range(-len(place), 0)
            subscripts = list(element.subscripts)
            for k, at in zip(own, place, strict=True):
                subscripts[k] = at
            return Element(element.buffer, tuple(subscripts))

        return loops, lookup

    def block_in(
        self, loops: Sequence[Loop], name: str, statement: Statement, bounds: Sequence[Index] = ()
    ) -> Block:
        axes = tuple(loop.name for loop in (*self.outer, *loops))
        reached = polyhedra.extended(polyhedra.onto(self.block.domain, len(self.outer)), len(axes))
        domain = reached.intersect(box_of([loop for loop in loops if not loop.is_pinned], axes))
        domain = domain.intersect(polyhedra.where(bounds, axes))
        return Block(self.draft.block_names.fresh(name), axes, domain, statement, self.block.where)

    def sweep(self, name: str, statements: Callable[[Lookup], Sequence[Statement]]) -> Nest:
        """A nest that runs the statements at every place."""
        loops, lookup = self.loops()
        return wrap(loops, [self.block_in(loops, name, statement) for statement in statements(lookup)])
