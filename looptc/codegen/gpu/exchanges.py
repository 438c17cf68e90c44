"""Lets a warp move its threads' short rows, such as pixels, as whole cache lines.

A row is an odd number of units. In memory order, lane `l` moves units `l`, `l + 32` and so on. Since 32 and
an odd number have no common factor, one shuffle for each unit then takes all of them to their threads:

    memory order   lane 0: a0 k2 v1   lane 1: a1 l0 v2   lane 2: a2 l1 w0
    own rows       lane 0: a0 a1 a2   lane 1: b0 b1 b2   lane 2: c0 c1 c2
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from looptc.codegen.gpu.positions import at
from looptc.codegen.gpu.threads import THREAD, ThreadGroup
from looptc.codegen.llvm.builder import Value
from looptc.symbolic.index import Index
from looptc.targets.gpu import WARP


def lane_pitch(address: Index) -> int:
    """How much the address grows from each lane of any warp to the next, or 0 if that varies."""
    if (slope := address.slope(THREAD[0])) is not None:
        return slope.constant or 0
    places = (at(address, {THREAD[0]: Index.of("#warp") * WARP + lane}) for lane in range(WARP))
    gaps = ((after - before).constant for before, after in pairwise(places))
    first = next(gaps)
    return first if first and all(gap == first for gap in gaps) else 0


def to_own_rows(units: Sequence[Value], warp: ThreadGroup) -> list[Value]:
    count, lane = len(units), warp.lane
    by_place = [units[place * pow(WARP, -1, count) % count] for place in range(count)]
    sent = _rotated(by_place, lane, -1)
    return [warp.from_lane(unit, (lane * count + place) & (WARP - 1)) for place, unit in enumerate(sent)]


def to_memory_order(units: Sequence[Value], warp: ThreadGroup) -> list[Value]:
    count, lane = len(units), warp.lane
    owners = (((lane - place) * pow(count, -1, WARP)) & (WARP - 1) for place in range(count))
    by_place = _rotated([warp.from_lane(*pair) for pair in zip(units, owners, strict=True)], lane, 1)
    return [by_place[turn * WARP % count] for turn in range(count)]


def _rotated(units: list[Value], lane: Value, sign: int) -> list[Value]:
    """Place `p` gets the unit at `p + sign * lane`. Registers have no addresses, so it goes bit by bit."""
    count = len(units)
    distance = lane.binary("urem", count)
    for step in (1 << bit for bit in range((count - 1).bit_length())):
        moves = (distance & step).ne(0)
        units = [moves.select(units[(p + sign * step) % count], units[p]) for p in range(count)]
    return units
