"""What control flow that depends on data forbids. Dependences do not show any of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from looptc.ir.loops import Loop, Tree, blocks_in, loops_in
from looptc.ir.statements import Check, Define, Exit, HandOver, Invoke, Raise, Resize
from looptc.schedule.legality.refusals import cannot


def require_ordinary(loops: Iterable[Loop], action: str) -> None:
    for loop in loops:
        if loop.is_pinned:
            what = {
                "for": "can end early",
                "while": "is a `while`",
                "let": "stands for a value read from data",
                "if": "is an `if` on data",
            }[loop.kind]
            advice = "Only loops that run a known range to its end can be changed or crossed."
            raise cannot(action, f"`{loop.name}` {what}", advice, loop.blocks[0].where)


def holds_pinned(loop: Loop) -> bool:
    return any(inner.is_pinned for inner in loops_in(loop.body))


def require_no_allocation(trees: Iterable[Tree], action: str, for_threads: bool = False) -> None:
    """Nor any call of a library, unless it is `for_threads` and several may be in the routine at once."""
    for block in blocks_in(trees):
        if isinstance(block.statement, Resize | HandOver):
            reason = f"block `{block.name}` manages an array whose size depends on data"
            raise cannot(action, reason, where=block.where)
        if isinstance(block.statement, Invoke) and not (for_threads and block.statement.callee.is_parallel):
            reason = f"block `{block.name}` calls `{block.statement.callee.name}` in a library"
            raise cannot(action, reason, where=block.where)


def require_movable(trees: Sequence[Tree], action: str) -> None:
    """Raises unless the siblings, and their iterations, may run in any order that keeps the dependences."""
    require_no_allocation(trees, action)
    for tree in trees:
        if tree.exits - {tree.name} if isinstance(tree, Loop) else isinstance(tree.statement, Define | Exit):
            reason = f"`{tree.name}` decides whether the statements after it run"
            raise cannot(action, reason, where=blocks_in([tree])[0].where)
    # A failed check is what stops a later `while` that would otherwise never end.
    whiles = [loop for loop in loops_in(trees) if loop.kind == "while"]
    for block in blocks_in(trees) if whiles else ():
        if isinstance(block.statement, Check | Raise) and any(block not in loop.blocks for loop in whiles):
            reason = f"an error from block `{block.name}` must still stop the `while` near it"
            raise cannot(action, reason, where=block.where)
