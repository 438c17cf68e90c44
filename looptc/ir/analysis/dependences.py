"""Dependences: pairs of iterations that touch one element, at least one of them writing it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import islpy as isl

from looptc.ir.loops import Access, Block, Loop
from looptc.ir.statements import Buffer
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.index import ONE, ZERO, Index, total
from looptc.symbolic.polyhedra import IN, OUT

# A primitive leaves most blocks as they were, and the next one asks about the same pairs of accesses.
_REMEMBERED_PAIRS = 4096


@dataclass(frozen=True)
class Conflict:
    """`pairs` maps iterations of `first` to the iterations of `second` that touch the same element."""

    first: Block
    first_access: Access
    second: Block
    second_access: Access
    pairs: isl.Map

    @property
    def is_reduction(self) -> bool:
        """Whether both sides are updates by one reduction, which may run in either order."""
        reduction = self.first_access.reduction
        return reduction is not None and reduction == self.second_access.reduction

    def within(self, depth: int) -> Conflict:
        """The pairs that lie in one iteration of the `depth` outermost loops."""
        return replace(self, pairs=polyhedra.tied(self.pairs, depth))

    def ordered(self, axis: int) -> Conflict:
        """The pairs whose first iteration has the smaller value of the loop at depth `axis`."""
        return replace(self, pairs=self.pairs.order_lt(IN, axis, OUT, axis))

    def reversed(self, axis: int) -> Conflict:
        return replace(self, pairs=self.pairs.order_gt(IN, axis, OUT, axis))

    def tied(self, axis: int) -> Conflict:
        return replace(self, pairs=self.pairs.equate(IN, axis, OUT, axis))

    def __bool__(self) -> bool:
        return not self.pairs.is_empty()


def conflicts(
    firsts: Sequence[Block], seconds: Sequence[Block], only: Buffer | None = None
) -> Iterator[Conflict]:
    """Every way for an iteration of one of `firsts` to conflict with one of `seconds`, in either order."""
    touching = _by_buffer(seconds, only)
    for first in firsts:
        for access in first.accesses:
            for second, other in touching.get(access.element.buffer, ()):
                if access.writes or other.writes:
                    yield Conflict(first, access, second, other, same_element(access, other))


def _by_buffer(blocks: Sequence[Block], only: Buffer | None) -> dict[Buffer, list[tuple[Block, Access]]]:
    touching: dict[Buffer, list[tuple[Block, Access]]] = defaultdict(list)
    for block in blocks:
        for access in block.accesses if only is None or only in block.buffers else ():
            if only is None or access.element.buffer is only:
                touching[access.element.buffer].append((block, access))
    return touching


@lru_cache(_REMEMBERED_PAIRS)
@budgets.in_full
def same_element(first: Access, second: Access) -> isl.Map:
    pairs = first.relation.apply_range(second.relation.reverse())
    if first is second and first.rounds is not None and polyhedra.is_affine(first.rounds, first.axes):
        rounds = polyhedra.relation(first.rounds, first.axes)
        pairs = pairs.subtract(rounds.apply_range(rounds.reverse()))
    # `a[f // n, f % n]` is not affine, but `n * (f // n) + f % n` is, and one element has one such sum.
    weights = [_weight(at, first.axes) for at in first.element.indices]
    is_opaque = any(e.is_gather or polyhedra.is_tangled(e.indices) for e in (first.element, second.element))
    if is_opaque or all(w.constant is not None for w in weights):
        return pairs

    def weighted(access: Access) -> isl.Map:
        terms = (at * weight for at, weight in zip(access.element.indices, weights, strict=True))
        return polyhedra.relation([total(terms).recombined()], access.axes)

    return pairs.intersect(weighted(first).apply_range(weighted(second).reverse()))


def _weight(subscript: Index, axes: Sequence[str]) -> Index:
    """What one step of the subscript counts for in the fused loop that it is a digit of, or else 0."""
    parts = [part for part in subscript.compounds() if not part.left.variables.isdisjoint(axes)]
    if any(not part.right.variables.isdisjoint(axes) for part in parts):
        return ZERO
    return next((part.right for part in parts if part.kind == "//"), ONE if parts else ZERO)


def carried(blocks: Sequence[Block], depth: int, only: Buffer | None = None) -> Iterator[Conflict]:
    """The dependences between different iterations of the loop at `depth`, which holds the blocks.

    Of accesses that are alike, one speaks for all. Otherwise a long body would take quadratic time.
    """
    for uses in _by_buffer(blocks, only).values():
        if not any(access.writes for _, access in uses) or _moves_together([a for _, a in uses], depth):
            continue
        kinds: dict[object, tuple[Block, Access]] = {}
        for block, access in uses:
            kinds.setdefault(access.kind, (block, access))
        for (first, access), (second, other) in itertools.product(kinds.values(), repeat=2):
            if (access.writes or other.writes) and (pairs := _crossing(access, other, depth)) is not None:
                yield Conflict(first, access, second, other, pairs)


def interruptions(update: Block, blocks: Sequence[Block], depth: int) -> Iterator[Conflict]:
    """What keeps a reduction's update from waiting until the end of the loop at `depth`.

    The loop need not carry it: an update that is made in one iteration may be read later in the same one.
    """
    others = [block for block in blocks if block is not update]
    for conflict in conflicts([update], others, update.result):
        if conflict.first_access.writes and not conflict.is_reduction and (own := conflict.within(depth)):
            yield own


def _moves_together(accesses: list[Access], depth: int) -> bool:
    """Whether all have one subscript that is new in each iteration of the loop, as `x[i]` is."""
    name, inner = accesses[0].axes[depth], {axis for a in accesses for axis in a.axes[depth + 1 :]}
    for at, *others in zip(*(access.element.subscripts for access in accesses), strict=True):
        slope = at.slope(name) if isinstance(at, Index) and inner.isdisjoint(at.variables) else None
        if slope is not None and slope.constant and all(other == at for other in others):
            return True
    return False


@lru_cache(_REMEMBERED_PAIRS)
@budgets.in_full
def _crossing(first: Access, second: Access, depth: int) -> isl.Map | None:
    """The pairs, if any, that meet in an element from an earlier and a later iteration of the loop."""
    if _moves_clear(first, second, depth):
        return None
    pairs = polyhedra.tied(same_element(first, second), depth).order_lt(IN, depth, OUT, depth)
    return None if pairs.is_empty() else pairs


def _moves_clear(first: Access, second: Access, depth: int) -> bool:
    """Whether the subscripts alone show that different iterations of the loop touch different elements.

    This settles most questions, and needs no relations.
    """
    name, inner = first.axes[depth], {*first.axes[depth + 1 :], *second.axes[depth + 1 :]}
    digits = []
    for at, other in zip(first.element.subscripts, second.element.subscripts, strict=True):
        if not (isinstance(at, Index) and isinstance(other, Index) and name in at.variables):
            continue
        if at == other and inner.isdisjoint(at.variables):
            digits.append(at * _weight(at, first.axes))
        if (slope := at.slope(name)) is not None and slope.constant:
            one, two = _sweep(at, first, depth), _sweep(other, second, depth)
            if one and two and one[0] == two[0] and max(one[2] - two[1], two[2] - one[1]) < abs(slope.offset):
                return True
    # The digits of a fused loop move with it only when they are taken together.
    slope = total(digits).recombined().slope(name)
    return slope is not None and bool(slope.constant)


@lru_cache(_REMEMBERED_PAIRS)
def _sweep(at: Index, access: Access, depth: int) -> tuple[Index, int, int] | None:
    """The subscript's part that the loops inside `depth` leave alone, and the range that they add to it."""
    low = high = at.offset
    rest = at - at.offset
    for axis, name in enumerate(access.axes[depth + 1 :], depth + 1):
        if name in rest.variables:
            factor, ends = rest.terms.get((name,), 0), _ends(access, axis)
            rest -= Index.of(name) * factor
            if ends is None or name in rest.variables:
                return None
            low, high = low + min(factor * end for end in ends), high + max(factor * end for end in ends)
    return rest, low, high


