"""Finds the copies at the start of a loop's body that software pipelining may run some iterations early."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from looptc.ir.analysis.dependences import carried
from looptc.ir.loops import Block, Loop, Tree, blocks_in, paths
from looptc.ir.statements import Buffer, loads


def fetches(loop: Loop, is_private: Callable[[Buffer], bool]) -> list[Block]:
    """Each alone fills a temporary of the iteration's own, from arrays that the loop leaves as they are."""
    writers = Counter(block.target.buffer for block in loop.blocks if block.target)

    def is_fetch(tree: Tree) -> bool:
        if isinstance(tree, Loop):
            return not tree.is_pinned
        if tree.target is None or tree.reduction or writers[tree.target.buffer] > 1:
            return False
        if any(read.buffer in writers for read in loads(tree.statement)):
            return False
        # Asynchronous copies to one element would land in any order.
        inner = range(tree.axes.index(loop.name) + 1, len(tree.axes))
        return is_private(tree.target.buffer) and not any(any(carried([tree], depth)) for depth in inner)

    for count, tree in enumerate(loop.body):
        if not all(is_fetch(part) for _, part in paths([tree])):
            return blocks_in(loop.body[:count])
    return []
