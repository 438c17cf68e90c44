"""Rewrites a scatter as updates of integers, which threads may make atomically and in any order.

A store, of which the last wins:

    for i: y[k[i]] = x[i]    ->   for i: last[k[i]] = max(last[k[i]], i)
                                  for e: if last[e] >= 0: y[e] = x[last[e]]

A sum of floats, in fixed point with a scale for each element:

    for i: y[k[i]] += x[i]   ->   for i: top[k[i]] = max(top[k[i]], exponent(x[i]))
                                  for i: units[k[i]] += round(x[i] * 2 ** (bits - top[k[i]]))
                                  for e: y[e] += units[e] * 2 ** (top[e] - bits)

If the updates are sparse, `last` is a radix tree, and a sum has its `top` and `units` at `last[k[i]]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, Nest, Tree, loops_in, map_blocks, map_loops, names_of, wrap
from looptc.ir.passes.dead_code import remove_dead_blocks
from looptc.ir.passes.reductions import as_update
from looptc.ir.statements import (
    Apply,
    Buffer,
    Check,
    Define,
    Element,
    Expression,
    IndexValue,
    Number,
    Raise,
    Store,
    applied,
    cast_to,
    choice,
    is_same_element,
    loads,
)
from looptc.schedule.legality.directories import Directory
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds
from looptc.schedule.legality.footprints import Footprint, Lookup
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.privacy import is_private
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.legality.scatters import scatters_in
from looptc.schedule.primitives.cut import copied
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, Index, product

_INT32, _INT64, _FLOAT64 = map(np.dtype, (np.int32, np.int64, np.float64))
# Past the exponents of all finite numbers: for an element with no terms, and with one that is not finite.
_NO_TERMS, _NOT_FINITE = np.int32(-2000), np.int32(2000)
# An element with terms that are not finite counts the infinities of each sign in one half of its units.
_HALF = 1 << 32


def unorder(draft: Draft, name: str, sparse: bool) -> str:
    (*outer, loop), action = draft.path(name), f"free the scatter in loop `{name}` of its order"
    require_ordinary([loop, *(inner for inner in loops_in(loop.body) if not runs_once(inner))], action)
    require_unmarked(loops_in([loop]), action)
    require_movable([loop], action)
    lasting = [b for b in loop.blocks if b.target and not is_private(draft, b.target.buffer, name)]
    if len(lasting) != 1 or lasting[0] not in scatters_in(loop):
        raise cannot(action, "it must write one array, at subscripts that are data")
    (block,) = lasting
    assert block.target is not None
    term = term_of(block, draft.program.strict_fp)
    reads = (Define(term) if one is block and term else one.statement for one in loop.blocks)
    if any(read.buffer is block.target.buffer for statement in reads for read in loads(statement)):
        raise cannot(action, f"it reads `{block.target.buffer.name}` too")
    if term is not None:
        trees = _in_fixed_point(Footprint.of(draft, block, outer, loop.names, action), term, sparse, action)
    elif block.reduction is None:
        trees = _by_last_writer(draft, outer, block, sparse, action)
    else:
        raise cannot(action, "it is neither a plain store nor a sum of floats")
    draft.replace(name, trees)
    check_marks_near(draft, trees)
    draft.program = replace(remove_dead_blocks(draft.program), dead=draft.program.dead)
    return trees[-1].name


def term_of(block: Block, strict_fp: bool) -> Expression | None:
    """What the block adds to a float, if that may be regrouped. It may add in a wider type, and round."""
    match block.statement:
        case Store(target, term, "sum") if target.dtype.kind == "f":
            return term
        case Store(target, Apply("cast", (Apply(_, operands, wide) as total,)), None) if not strict_fp:
            # A sum of 16 bits that is rounded at each step soon stops growing, which no other order repeats.
            if target.dtype == np.float32 and wide == _FLOAT64:
                bare = tuple(target if _is_cast_of(x, target) else x for x in operands)
                update = as_update(target, replace(total, operands=bare))
                return update.value if update and update.reduction == "sum" else None
    return None


def _is_cast_of(value: Expression, element: Element) -> bool:
    return isinstance(value, Apply) and value.name == "cast" and is_same_element(value.operands[0], element)


def _by_last_writer(draft: Draft, outer: list[Loop], block: Block, sparse: bool, action: str) -> Nest:
    loop, *inside = draft.around(block)[len(outer) :]
    lets = [inner.name for inner in inside if runs_once(inner)]
    footprint = Footprint.of(draft, block, outer, frozenset(lets), action)
    target, counted = footprint.target, loop.names - set(lets)
    # Every writer of one place must write all of it: the same row, say.
    rows = block.domain
    for axis in (loop.name, *lets):
        rows = rows.eliminate(polyhedra.SET, block.axes.index(axis), 1)
    depth = max(map(block.axes.index, lets)) + 1
    reached = polyhedra.extended(polyhedra.onto(block.domain, depth), len(block.axes))
    if (
        not all(map(runs_once, inside[: len(lets)]))
        or loop.name in target.variables
        or any(target.indices[k].variables & counted for k in footprint.free)
        or not block.domain.is_equal(rows.intersect(reached))
    ):
        raise cannot(action, "its stores may overlap in part", where=block.where)
    directory = Directory.of(footprint, [loop, *inside[: len(lets)]], sparse, action)
    passes, second, walk = _filling(directory), _again(footprint, loop), directory.walk()
    # Without a writer the variable is outside its blocks' domains, so they do not run.
    winner = replace(second, extent=ONE, start=Index.of(0), kind="let")
    value = Define(applied("add", walk.entry, IndexValue(loop.start)))
    define = footprint.block_in([*walk.loops, winner], f"{winner.name}.value", value, walk.bounds)

    def at_winner(one: Block) -> list[Block]:
        axes = (*one.axes[: len(outer)], *names_of(walk.loops), *one.axes[len(outer) :])
        one = one.over(axes, {}, walk.bounds)
        if one.target and one.result is target.buffer:
            one = replace(one, statement=Store(walk.element_of(one.target), one.statement.value))
        return [one]

    return (*passes, *walk.around(wrap([winner], [define, *map_blocks(second.body, at_winner)])))


def _filling(directory: Directory) -> Nest:
    """A pass for each level. The first keeps the loop's checks."""
    footprint, (loop, *_), last = directory.footprint, directory.naming, directory.naming[-1].name
    passes: list[Tree] = []
    for level in range(len(directory.tables)):
        claimed = _ending_with(loop, last, directory.claim(level))
        claiming = _instead(claimed, footprint.block, [])
        passes.append(_again(footprint, claiming) if level else claiming)
    return (*directory.starts(), *passes)