@lru_cache(_REMEMBERED_PAIRS)
@budgets.in_full
def _ends(access: Access, axis: int) -> tuple[int, int] | None:
    return polyhedra.axis_extremes(access.domain, axis)


def shared_depth(*blocks: Block) -> int:
    """The number of loops around all the blocks."""
    return sum(len(set(axes)) == 1 for axes in zip(*(block.axes for block in blocks), strict=False))


def runs_once(loop: Loop) -> bool:
    """isl takes all values of a "let" or an "if" for iterations, but no two of them ever meet."""
    return loop.kind in ("let", "if")


def in_order(conflict: Conflict, depth: int, leads: bool, around: Sequence[Loop] = ()) -> Iterator[Conflict]:
    """The pairs within `depth` loops whose first iteration runs first, in parts that may be empty.

    `leads` says whether the first block is written first. Without the loops `around` it, the parts also
    have the pairs across a loop that runs once.
    """
    conflict = conflict.within(depth)
    for axis in range(depth, shared_depth(conflict.first, conflict.second)):
        if not conflict:
            return
        if not (around and runs_once(around[axis])):
            yield conflict.ordered(axis)
        conflict = conflict.tied(axis)
    if leads:
        yield conflict


def is_exact(access: Access) -> bool:
    """Whether the access is sure to touch every element of its relation."""
    element = access.element
    return not element.is_gather and polyhedra.is_affine([*element.indices, *element.guard], access.axes)
