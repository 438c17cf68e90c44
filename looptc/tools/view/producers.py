"""A block that `compute_at` or `store_at` has placed: its window, and how often it computes each element."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

import islpy as isl

from looptc.ir.loops import Access
from looptc.ir.passes.storage_folding import plan_storage
from looptc.ir.statements import Buffer
from looptc.schedule.legality.draft import Draft, Placement
from looptc.symbolic import budgets, polyhedra
from looptc.symbolic.points import fixed_along, values_along, within
from looptc.symbolic.polyhedra import SET
from looptc.tools.view.markup import Markup, aligned, prose, svg, tag

_SHOWN = (10, 22)
# The drawing starts this far before the window, to show what the iteration before has left.
_MARGIN = 3
_PITCH = 24
_MOST_PRODUCERS = 4
_ISL_OPERATIONS = 2_000_000
# The hue in a picture, and the brackets in a terminal.
_STATES = {"computed": ("green", "[{}]"), "reused": ("violet", "({})"), "": ("grey", " {} ")}


@dataclass(frozen=True)
class ProducerWindow:
    """`cells` has, for some elements, how often each is computed, and what one iteration does with it."""

    array: str
    cells: dict[tuple[int, int], tuple[int, str]]
    summary: str

    def __str__(self) -> str:
        rows, columns = (sorted(set(values)) for values in zip(*self.cells, strict=True))
        grid = [[self.array, *(f"{column} " for column in columns)]]
        for row in rows:
            cells = (self.cells[row, column] for column in columns)
            grid.append([str(row), *(_STATES[state][1].format(count) for count, state in cells)])
        key = "Each number is how often it is computed. That iteration computes [these], and reuses (these)."
        return "\n".join([*aligned(grid), self.summary, key])

    def html(self) -> Markup:
        (top, left), (bottom, right) = min(self.cells), max(self.cells)
        margin = 14 + 7 * len(str(bottom))
        parts = []
        for (row, column), (count, state) in self.cells.items():
            x, y = margin + (column - left) * _PITCH, 16 + (row - top) * _PITCH
            shape = f"rect.{'shape.heavy' if state else 'area'}.{_STATES[state][0]}"
            middle = {"x": x + _PITCH / 2, "y": y + _PITCH / 2}
            parts += [
                tag(shape, x=x + 2, y=y + 2, width=_PITCH - 4, height=_PITCH - 4, rx=3),
                tag("text.small" + ".strong" * (count > 1), str(count or ""), **middle),
            ]
            if row == top and column % 2 == 0:
                parts.append(tag("text.small.faint", str(column), x=middle["x"], y=8))
            if column == left:
                parts.append(tag("text.end.small.faint", str(row), x=margin - 4, y=middle["y"]))
        size = margin + (right - left + 1) * _PITCH, 16 + (bottom - top + 1) * _PITCH
        key = [[tag(f"span.badge.{hue}", state), " "] for state, (hue, _) in _STATES.items() if state]
        words = [
            tag("div.item", prose(self.summary)),
            tag("div.item", key, "in that iteration"),
            tag("div.item.faint", "A number says how often the element is computed in all."),
        ]
        return tag("div.beside.ruled", svg(*size, "The elements of a producer", parts), tag("div", words))


def producer_windows(draft: Draft, axes: Sequence[str], sizes: Mapping[str, int]) -> Iterator[ProducerWindow]:
    """Those of the blocks that are computed in one of the loops `axes`."""
    placed = [(b, p) for b, p in draft.placements.items() if p.computed and p.computed[0] in axes]
    for buffer, placement in placed[:_MOST_PRODUCERS]:
        if window := budgets.within_budget(
            _ISL_OPERATIONS, partial(_window, draft, buffer, placement, sizes)
        ):
            yield window


def _window(
    draft: Draft, buffer: Buffer, placement: Placement, sizes: Mapping[str, int]
) -> ProducerWindow | None:
    loops, users = placement.computed, draft.users(buffer)
    if not users or any(user.axes[: len(loops)] != loops for user in users):
        return None
    if any(loop.is_pinned for user in users for loop in draft.around(user)):
        return None

    def touched(accesses: Sequence[Access]) -> isl.Map:
        maps = (polyhedra.from_outer(x.relation, len(loops)) for x in accesses)
        return polyhedra.at_sizes(reduce(isl.Map.union, maps).wrap(), sizes).unwrap().coalesce()

    writes = touched([user.accesses[-1] for user in users if user.result is buffer])
    reads = touched(
        [x for u in users if u.result is not buffer for x in u.accesses if x.element.buffer is buffer]
    )
    reads = reads.intersect_range(writes.range())
    if reads.is_empty() or not buffer.shape:
        return None
    # The first iteration has nothing to reuse, so the second is more typical.
    iteration, values = reads.domain(), []
    for depth, name in enumerate(loops):
        span = values_along(iteration, depth)
        iteration, value = fixed_along(iteration, depth, min(span.start + 1, span[-1]))
        values.append(f"`{name} = {value}`")
        if depth + 1 == placement.settled:
            writes = writes.intersect_domain(
                polyhedra.extended(polyhedra.onto(iteration, depth + 1), len(loops))
            )
    made, needed, whole = iteration.apply(writes), iteration.apply(reads), writes.range()
    times = writes.wrap().count_val().to_python() / whole.count_val().to_python()
    summary = (
        f"At {', '.join(values)}, {_extents(needed)} elements of `{buffer.name}` are read and "
        f"{_extents(made)} are computed. It is stored as {_stored_extents(draft, buffer)}, "
        f"and computed {times:.2f} times over."
    )
    cells = {}
    for place, element in _drawn_elements(needed, whole).items():
        box = [range(at, at + 1) for at in element]
        there, point = within(writes, box), within(isl.Map.from_range(needed), box).range()
        state = "" if point.is_empty() else "computed" if point.is_subset(made) else "reused"
        cells[place] = there.domain().count_val().to_python(), state
    return ProducerWindow(buffer.name, cells, summary)


def _drawn_elements(needed: isl.Set, whole: isl.Set) -> dict[tuple[int, int], list[int]]:
    """Two dimensions, if possible those along which the window moves. The others are held at its corner."""
    rank = whole.dim(SET)
    window, extents = ([values_along(points, k) for k in range(rank)] for points in (needed, whole))
    drawn = sorted(sorted(range(rank), key=lambda k: (window[k] == extents[k], -len(extents[k])))[:2])
    spans = [range(1)] * (2 - len(drawn))
    for k, most in zip(drawn, _SHOWN[-len(drawn) :], strict=True):
        start = max(window[k].start - _MARGIN, extents[k].start)
        spans.append(range(start, min(start + most, extents[k].stop)))
    return {
        (row, column): [
            dict(zip(drawn[::-1], (column, row), strict=False)).get(k, window[k].start) for k in range(rank)
        ]
        for row, column in product(*spans)
    }


def _extents(points: isl.Set) -> str:
    return (
        "0"
        if points.is_empty()
        else " x ".join(str(len(values_along(points, k))) for k in range(points.dim(SET)))
    )


def _stored_extents(draft: Draft, buffer: Buffer) -> str:
    allocated = (b for buffers in plan_storage(draft.program).allocations.values() for b in buffers)
    shape = next(b.shape for b in allocated if b.name == buffer.name)
    return " x ".join(map(draft.program.shapes.show, shape)) or "one number"