def _again(footprint: Footprint, changed: Tree) -> Loop:
    """A copy of a version of the scatter's loop, with its own names and temporaries, and no checks."""
    draft = footprint.draft
    blocks = draft.loop(changed.name).blocks
    own = dict.fromkeys(x.target.buffer for x in blocks if x.target and x is not footprint.block)
    (unchecked,) = map_blocks([changed], lambda x: [] if isinstance(x.statement, Check | Raise) else [x])
    assert isinstance(unchecked, Loop)
    return copied(draft, unchecked, own)


@dataclass(frozen=True)
class _FixedPoint:
    """The accumulators of a sum. `words` hold `bits` of each term, at the scale that `top` has."""

    top: Element
    words: list[Element]
    bits: Expression
    term: Expression

    @staticmethod
    def over(footprint: Footprint, bits: Expression, term: Expression) -> _FixedPoint:
        """A float64 gets two words."""
        words = [footprint.table("units", _INT64) for _ in range(1 + (term.dtype == _FLOAT64))]
        return _FixedPoint(footprint.table("top", _INT32), words, bits, term)

    def start(self, at: Lookup) -> list[Store]:
        zeros = (Store(at(word), Number(np.int64(0))) for word in self.words)
        return [Store(at(self.top), Number(_NO_TERMS)), *zeros]

    def passes(self) -> tuple[list[Store], list[Store]]:
        units = _to_units(self.term, self.top, self.bits, len(self.words))
        adding = [Store(word, x, "sum") for word, x in zip(self.words, units, strict=True)]
        return [Store(replace(self.top), _magnitude(self.term), "max")], adding

    def finish(self, at: Lookup, target: Element) -> Store:
        wide = self.term.dtype
        total = cast_to(_from_units([at(word) for word in self.words], at(self.top), self.bits), wide)
        if wide == target.dtype:
            return Store(target, total, "sum")
        return Store(target, cast_to(applied("add", cast_to(replace(target), wide), total), target.dtype))


def _in_fixed_point(footprint: Footprint, term: Expression, sparse: bool, action: str) -> Nest:
    """A word holds as many bits of each term as leave room for their number."""
    draft, block = footprint.draft, footprint.block
    loop, *_ = around = draft.around(block)[len(footprint.outer) :]
    inside = [inner for inner in around if not runs_once(inner)]
    if any(not loop.names.isdisjoint(inner.extent.variables) for inner in inside):
        raise cannot(action, "the number of its terms depends on data")
    alone = {at.atom for at in footprint.target.indices}
    count = product(bounds(inner.extent, [])[1] for inner in inside if inner.name not in alone)
    bits = applied("subtract", Number(np.int32(62)), _exponent(cast_to(IndexValue(count), _FLOAT64)))
    if sparse:
        return _in_slots(_directory_for(footprint, around, action), footprint.free, bits, term)
    sums = _FixedPoint.over(footprint, bits, term)
    first, second = (_instead(loop, block, _as_blocks(block, stores)) for stores in sums.passes())
    return (
        *footprint.sweep(f"{sums.top.buffer.name}.init", sums.start),
        first,
        _again(footprint, second),
        *footprint.sweep(block.name, lambda at: [sums.finish(at, at(footprint.target))]),
    )


