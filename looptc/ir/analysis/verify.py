"""Checks a loop program against isl, so that a fault in a pass is an error and not a wrong answer."""

from __future__ import annotations

from functools import partial

from looptc.ir.analysis.dependences import conflicts, in_order
from looptc.ir.loops import Block, Loop, LoopProgram, Nest, block_paths, blocks_in, loops_in
from looptc.ir.statements import Store, free_indices
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import Index

# isl's operations for one block, which usually needs a few thousand. A proof is only a second opinion, so
# a longer one is given up.
_BUDGET = 100_000


class InvalidProgram(AssertionError):
    """The compiler made a program that breaks the IR's rules."""


def verify(program: LoopProgram) -> None:
    names = [loop.name for loop in loops_in(program.trees)]
    expect(len(names) == len(set(names)), "two loops have one name")
    for outer, block in block_paths(program.trees):
        _verify_block(block, outer, program)
        # Under control flow that depends on data, so does the proof that a subscript is in range.
        if not any(loop.is_pinned for loop in outer):
            budgets.within_budget(_BUDGET, partial(_verify_bounds, block))


def verify_order(nest: Nest, depth: int = 0) -> None:
    """In one iteration of `depth` outer loops, every element is complete before anything reads it.

    This holds for a fused group, whose stages assign each element once. It is what confirms the routes.
    """
    budgets.within_budget(_BUDGET * len(blocks_in(nest)), partial(_verify_order, nest, depth))


def _verify_order(nest: Nest, depth: int) -> None:
    blocks = blocks_in(nest)
    position = {block: k for k, block in enumerate(blocks)}
    for conflict in conflicts(blocks, blocks) if len(blocks) > 1 else ():
        if conflict.first_access.writes or polyhedra.is_tangled(conflict.first_access.element.indices):
            continue
        reader, writer = conflict.first, conflict.second
        is_early = any(in_order(conflict, depth, leads=position[reader] <= position[writer]))
        expect(not is_early, f"{reader.name} reads what {writer.name} has yet to write")


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise InvalidProgram(f"internal error in looptc: {complaint}")


def _verify_block(block: Block, outer: tuple[Loop, ...], program: LoopProgram) -> None:
    expect(block.axes == tuple(loop.name for loop in outer), f"{block.name}'s axes are not its loops")
    expect(block.domain.dim(polyhedra.SET) == len(outer), f"{block.name}'s domain has the wrong rank")
    if isinstance(store := block.statement, Store):
        expect(store.value.dtype == store.target.dtype, f"{block.name} stores a value of another type")
        expect(store.target.buffer.role != "constant", f"{block.name} writes to a constant")
    indices = [*free_indices(block.statement), *(at for a in block.accesses for at in a.element.indices)]
    unbound = {name for index in indices for name in index.variables} - {*block.axes, *program.shapes.labels}
    expect(not unbound, f"{block.name} uses {sorted(unbound)}, which nothing binds")
    for element in (access.element for access in block.accesses):
        expect(
            len(element.subscripts) == len(element.buffer.shape), f"{element.buffer.name} has another rank"
        )


def _verify_bounds(block: Block) -> None:
    # A block's accesses mostly share their subscripts.
    proved: set[object] = set()
    for access in block.accesses:
        buffer = access.element.buffer
        if access.points.dim(polyhedra.PARAMETER):
            # Symbolic bounds rest on the program's conditions, which need not be affine.
            continue
        for at, extent in zip(access.element.subscripts, buffer.shape, strict=True):
            if (question := (at, extent, access.element.guard)) in proved:
                continue
            proved.add(question)
            # A clamp may be kept in range by a guard that the points leave out.
            if (
                isinstance(at, Index)
                and not polyhedra.has_choice(at)
                and extent.constant is not None
                and at.variables <= set(block.axes)
            ):
                low, high = polyhedra.extremes(access.points, at, block.axes) or (0, -1)
                expect(low >= 0 and high < extent.offset, f"{block.name} leaves {buffer.name}'s bounds")
