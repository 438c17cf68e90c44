"""Loop versioning: gives a sum over a tile of accumulators a version for tiles that no edge cuts short.

    for k:                               ->   if n - 6 * io >= 6:
        for ii in range(min(6, n - 6 * io)):      for k:
            c[6 * io + ii] += ...                     for ii in range(6): c[6 * io + ii] += ...
                                              else: the loops as they were

Only a tile of constant size is written out, and so kept in registers while the sum runs.
"""

from __future__ import annotations

from dataclasses import replace

from looptc.ir.statements import Store
from looptc.ir.syntax import Body, For, If, Syntax, control_variables, map_bodies, runs, walk
from looptc.symbolic.index import Index


def separate_whole_tiles(body: Body) -> Body:
    def versioned(node: Syntax) -> Syntax:
        if not (isinstance(node, For) and (ragged := _ragged_tile(node))):
            return map_bodies(node, separate_whole_tiles)
        tests = (test for x in ragged for test in _differences(x))
        return If((tuple(dict.fromkeys(tests)),), _whole((node,), ragged), (node,))

    return tuple(map(versioned, body))


def _ragged_tile(node: For) -> list[For]:
    """The loops of the tile that the node sums into, whose bounds it leaves as they are."""
    inner = [part for part in walk(node.body) if isinstance(part, For)]
    stores = [run.statement for run in runs(node.body)]
    is_sum = all(
        isinstance(x, Store) and x.reduction and node.loop.name not in x.target.variables for x in stores
    )
    if not is_sum or node.loop.is_pinned or node.loop.marks.in_step or not all(map(_is_written_out, inner)):
        return []
    ragged = [x for x in inner if (x.stop - x.start).constant is None]
    return [x for x in ragged if node.loop.names.isdisjoint(control_variables(x))]


def _differences(node: For) -> list[Index]:
    """All are at least 0 where the node runs over just its loop's range."""
    gaps = node.start - node.loop.start, node.stop - node.loop.start - node.loop.extent
    return [side for gap in gaps if gap != 0 for side in (gap, -gap)]


def _is_written_out(node: For) -> bool:
    marks, extent = node.loop.marks, node.loop.extent.constant
    return node.step == 1 and extent is not None and (marks.unrolled or extent <= marks.lanes)


def _whole(body: Body, ragged: list[For]) -> Body:
    def whole(node: Syntax) -> Syntax:
        if isinstance(node, For) and node in ragged:
            node = replace(node, start=node.loop.start, stop=node.loop.start + node.loop.extent)
        return map_bodies(node, lambda inner: _whole(inner, ragged))

    return tuple(map(whole, body))
