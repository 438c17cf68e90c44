"""Whether a loop's iterations each make the values that they read from a buffer, and so can have their own.

Both questions here are answered with maps from the iterations of the enclosing loops to elements.
"""

from __future__ import annotations

from collections.abc import Sequence

import islpy as isl

from looptc.ir.analysis.dependences import is_exact, runs_once
from looptc.ir.loops import Block, Loop, Tree
from looptc.ir.statements import Buffer, Invoke
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import IN, OUT


def is_self_contained(buffer: Buffer, body: Sequence[Tree], depth: int) -> bool:
    """Whether one run of the body, which is inside `depth` loops, writes each element before reading it."""
    return exposed_reads(buffer, body, depth).is_empty()


def exposed_reads(buffer: Buffer, body: Sequence[Tree], depth: int) -> isl.Map:
    """The elements that one run of the body may read before it has written them."""
    return _sequence(buffer, body, depth)[0]


def _sequence(buffer: Buffer, body: Sequence[Tree], depth: int) -> tuple[isl.Map, isl.Map]:
    """The elements that may be read before they are written, and those that are sure to be written."""
    exposed = written = _nothing(buffer, depth)
    for tree in body:
        if buffer in tree.buffers:
            reads, writes = _block(buffer, tree) if isinstance(tree, Block) else _loop(buffer, tree, depth)
            exposed = exposed.union(reads.subtract(written)).coalesce()
            written = written.union(writes).coalesce()
    return exposed, written


def _block(buffer: Buffer, block: Block) -> tuple[isl.Map, isl.Map]:
    reads = writes = _nothing(buffer, len(block.axes))
    call = block.statement
    # A routine's results are whole arrays.
    filled = call.writes[call.changed :] if isinstance(call, Invoke) else ()
    for access in block.accesses:
        if access.element.buffer is buffer:
            if not access.writes or access.reduction is not None:
                reads = reads.union(access.relation)
            elif is_exact(access) or access.element in filled:
                writes = access.relation
    # No read leaves the buffer, even if isl cannot follow its subscripts.
    names = [f"#{k}" for k in range(len(buffer.shape))]
    ends = [
        extent - 1 - Index.of(name)
        for name, extent in zip(names, buffer.shape, strict=True)
        if extent.variables.isdisjoint(block.axes)
    ]
    return reads.intersect_range(polyhedra.where([*map(Index.of, names), *ends], names)), writes


def _loop(buffer: Buffer, loop: Loop, depth: int) -> tuple[isl.Map, isl.Map]:
    exposed, written = _sequence(buffer, loop.body, depth + 1)
    if not runs_once(loop) and not exposed.is_empty():
        earlier = polyhedra.tied(isl.Map.from_domain_and_range(*[polyhedra.universe(depth + 1)] * 2), depth)
        exposed = exposed.subtract(earlier.order_gt(IN, depth, OUT, depth).apply_range(written))
    if loop.kind == "let" and not buffer.shape:
        # It must be written whatever value the variable takes. A jump skips all that follows in its loop.
        missed = isl.Map.from_domain(loop.blocks[0].domain).subtract(written)
        written = written.project_out(IN, depth, 1).subtract(missed.project_out(IN, depth, 1))
    elif loop.exits or loop.kind in ("while", "let"):
        written = _nothing(buffer, depth)
    elif loop.kind == "if":
        no, yes = (written.fix_val(IN, depth, polyhedra.number(k)).project_out(IN, depth, 1) for k in (0, 1))
        written = no.intersect(yes)
    else:
        written = written.project_out(IN, depth, 1)
    # Each subtraction multiplies the pieces, so they are joined again at every level.
    return exposed.project_out(IN, depth, 1).coalesce(), written.detect_equalities().coalesce()


def _nothing(buffer: Buffer, depth: int) -> isl.Map:
    return isl.Map.empty(isl.Space.alloc(isl.DEFAULT_CONTEXT, 0, depth, len(buffer.shape)))
