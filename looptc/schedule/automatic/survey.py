"""What the automatic scheduler measures of a program: trip counts, work, strides and dependences."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import Literal

from looptc.ir.dependences import carried
from looptc.ir.loops import Block, Loop, Tree
from looptc.ir.statements import Element, subexpressions
from looptc.schedule.draft import Draft
from looptc.schedule.marks import is_reduction_over
from looptc.schedule.steps import Steps
from looptc.shapes.index import Index
from looptc.shapes.ranges import estimate
from looptc.target import Cpu


class Survey:
    def __init__(self, steps: Steps, cpu: Cpu) -> None:
        self.steps, self.cpu = steps, cpu

    @property
    def draft(self) -> Draft:
        return self.steps._draft

    def loop(self, name: str) -> Loop:
        return self.draft.loop(name)

    def top_loops(self) -> list[str]:
        return loop_names(self.draft.program.trees)

    def estimate(self, extent: Index) -> int:
        return estimate(extent, self.draft.program.shapes)

    def trips(self, *loops: Loop) -> int:
        return prod(max(1, self.estimate(loop.extent)) for loop in loops)

    def step(self, element: Element, name: str) -> int | None:
        """How many elements the access moves with each iteration of the loop; None if it is irregular."""
        if element.is_gather:
            data = [at for at in element.subscripts if not isinstance(at, Index)]
            sources = (part for at in data for part in subexpressions(at) if isinstance(part, Element))
            if any(name in source.variables for source in sources):
                return None
        slope = element.address.slope(name)
        if slope is None or slope.constant is None:
            return None
        count, misfit = divmod(slope.offset, element.dtype.itemsize)
        return None if misfit else count

    def register_lanes(self, blocks: Iterable[Block]) -> int:
        """The lanes of one register, for the narrowest data that is not a mere mask."""
        types = [access.element.dtype for block in blocks for access in block.accesses]
        floats = [dtype.itemsize for dtype in types if dtype.kind == "f"]
        return self.cpu.vector_bytes // min(floats or [max((dtype.itemsize for dtype in types), default=8)])

    def dependence(self, name: str) -> Literal["none", "reduction", "other"]:
        """What the loop carries from one iteration to the next."""
        *outer, loop = self.draft.path(name)
        kind: Literal["none", "reduction"] = "none"
        for conflict in carried(loop.blocks, len(outer)):
            if not is_reduction_over(name, conflict):
                return "other"
            kind = "reduction"
        return kind

    def distribute(self, name: str) -> list[str]:
        """Gives each statement in the loop's band a copy of the band. Returns the copies' outer loops."""
        body = self.loop(name).band[-1].body
        firsts = [tree.blocks[0] if isinstance(tree, Loop) else tree for tree in body[1:]]
        return [name, *[self.steps.fission(block.name, name) for block in reversed(firsts)][::-1]]

    def arrange(self, names: Sequence[str]) -> None:
        if sorted(names, key=lambda name: len(self.draft.path(name))) != list(names):
            self.steps.reorder(*names)


def loop_names(trees: Iterable[Tree]) -> list[str]:
    return [tree.name for tree in trees if isinstance(tree, Loop)]


def even_factor(extent: Index, wanted: int, multiple: int = 1) -> int:
    """A multiple of `multiple` near `wanted`. One that divides the extent leaves no ragged last tile."""
    count = max(1, wanted // multiple)
    near = (multiple * k for k in range(count, count // 2, -1))
    return next(
        (factor for factor in near if extent.constant and extent.offset % factor == 0), multiple * count
    )
