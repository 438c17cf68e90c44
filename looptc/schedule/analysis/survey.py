"""What the automatic schedulers measure of a program: trip counts, work, strides and dependences."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Literal, ParamSpec, TypeVar

from looptc.errors import ScheduleError
from looptc.ir.analysis.dependences import Conflict, carried, conflicts, in_order
from looptc.ir.loops import Block, Loop, Tree, block_paths, blocks_in
from looptc.ir.statements import Element, subexpressions
from looptc.schedule.legality.draft import Draft
from looptc.schedule.primitives.marks import is_reduction_over
from looptc.schedule.steps import Steps, add_note, history_of
from looptc.symbolic import budgets
from looptc.symbolic.constraints import TYPICAL_SIZE
from looptc.symbolic.index import Index

T = TypeVar("T")
P = ParamSpec("P")
Dependence = Literal["none", "reduction", "other"]
_MOST_FACTORS_TRIED = 4096
# Partial results are no burden beside arrays of this many times their size.
_LEAST_WALKED = 16
# isl's operations and the seconds for one pass over one nest: several times what a large nest needs.
_PASS_BUDGET = 3_000_000
_PASS_SECONDS = 3.0


class LoopSurvey:
    """What is the same for every target."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._dependences: dict[Loop, Dependence] = {}

    @property
    def draft(self) -> Draft:
        return history_of(self.steps).drafts[-1]

    def loop(self, name: str) -> Loop:
        return self.draft.loop(name)

    def top_loops(self) -> list[str]:
        return loop_names(self.draft.program.trees)

    def siblings(self, name: str) -> Sequence[Tree]:
        return self.draft.siblings(self.loop(name))

    def estimate(self, extent: Index) -> int:
        return self.draft.program.shapes.estimate(extent)

    def reach(self, element: Element) -> int:
        """The bytes that the access ranges over. Unlike the buffer's, outlining leaves them as they are."""
        return self.draft.program.shapes.estimate(*element.moving_shape) * element.dtype.itemsize

    def trips(self, *loops: Loop) -> int:
        return prod(
            TYPICAL_SIZE if loop.kind == "while" else max(1, self.estimate(loop.extent)) for loop in loops
        )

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

    def dependence(self, name: str) -> Dependence:
        """What the loop carries from one iteration to the next."""
        *outer, loop = self.draft.path(name)
        if loop not in self._dependences:
            self._dependences[loop] = dependence_of(name, carried(loop.blocks, len(outer)))
        return self._dependences[loop]

    def attempt(self, change: Callable[[], T | None]) -> T | None:
        """Keeps the steps that `change` takes, unless one is refused or too slow, or it returns None."""
        before = self.draft
        try:
            result = budgets.within_budget(_PASS_BUDGET, change, _PASS_SECONDS)
        except ScheduleError:
            result = None
        if result is None:
            self._go_back(before)
        return result

    def within_budget(self, name: str, purpose: str, change: Callable[[], T]) -> T | None:
        """Gives None, and undoes the steps that `change` takes at the named loop, if isl needs too long."""
        # What a pass has noted of blocks must go with its steps.
        noted = {field: set(value) for field, value in vars(self).items() if isinstance(value, set)}
        before = self.draft
        if results := budgets.within_budget(_PASS_BUDGET, lambda: [change()], _PASS_SECONDS):
            return results[0]
        self._go_back(before)
        vars(self).update(noted)
        self._dependences.clear()
        self.give_up(name, purpose)
        return None

    def _go_back(self, draft: Draft) -> None:
        while self.draft is not draft:
            self.steps.undo()

    def give_up(self, name: str, purpose: str) -> None:
        add_note(self.steps, f"Loop {name!r} keeps its order: isl ran past its budget in {purpose}.")

    def succeeds(self, change: Callable[[], object]) -> bool:
        return self.attempt(change) is not None

    def tries(self, step: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> bool:
        """Takes a step that is only an improvement. Returns whether it was accepted."""
        return self.succeeds(lambda: [step(*args, **kwargs)])

    def is_legal(self, change: Callable[[], object]) -> bool:
        """Whether the steps that `change` takes are accepted. They are undone either way."""
        accepted = []
        self.attempt(lambda: accepted.append(change()))
        return bool(accepted)

    def distribute(self, name: str, cuts: Sequence[int] | None = None) -> list[str]:
        """Cuts the loop's band before each statement, or at `cuts`. Returns the parts' outer loops."""
        body = self.loop(name).band[-1].body
        firsts = [blocks_in([body[at]])[0] for at in (range(1, len(body)) if cuts is None else cuts)]
        return [name, *[self.steps.fission(block.name, name) for block in reversed(firsts)][::-1]]

    def free_parts(self, name: str) -> list[str] | None:
        """Distributes the loop. Returns the parts, if each one's iterations may run in any order."""
        parts = self.distribute(name)
        return parts if all(self.dependence(part) != "other" for part in parts) else None

    def separate(self, name: str) -> list[str]:
        """Cuts a band of blocks into as many as its dependences allow, in the order that they need."""
        *outer, loop = self.draft.path(name)
        blocks, band = loop.blocks, loop.band
        follows = {block: {block} for block in blocks}
        for conflict in conflicts(blocks, blocks):
            leads = blocks.index(conflict.first) < blocks.index(conflict.second)
            if any(in_order(conflict, len(outer), leads)):
                follows[conflict.second].add(conflict.first)
        for middle, block in itertools.product(blocks, blocks):
            if middle in follows[block]:
                follows[block] |= follows[middle]
        # Blocks on a cycle follow the same blocks, and any other follows more than those before it.
        cycles: dict[frozenset[Block], list[str]] = {}
        for block in sorted(blocks, key=lambda block: len(follows[block])):
            cycles.setdefault(frozenset(follows[block]), []).append(block.name)
        if len(cycles) == 1:
            return [name]
        axes = [inner.name for inner in band]
        self.steps.transform(name, [(dict.fromkeys(cycle, axes), cycle) for cycle in cycles.values()])
        return [self.steps.loops(cycle[0])[len(outer)] for cycle in cycles.values()]

    def in_rounds(self, name: str, most_bytes: int, fewest: int) -> tuple[str | None, str]:
        """Bounds the memory of a loop's partial results, one for each iteration, before it is given them.

        If they could outgrow the arrays that the loop walks, it is split, so that each round of iterations
        uses the same ones again. Returns the loop over rounds, if there is one, and the loop inside it.
        """
        loop = self.loop(name)
        kept = walked = 0
        for inner, block in block_paths(loop.body):
            for access in block.accesses:
                element = access.element
                size = element.dtype.itemsize * self.trips(*(x for x in inner if x.name in element.variables))
                if access.reduction and name not in element.variables:
                    kept += size
                elif element.address.slope(name) not in (None, 0) and not self.draft.is_local(
                    element.buffer, name
                ):
                    walked = max(walked, size)
        count = max(fewest, most_bytes // max(kept, 1))
        if walked >= _LEAST_WALKED * kept or (
            loop.extent.constant is not None and loop.extent.offset <= count
        ):
            return None, name
        return self.steps.split(name, count)

    def arrange(self, names: Sequence[str]) -> None:
        if sorted(names, key=lambda name: len(self.draft.path(name))) != list(names):
            self.steps.reorder(*names)


def dependence_of(name: str, obstacles: Iterable[Conflict]) -> Dependence:
    found: Dependence = "none"
    for conflict in obstacles:
        if not is_reduction_over(name, conflict):
            return "other"
        found = "reduction"
    return found


def loop_names(trees: Iterable[Tree]) -> list[str]:
    """The outermost loops that primitives may change."""
    loops = (tree for tree in trees if isinstance(tree, Loop))
    return [name for loop in loops for name in (loop_names(loop.body) if loop.is_pinned else [loop.name])]


def is_sum_over(tree: Tree, loop: Loop) -> bool:
    """Whether it is a block that adds floats to the same elements in all of the loop's iterations."""
    target = tree.target if isinstance(tree, Block) and tree.reduction == "sum" else None
    return target is not None and target.dtype.kind == "f" and loop.name not in target.variables


def even_factor(extent: Index, wanted: int, multiple: int = 1) -> int:
    """A multiple of `multiple` near `wanted`. One that divides the extent leaves no ragged last tile."""
    count = max(1, wanted // multiple)
    near = (multiple * k for k in range(count, max(count // 2, count - _MOST_FACTORS_TRIED), -1))
    return next(
        (factor for factor in near if extent.constant and extent.offset % factor == 0), multiple * count
    )
