"""`A[subscripts]` as a whole array. A selected subscript is proved in range, or checked at run time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from looptc.errors import explain
from looptc.frontend.compute.calls import Axis, Expression, RecordedCall
from looptc.frontend.compute.indices import Indices
from looptc.frontend.compute.selection import Selection
from looptc.frontend.compute.values import Spread
from looptc.frontend.numpy.elementwise import astype, where
from looptc.frontend.numpy.ufuncs import apply
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array, size_as
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import Node
from looptc.support.lines import at_line
from looptc.symbolic import index
from looptc.symbolic.dims import Dim
from looptc.symbolic.facts import both
from looptc.symbolic.index import Index
from looptc.symbolic.polyhedra import is_exact


class ElementReads:
    def __init__(self, indices: Indices, selection: Selection, value: Callable[[Expression], Spread]) -> None:
        self._indices, self._selection, self._value = indices, selection, value
        self._shapes, self._builder = current().shapes, current().builder
        self._unproved: list[tuple[RecordedCall, int, Dim]] = []

    def read(self, read: RecordedCall, array: Tracer) -> Spread:
        axes = self._indices.ordered(read.axes)
        judged = [self._judge(read, position, extent) for position, extent in enumerate(array.dims)]
        forms, may_wrap = zip(*judged, strict=True)
        known = [form for form in forms if form is not None]
        node = None
        if len(known) == len(forms):
            node = self._as_view(read, array, known)
            # The tracer may work out other values itself, which is far quicker for a gather.
            if node is None and Provenance.DATA in array.origin:
                node = self._reindexed(read, array, known, may_wrap)
        return Spread.of(node or self._gathered(read, array, axes), axes)

    def _judge(self, read: RecordedCall, position: int, extent: Dim) -> tuple[Index | None, bool]:
        """The subscript as index arithmetic, and whether it may still count from the end where selected."""
        subscript = read.operands[position]
        form, size = self._indices.forms.get(subscript), Index.of(extent)
        if form is None:
            dtype = as_array(self._value(subscript).operand).dtype
            if dtype.kind not in "iu":
                cause = f"a subscript must be an integer, but the one for axis {position} is a {dtype}"
                raise IndexError(explain(cause, "Divide with `//`, or convert with `.astype(np.int64)`."))
            self._unproved.append((read, position, extent))
            return None, True
        is_forward = self._holds(form, read)
        is_backward = not is_forward and self._holds(-1 - form, read)
        above = is_forward or self._holds(form + size, read)
        below = is_backward or self._holds(size - 1 - form, read) or self._ensure(size - 1 - form, read)
        if not (above and below):
            self._refuse_if_sure(read, position, form, extent)
            self._unproved.append((read, position, extent))
        return form + size if is_backward else form, not (is_forward or is_backward)

    def _holds(self, bound: Index, read: RecordedCall) -> bool:
        """Whether `bound >= 0` wherever the read is selected."""

        def holds_in(loops: frozenset[Axis], condition: Expression | None) -> bool:
            with self._shapes.within(self._indices.box(loops), self._selection.truth(condition).if_true):
                return self._shapes.proves(bound)

        uses = self._selection.uses[read].items()
        return self._proves(bound, read) or all(holds_in(loops, condition) for loops, condition in uses)

    def _proves(self, bound: Index, read: RecordedCall) -> bool:
        """Whether `bound >= 0` at every point of the read's axes, selected or not."""
        with self._shapes.within(self._indices.box(read.axes)):
            return self._shapes.proves(bound)

    def _ensure(self, bound: Index, read: RecordedCall) -> bool:
        """As in a loop, what holds for the example arguments may become a condition.

        For a bound that is not linear in the axes, that condition would refuse calls that are in range.
        """
        box = self._indices.box(read.axes)
        with self._shapes.within(box):
            return None not in map(bound.slope, box) and self._shapes.ensure(bound)

    def _refuse_if_sure(self, read: RecordedCall, position: int, form: Index, extent: Dim) -> None:
        """Raises if a selected subscript is out of range at every size that leaves anything to compute."""
        size = Index.of(extent)
        outside = (form - size,), (-1 - size - form,)
        for loops, condition in self._selection.uses[read].items():
            truth, box = self._selection.truth(condition), self._indices.box(loops)
            bounds = [form, size, *box.values(), *(Index.of(dim) for dims in truth.if_true for dim in dims)]
            if truth.data is not None or not all(map(is_exact, bounds)):
                continue
            if (point := self._shapes.point_at_all_sizes(box, both(truth.if_true, outside))) is not None:
                at, length = (value.evaluate(defaultdict(int, point).__getitem__) for value in (form, size))
                cause = f"index {at} is out of bounds for axis {position} with size {length}"
                if size.variables:
                    cause += f"; one is out of bounds for every value of {self._shapes.show(extent)}"
                advice = "Make the result smaller, or choose another value there with `np.where`."
                raise IndexError(explain(cause, advice))

    def _as_view(self, read: RecordedCall, array: Tracer, forms: Sequence[Index]) -> Node | None:
        """A slice and a transpose, if each subscript follows at most an axis of its own and is in range."""
        indices, axes = self._indices, self._indices.ordered(read.axes)
        starts, steps, lengths, followed = [], [], [], []
        for form, extent in zip(forms, array.dims, strict=True):
            moving = [axis for axis in axes if indices.names[axis] in form.variables]
            slope = form.slope(indices.names[moving[0]]) if moving else index.ONE
            if len(moving) > 1 or slope is None or slope.constant is None:
                return None
            if not all(self._proves(bound, read) for bound in (form, Index.of(extent) - 1 - form)):
                return None
            starts.append(
                self._shapes.simplify(form.substitute({indices.names[x]: index.ZERO for x in moving}))
            )
            steps.append(slope.offset)
            lengths.append(indices.extents[moving[0]] if moving else 1)
            followed += moving
        if len(followed) != len(axes) or set(followed) != read.axes:
            return None
        node = self._builder.slice(array.node, tuple(starts), steps, tuple(lengths))
        node = self._builder.reshape(node, tuple(indices.extents[axis] for axis in followed))
        return self._builder.transpose(node, [followed.index(axis) for axis in axes])

    def _reindexed(
        self, read: RecordedCall, array: Tracer, forms: Sequence[Index], may_wrap: Sequence[bool]
    ) -> Node:
        source, subscripts = array.node, list(forms)
        for position, extent in enumerate(array.dims):
            if may_wrap[position]:
                # Two copies end to end keep the subscript affine, so each part gets a contiguous loop.
                source = self._builder.concatenate([source, source], position)
                subscripts[position] += Index.of(extent)
        return self._builder.reindex(source, self._indices.box(read.axes), subscripts)

    def _gathered(self, read: RecordedCall, array: Tracer, axes: Sequence[Axis]) -> Node:
        extents = self._indices.extents
        shape = tuple(extents[axis] for axis in axes)
        if 0 in shape or not all(self._has_elements(extent, read) for extent in array.dims):
            # Nothing can be read. If that is because the array is empty, a check says so.
            return self._builder.full(shape, array.dtype.type(0))
        followed: list[int | None] = []
        data = []
        for subscript, extent in zip(read.operands, array.dims, strict=True):
            is_whole = isinstance(subscript, Axis) and self._shapes.equal(extents[subscript], extent)
            place = axes.index(subscript) if isinstance(subscript, Axis) and is_whole else None
            place = None if place in followed else place
            if place is None and (node := self._as_arithmetic(read, subscript, extent)):
                data.append(node)
            elif place is None:
                value = self._value(subscript)
                safe = Spread.of(
                    self._builder.from_start(astype(value.operand, INT64).node, extent), value.axes
                )
                data.append(safe.spread(axes, extents).node)
            followed.append(place)
        return self._builder.gather(array.node, followed, data)

    def _as_arithmetic(self, read: RecordedCall, subscript: Expression, extent: Dim) -> Node | None:
        """A subscript beside one from data still follows the loops, if it is in range all over them."""
        form = self._indices.forms.get(subscript)
        if form is None or not all(
            self._proves(bound, read) for bound in (form, Index.of(extent) - 1 - form)
        ):
            return None
        return self._builder.reindex(self._builder.iota(extent), self._indices.box(read.axes), [form])

    def _has_elements(self, extent: Dim, read: RecordedCall) -> bool:
        """A gather reads some element even for a bad subscript, so there must be one."""
        return self._proves(Index.of(extent) - 1, read) or self._shapes.presume(extent, ">=", 1)

    def add_checks(self) -> None:
        """Comes last, since the condition of one read may need the value of another."""
        for read, position, extent in self._unproved:
            for loops, condition in self._selection.uses[read].items():
                node, limit = self._checked(read.operands[position], extent, loops, condition)
                check = at_line(read.where, partial(self._builder.check_subscripts, node, limit, position))
                current().builder.verify(check)

    def _checked(
        self, subscript: Expression, extent: Dim, loops: frozenset[Axis], condition: Expression | None
    ) -> tuple[Node, Dim]:
        """The subscripts that are selected, with harmless ones for the rest, and their limit."""
        varying = subscript.axes if condition is None else subscript.axes | condition.axes
        extents = {axis: self._indices.extents[axis] for axis in varying}
        for axis in loops - varying:
            # Such a loop matters only if it is empty.
            once = self._shapes.simplify(index.minimum(self._indices.extents[axis], 1))
            if once != 1:
                extents[axis] = once
        axes = self._indices.ordered(frozenset(extents))
        values = astype(self._value(subscript).spread(axes, extents), INT64)
        if condition is None:
            return values.node, extent
        if not self._shapes.implies(extent, ">=", 1):
            # No subscript is harmless for an empty axis. It is checked as one of extent 1, which 1 fails.
            fails = apply(np.equal, size_as(extent, INT64), 0)
            values = where(fails, apply(np.maximum, values, 1), values)
            extent = self._shapes.simplify(index.maximum(Index.of(extent), 1))
        return where(self._value(condition).spread(axes, extents), values, 0).node, extent
