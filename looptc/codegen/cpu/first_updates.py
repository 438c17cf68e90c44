"""Joins the constant that starts an element with the update that follows it, which saves a store and a load.

A register tile's sums reach their array in this way: `c = 0; ...; c += tile` becomes `...; c = 0 + tile`.
"""

from __future__ import annotations

from looptc.graph.operations import REDUCTIONS
from looptc.ir.statements import Apply, Exit, Number, Store, applied, buffers_of, is_same_element, loads
from looptc.ir.syntax import Body, Run, Syntax, map_bodies, runs


def join_first_updates(body: Body) -> Body:
    nodes = [map_bodies(node, join_first_updates) for node in body]
    kept = []
    for place, node in enumerate(nodes):
        match node:
            case Run(_, Store(target, Number() as start, None)) if not target.is_gather:
                later = (k for k in range(place + 1, len(nodes)) if _concerns(nodes[k], node))
                if (k := next(later, None)) is not None and (joined := _joined(node, start, nodes[k])):
                    nodes[k] = joined
                    continue
        kept.append(node)
    return tuple(kept)


def _concerns(node: Syntax, start: Run) -> bool:
    """Whether the statement may touch what `start` stored, or skip what follows."""
    (buffer,) = buffers_of(start.statement)
    return any(isinstance(r.statement, Exit) or buffer in buffers_of(r.statement) for r in runs([node]))


def _joined(start: Run, value: Number, update: Syntax) -> Run | None:
    match start.statement, update:
        case Store(first), Run(block, Store(target, term, str(reduction)) as store):
            is_plain = not (first.guard or target.guard) and is_same_element(first, target)
            # A product that is summed would lose its contraction, so only a finished value is joined.
            if (
                is_plain
                and not isinstance(term, Apply)
                and all(e.buffer is not target.buffer for e in loads(store))
            ):
                combined = applied(REDUCTIONS[reduction].combine, value, term)
                return Run(block, Store(target, combined))
    return None
