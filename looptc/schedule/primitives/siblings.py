"""Primitives that cut loops apart, join them, or change the order of statements.

fission   for i: a; b              ->   (for i: a); (for i1: b)
merge     (for i: a); (for j: b)   ->   for i1: a; b
move      a; b; c                  ->   c; a; b
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from looptc.errors import ScheduleError, explain
from looptc.ir.loops import Block, Loop, Nest, Tree, blocks_in, rename_axes
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import covering
from looptc.schedule.legality.order import check_order
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked


def fission(draft: Draft, block_name: str, name: str) -> str:
    block, loop = draft.block(block_name), draft.loop(name)
    draft.require_inside(block, name)
    if len(loop.blocks) == 1:
        raise ScheduleError(explain(f"block `{block_name}` is all that loop `{name}` holds"))
    side = "before"
    if block is loop.blocks[0]:
        side, block = "after", loop.blocks[1]
    action = f"cut loop `{name}` {side} block `{block_name}`"
    before, after = _cut(draft, (loop,), block, action)
    require_movable([loop], action)
    check_order(draft, (loop,), before + after, action)
    draft.replace(name, before + after)
    return after[0].name


def _cut(draft: Draft, trees: Nest, block: Block, action: str) -> tuple[Nest, Nest]:
    """What runs before the block, and the rest. A loop that is cut gets a new name for its second half."""
    position = next(k for k, tree in enumerate(trees) if block in blocks_in([tree]))
    tree = trees[position]
    if isinstance(tree, Block) or tree.blocks[0] is block:
        return trees[:position], trees[position:]
    require_ordinary([tree], action)
    before, after = _cut(draft, tree.body, block, action)
    second = draft.renamed(replace(tree, body=after))
    return (*trees[:position], replace(tree, body=before)), (second, *trees[position + 1 :])


def isolate(draft: Draft, loops: Sequence[Loop], action: str) -> list[Loop]:
    """Makes a band of nested loops. What stood beside them gets copies of the loops, before and after."""
    if all(len(loop.body) == 1 for loop in loops[:-1]):
        return list(loops)
    before: Nest = ()
    after: Nest = ()
    main = loops[-1]
    for loop, child in zip(loops[-2::-1], loops[:0:-1], strict=True):
        place = loop.body.index(child)
        before, after = (
            (draft.renamed(replace(loop, body=body)),) if body else ()
            for body in (loop.body[:place] + before, after + loop.body[place + 1 :])
        )
        main = replace(loop, body=(main,))
    advice = "The statements between these loops would need loops of their own."
    check_order(draft, (loops[0],), (*before, main, *after), action, advice=advice)
    draft.replace(main.name, (*before, main, *after))
    return main.band[: len(loops)]


def merge(draft: Draft, names: Sequence[str]) -> str:
    given = [draft.loop(name) for name in names]
    if len(given) < 2:
        raise ScheduleError(explain("`merge` takes two or more loops"))
    old, action = draft.span(given), f"merge the loops {', '.join(names)}"
    require_ordinary(given, action)
    require_movable(old, action)
    if len({loop.marks for loop in given}) > 1:
        require_unmarked(given, action)
    name = draft.loop_names.like(names[0])
    loops = sorted(given, key=old.index)
    body = tuple(tree for loop in loops for tree in rename_axes(loop.body, {loop.name: name}))
    spans = ((loop.start, loop.start + loop.extent - 1) for loop in loops)
    merged = replace(covering(name, spans), body=body, marks=loops[0].marks)
    between = tuple(tree for tree in old if tree not in given)
    advice = "A `shift` of the later loop delays it, which may be enough."
    new = (*between, merged)
    try:
        check_order(draft, old, new, action, advice=advice)
    except ScheduleError:
        new = (merged, *between)
        if not between:
            raise
        check_order(draft, old, new, action, advice=advice)
    draft.replace_span(old, new)
    check_marks_near(draft, [merged])
    return name


def move(draft: Draft, name: str, before: str | None, after: str | None) -> None:
    other = after if before is None else before
    if other is None or (before is not None and after is not None):
        raise ScheduleError(explain("`move` takes one of `before` and `after`"))
    tree, anchor = draft.tree(name), draft.tree(other)
    old = draft.span([tree, anchor])
    action = f"move `{name}` {'after' if before is None else 'before'} `{other}`"
    if tree is anchor:
        raise ScheduleError(explain(f"cannot {action}, which is itself"))
    if (tree is old[0]) == (before is not None):
        # It is on that side already, and only passes what lies between.
        old = tuple(one for one in old if one is not anchor)
    rest: list[Tree] = [one for one in old if one is not tree]
    new = (*rest, tree) if tree is old[0] else (tree, *rest)
    if rest:
        require_movable(old, action)
        check_order(draft, old, new, action)
        draft.replace_span(old, new)