def _directory_for(footprint: Footprint, around: list[Loop], action: str) -> Directory:
    """A key is the subscripts that move with the loops up to those that read it. Any others are a row."""
    subscripts, estimate = footprint.target.indices, footprint.draft.program.shapes.estimate
    key = {loop.name for loop in around if runs_once(loop)}
    for k in footprint.free:
        # A slot has room for whole rows, which would be wasted on a few elements of each.
        moving = [loop for loop in around if loop.name in subscripts[k].variables]
        if 2 * estimate(*(loop.extent for loop in moving)) < estimate(footprint.target.buffer.shape[k]):
            key.update(names_of(moving))
    while True:
        used = frozenset().union(*(at.variables for at in subscripts if at.variables & key))
        naming = around[: max(k for k, loop in enumerate(around, 1) if loop.name in used)]
        if key.issuperset(names_of(naming)):
            free = [k for k, at in enumerate(subscripts) if at.variables & key]
            return Directory.of(replace(footprint, free=free), naming, True, action)
        key.update(names_of(naming))


def _in_slots(directory: Directory, free: list[int], bits: Expression, term: Expression) -> Nest:
    """The sums for a key are in the row of the last iteration that names it."""
    keys, loop = directory.footprint, directory.naming[0]
    block, target, slot = keys.block, keys.target, directory.new_slot()
    row = [k for k in free if k not in keys.free]
    shape = (directory.count, *(target.buffer.shape[k] for k in row))
    place = (Index.of(slot), *(target.subscripts[k] for k in row))
    slots = Element(Buffer(target.buffer.name, target.dtype, shape), place)
    footprint = replace(keys, target=slots, free=list(range(len(shape))))
    sums = _FixedPoint.over(footprint, bits, term)
    passes = (
        _again(keys, _instead(loop, block, [directory.with_slot(slot, _as_blocks(block, stores))]))
        for stores in sums.passes()
    )
    walk = directory.descended(directory.walk(), slot)
    (_, *across), _ = footprint.loops()
    along = [Index.of(inner.name) for inner in across]
    element = replace(walk, place=walk.place | dict(zip(row, along, strict=True))).element_of(target)

    def at(table: Element) -> Element:
        return Element(table.buffer, (*table.subscripts[: -len(shape)], Index.of(slot), *along))

    finish = keys.block_in([*walk.loops, *across], block.name, sums.finish(at, element), walk.bounds)
    return (
        *footprint.sweep(f"{sums.top.buffer.name}.init", sums.start),
        *_filling(directory),
        *passes,
        *walk.around(wrap(across, [finish])),
    )


def _as_blocks(like: Block, stores: Sequence[Store]) -> list[Block]:
    return [replace(like, name=store.target.buffer.name, statement=store) for store in stores]


def _ending_with(loop: Loop, inner: str, tree: Tree) -> Tree:
    return map_loops([loop], lambda x: replace(x, body=(*x.body, tree)) if x.name == inner else x)[0]


def _instead(loop: Tree, block: Block, trees: Sequence[Tree]) -> Tree:
    return map_blocks([loop], lambda one: trees if one is block else [one])[0]


def _magnitude(term: Expression) -> Expression:
    """A -0.0 changes no sum, while a 0.0 changes the sign of a zero."""
    zero = choice(applied("signbit", term), Number(_NO_TERMS), Number(_NO_TERMS + 1))
    finite = choice(applied("equal", term, 0), zero, _exponent(term))
    return choice(applied("isfinite", term), finite, Number(_NOT_FINITE))


def _to_units(term: Expression, top: Element, bits: Expression, count: int) -> list[Expression]:
    rest, words = applied("ldexp", term, applied("subtract", bits, replace(top))), []
    for _ in range(count):
        whole = applied("rint", rest)
        words.append(cast_to(whole, _INT64))
        rest = applied("ldexp", applied("subtract", rest, whole), bits)
    # A NaN counts as both infinities.
    rises, falls = (
        choice(applied(test, term, limit), _like(words[0], 0), _like(words[0], unit))
        for test, limit, unit in (("less", np.inf, 1), ("greater", -np.inf, _HALF))
    )
    is_finite = applied("less", replace(top), Number(_NOT_FINITE))
    return [choice(is_finite, words[0], applied("add", rises, falls)), *words[1:]]


def _from_units(words: Sequence[Element], top: Element, bits: Expression) -> Expression:
    total = cast_to(words[-1], _FLOAT64)
    for word in words[-2::-1]:
        total = applied("add", cast_to(word, _FLOAT64), applied("ldexp", total, applied("negative", bits)))
    finite = applied("ldexp", total, applied("subtract", top, bits))
    rises, falls = (
        choice(
            applied("equal", applied("bitwise_and", words[0], mask), 0),
            _like(total, 0),
            _like(total, limit),
        )
        for mask, limit in ((_HALF - 1, np.inf), (-_HALF, -np.inf))
    )
    known = choice(applied("less", top, Number(_NOT_FINITE)), finite, applied("add", rises, falls))
    return choice(applied("equal", top, Number(_NO_TERMS)), _like(total, -0.0), known)


def _like(other: Expression, number: float) -> Number:
    return Number(other.dtype.type(number))


def _exponent(value: Expression) -> Expression:
    return Apply("exponent", (value,), _INT32)
