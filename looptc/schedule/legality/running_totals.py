"""Recognises scans: loops that carry a running sum, product or extreme, and may read it as they go."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import islpy as isl

from looptc.graph.operations import neutral
from looptc.ir.loops import Block, Loop, Tree, blocks_in
from looptc.ir.passes.reductions import as_update
from looptc.ir.statements import (
    Apply,
    Element,
    Expression,
    Number,
    Store,
    is_same_element,
    loads,
    subexpressions,
)
from looptc.symbolic import polyhedra
from looptc.symbolic.index import Index


@dataclass(frozen=True)
class RunningTotal:
    """In the iterations of `domain`, the block `update` takes `term` into `total` by a reduction.

    It has one of these forms. In the last, `total` is the element before the loop's first.

        s += x          if c: s += 1          t = s + x; ...; s = t          y[i] = y[i - 1] + x
    """

    total: Element
    reduction: str
    term: Expression
    domain: isl.Set
    update: Block
    # The block after which `total` has its new value. It is None if an array carries the total.
    commit: Block | None


def running_totals(loop: Loop) -> list[RunningTotal]:
    writers = Counter(block.target.buffer for block in loop.blocks if block.target)
    found = (one for tree in loop.body for one in _totals_in(tree, loop))
    return [
        one
        for one in found
        if writers[one.total.buffer] == 1 and not (one.total.guard or one.total.is_gather)
        if one.total.variables.isdisjoint(loop.names)
        if one.update.target and writers[one.update.target.buffer] == 1
        if one.commit is None or _is_only_element(one.total, loop)
    ]


def _is_only_element(total: Element, loop: Loop) -> bool:
    used = (access.element for access in loop.accesses if access.element.buffer is total.buffer)
    return all(is_same_element(element, total) for element in used)


def _totals_in(tree: Tree, loop: Loop) -> Iterator[RunningTotal]:
    if isinstance(tree, Loop):
        yield from _counters(tree) if tree.kind == "if" else ()
        return
    match tree.statement:
        case Store(target, term, str(reduction)):
            yield RunningTotal(target, reduction, term, tree.domain, tree, tree)
        case Store(target, Apply(_, operands) as value) if not target.guard:
            for old in (x for x in operands if isinstance(x, Element) and x.dtype == target.dtype):
                if (update := as_update(old, value)) and update.reduction:
                    parts = update.reduction, update.value, tree.domain, tree
                    if commit := _copy_back(tree, target, old, loop):
                        yield RunningTotal(old, *parts, commit)
                    elif first := _before_first(tree, target, old, loop):
                        yield RunningTotal(first, *parts, None)


def _counters(branch: Loop) -> Iterator[RunningTotal]:
    """`if c: s += 1` is `s += where(c, 1, 0)`, if nothing more in the branch reads `s`."""
    depth = len(branch.blocks[0].axes) - 1
    for place, block in enumerate(branch.body):
        match block:
            case Block(statement=Store(target, Number() as step, str(reduction))):
                later = (read for one in blocks_in(branch.body[place:]) for read in loads(one.statement))
                taken = polyhedra.where([Index.of(branch.name) - 1], block.axes)
                if block.domain.is_subset(taken) and all(read.buffer is not target.buffer for read in later):
                    choices = branch.blocks[0].statement.value, step, Number(neutral(reduction, target.dtype))
                    term, domain = Apply("where", choices, target.dtype), polyhedra.onto(block.domain, depth)
                    yield RunningTotal(target, reduction, term, domain, block, block)


def _copy_back(block: Block, new: Element, old: Element, loop: Loop) -> Block | None:
    """The later `old = new`, in the same iterations."""
    for later in loop.body[loop.body.index(block) + 1 :]:
        if isinstance(later, Block) and later.target and not later.reduction:
            is_copy = is_same_element(later.target, old) and is_same_element(later.statement.value, new)
            if is_copy and later.domain.is_equal(block.domain):
                return later
    return None


def _before_first(block: Block, new: Element, old: Element, loop: Loop) -> Element | None:
    """Where the first iteration finds `old`, if each later one finds there what the last has stored."""
    if old.buffer is not new.buffer or old.is_gather or new.is_gather or old.guard:
        return None
    step = {loop.name: Index.of(loop.name) - 1}
    later = block.domain.intersect(polyhedra.where([step[loop.name] - loop.start], block.axes))
    has_no_gaps = later.is_subset(block.over(block.axes, step).domain)
    is_chain = [at.substitute(step) for at in new.indices] == old.indices and loop.name in new.variables
    is_read_once = sum(is_same_element(part, old) for part in subexpressions(block.statement.value)) == 1
    if is_chain and is_read_once and has_no_gaps and loop.start.constant is not None:
        return Element(old.buffer, tuple(at.substitute({loop.name: loop.start}) for at in old.indices))
    return None
