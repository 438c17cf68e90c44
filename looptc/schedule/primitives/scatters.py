"""Rewrites a scatter as updates of integers, which threads may make atomically and in any order.

A store, of which the last wins:

    for i: y[k[i]] = x[i]    ->   for i: last[k[i]] = max(last[k[i]], i)
                                  for e: if last[e] >= 0: y[e] = x[last[e]]

A sum of floats, in fixed point with a scale for each element:

    for i: y[k[i]] += x[i]   ->   for i: top[k[i]] = max(top[k[i]], exponent(x[i]))
                                  for i: units[k[i]] += round(x[i] * 2 ** (bits - top[k[i]]))
                                  for e: y[e] += units[e] * 2 ** (top[e] - bits)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from looptc.ir.analysis.dependences import runs_once
from looptc.ir.loops import Block, Loop, Nest, bounds_of, loops_in, map_blocks, map_loops, wrap
from looptc.ir.passes.dead_code import remove_dead_blocks
from looptc.ir.statements import (
    Apply,
    BufferPart,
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
    loads,
)
from looptc.schedule.legality.draft import Draft
from looptc.schedule.legality.extents import bounds
from looptc.schedule.legality.footprints import Footprint, Lookup
from looptc.schedule.legality.pinned import require_movable, require_ordinary
from looptc.schedule.legality.privacy import is_private
from looptc.schedule.legality.refusals import cannot
from looptc.schedule.legality.scatters import scatters_in
from looptc.schedule.primitives.marks import check_marks_near, require_unmarked
from looptc.symbolic import polyhedra
from looptc.symbolic.index import ONE, Index, product

_INT32, _INT64, _FLOAT64 = map(np.dtype, (np.int32, np.int64, np.float64))
# Past the exponents of all finite numbers: for an element with no terms, and with one that is not finite.
_NO_TERMS, _NOT_FINITE = np.int32(-2000), np.int32(2000)
# An element with terms that are not finite counts the infinities of each sign in one half of its units.
_HALF = 1 << 32


def unorder(draft: Draft, name: str) -> None:
    (*outer, loop), action = draft.path(name), f"free the scatter in loop `{name}` of its order"
    require_ordinary([loop, *(inner for inner in loops_in(loop.body) if not runs_once(inner))], action)
    require_unmarked(loops_in([loop]), action)
    require_movable([loop], action)
    lasting = [b for b in loop.blocks if b.target and not is_private(draft, b.target.buffer, name)]
    if len(lasting) != 1 or lasting[0] not in scatters_in(loop):
        raise cannot(action, "it must write one array, at subscripts that are data")
    (block,) = lasting
    assert block.target is not None
    if any(read.buffer is block.target.buffer for one in loop.blocks for read in loads(one.statement)):
        raise cannot(action, f"it reads `{block.target.buffer.name}` too")
    if block.reduction is None:
        trees = _by_last_writer(draft, outer, loop, block, action)
    elif block.reduction == "sum" and block.target.dtype.kind == "f":
        trees = _in_fixed_point(Footprint.of(draft, block, outer, loop.names, action), loop, action)
    else:
        raise cannot(action, "it is neither a plain store nor a sum of floats")
    draft.replace(name, trees)
    check_marks_near(draft, trees)
    draft.program = replace(remove_dead_blocks(draft.program), dead=draft.program.dead)


def _by_last_writer(draft: Draft, outer: list[Loop], loop: Loop, block: Block, action: str) -> Nest:
    inside = draft.around(block)[len(outer) + 1 :]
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
    last = footprint.table("last", _INT64)
    claim = Store(last, IndexValue(Index.of(loop.name)), "max")
    claimer = Block(
        last.buffer.name, block.axes[:depth], polyhedra.onto(block.domain, depth), claim, block.where
    )
    second = _again(draft, loop, block)
    first = map_loops([loop], lambda x: replace(x, body=(*x.body, claimer)) if x.name == lets[-1] else x)
    start = footprint.sweep(
        f"{last.buffer.name}.init", lambda at: [Store(at(last), IndexValue(loop.start - 1))]
    )

    loops, lookup = footprint.loops()
    names = [one.name for one in loops]
    # Without a writer the variable is outside its blocks' domains, so they do not run.
    winner = replace(second, extent=ONE, start=Index.of(0), kind="let")
    define = footprint.block_in([*loops, winner], f"{winner.name}.value", Define(lookup(last)))

    def at_winner(one: Block) -> list[Block]:
        axes = (*one.axes[: len(outer)], *names, *one.axes[len(outer) :])
        one = one.over(axes, {}, bounds_of(loops))
        if one.target and one.result is target.buffer:
            moved = [
                lookup(target).subscripts[k] if k in footprint.free else at
                for k, at in enumerate(one.target.subscripts)
            ]
            one = replace(one, statement=Store(Element(target.buffer, tuple(moved)), one.statement.value))
        return [one]

    gather = wrap([*loops, winner], [define, *map_blocks(second.body, at_winner)])
    return (*start, *map_blocks(first, lambda one: [one] * (one is not block)), *gather)


def _again(draft: Draft, loop: Loop, scatter: Block, stores: Sequence[Store] = ()) -> Loop:
    """A copy of the loop with its own names and temporaries, and no checks. `stores` replace the scatter."""
    own = dict.fromkeys(block.target.buffer for block in loop.blocks if block.target and block is not scatter)
    copies = {
        buffer: BufferPart(replace(buffer, name=draft.block_names.fresh(buffer.name))) for buffer in own
    }

    def copy(block: Block) -> list[Block]:
        statements = stores if block is scatter and stores else [block.statement]
        return [
            replace(block, name=draft.block_names.fresh(block.name), statement=statement).relocated(copies)
            for statement in statements
            if not isinstance(statement, Check | Raise)
        ]

    (result,) = map_loops(map_blocks([loop], copy), draft.renamed)
    assert isinstance(result, Loop)
    return result


def _in_fixed_point(footprint: Footprint, loop: Loop, action: str) -> Nest:
    """A word holds as many bits of each term as leave room for their number. A float64 gets two words."""
    draft, block, dtype = footprint.draft, footprint.block, footprint.target.dtype
    inside = [inner for inner in draft.around(block)[len(footprint.outer) :] if not runs_once(inner)]
    if any(not loop.names.isdisjoint(inner.extent.variables) for inner in inside):
        raise cannot(action, "the number of its terms depends on data")
    alone = {at.atom for at in footprint.target.indices}
    count = product(bounds(inner.extent, [])[1] for inner in inside if inner.name not in alone)
    bits = applied("subtract", Number(np.int32(62)), _exponent(cast_to(IndexValue(count), _FLOAT64)))
    top = footprint.table("top", _INT32)
    words = [footprint.table("units", _INT64) for _ in range(1 + (dtype == _FLOAT64))]
    term = (
        block.statement.value if dtype.itemsize > 2 else cast_to(block.statement.value, np.dtype(np.float32))
    )

    def start(at: Lookup) -> list[Store]:
        return [Store(at(top), Number(_NO_TERMS)), *(Store(at(word), Number(np.int64(0))) for word in words)]

    def finish(at: Lookup) -> list[Store]:
        total = _from_units([at(word) for word in words], at(top), bits)
        return [Store(at(footprint.target), cast_to(total, dtype), "sum")]

    units = _to_units(term, top, bits, len(words))
    second = _again(draft, loop, block, [Store(word, x, "sum") for word, x in zip(words, units, strict=True)])
    measure = replace(block, name=top.buffer.name, statement=Store(replace(top), _magnitude(term), "max"))
    first = map_blocks([loop], lambda one: [measure if one is block else one])
    return (
        *footprint.sweep(f"{top.buffer.name}.init", start),
        *first,
        second,
        *footprint.sweep(block.name, finish),
    )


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
