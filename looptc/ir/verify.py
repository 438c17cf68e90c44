"""Checks a loop program against isl, so that a fault in a pass is an error and not a wrong answer."""

from __future__ import annotations

from looptc.ir import polyhedra
from looptc.ir.dependences import conflicts, shared_depth
from looptc.ir.loops import Block, Loop, LoopProgram, Nest, blocks_in, paths
from looptc.ir.statements import Buffer, Store, free_indices
from looptc.shapes.index import Index


class InvalidProgram(AssertionError):
    """The compiler made a program that breaks the IR's rules."""


def verify(program: LoopProgram) -> None:
    names = [tree.name for _, tree in paths(program.trees) if isinstance(tree, Loop)]
    _expect(len(names) == len(set(names)), "two loops have one name")
    written = {*program.inputs, *program.constants}
    for outer, tree in paths(program.trees):
        if isinstance(tree, Block):
            _verify_block(tree, outer, program)
    for nest in program.nests:
        _verify_order(nest, written)


def _expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise InvalidProgram(f"internal error in looptc: {complaint}")


def _verify_block(block: Block, outer: tuple[Loop, ...], program: LoopProgram) -> None:
    _expect(block.axes == tuple(loop.name for loop in outer), f"{block.name}'s axes are not its loops")
    _expect(block.domain.dim(polyhedra.SET) == len(outer), f"{block.name}'s domain has the wrong rank")
    if isinstance(store := block.statement, Store):
        _expect(store.value.dtype == store.target.dtype, f"{block.name} stores a value of another type")
        _expect(store.target.buffer.role in ("output", "temporary"), f"{block.name} writes to an input")
    indices = [*free_indices(block.statement), *(at for a in block.accesses for at in a.element.indices)]
    unbound = {name for index in indices for name in index.variables} - {*block.axes, *program.shapes.labels}
    _expect(not unbound, f"{block.name} uses {sorted(unbound)}, which nothing binds")
    for access in block.accesses:
        buffer = access.element.buffer
        _expect(len(access.element.subscripts) == len(buffer.shape), f"{buffer.name} has another rank")
        if access.points.dim(polyhedra.PARAMETER):
            # Symbolic bounds rest on the program's conditions, which need not be affine.
            continue
        for at, extent in zip(access.element.subscripts, buffer.shape, strict=True):
            if isinstance(at, Index) and extent.constant is not None and at.variables <= set(block.axes):
                low, high = polyhedra.extremes(access.points, at, block.axes) or (0, -1)
                _expect(low >= 0 and high < extent.offset, f"{block.name} leaves {buffer.name}'s bounds")


def _verify_order(nest: Nest, written: set[Buffer]) -> None:
    """Every element is complete before anything reads it. This is what confirms a fusion's routes."""
    blocks = blocks_in(nest)
    for block in blocks:
        for access in block.accesses:
            buffer = access.element.buffer
            needs_value = not access.writes or access.reduction is not None
            defined = buffer in written or access.points.is_empty() or 0 in buffer.shape
            _expect(defined or not needs_value, f"{block.name} reads {buffer.name} before any write")
        if block.target is not None:
            written.add(block.target.buffer)
    position = {block: k for k, block in enumerate(blocks)}
    for conflict in conflicts(blocks, blocks):
        if conflict.first_access.writes:
            continue
        reader, writer = conflict.first, conflict.second
        complaint = f"{reader.name} reads what {writer.name} has yet to write"
        for depth in range(shared_depth(reader, writer)):
            _expect(not conflict.ordered(depth), complaint)
            conflict = conflict.tied(depth)
        _expect(position[writer] < position[reader] or not conflict, complaint)
