"""Makes graph nodes: infers their shapes, shares equal ones, and folds chains of views.

Callers have already checked the user's shapes and types, so a mismatch here is a compiler fault.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from looptc.errors import LimitError, Location, explain, user_location
from looptc.graph import nodes
from looptc.graph.dtypes import BOOL, FLOAT32, INT64, SHORT_FLOATS
from looptc.graph.nodes import DType, Node, Operation
from looptc.graph.operations import REDUCTIONS, TESTS, part_type
from looptc.graph.value_ranges import value_range, without_offset
from looptc.symbolic.constraints import Shapes
from looptc.symbolic.dims import Dim, Shape, element_count
from looptc.symbolic.index import Index

# Every other primitive computes in float32 and rounds its result, as NumPy's float16 loops do.
_TAKE_FLOAT16 = {"cast", "bit_cast", "where", "nextafter", "spacing"}

# Far above real use. It turns a runaway trace into a quick error.
MAX_RANK = 32

# Beside a row of this many elements, one division to find the row costs nothing.
LONG_ROW = 64


def working_type(dtype: DType) -> DType:
    """The type that arithmetic on `dtype` is done in."""
    return FLOAT32 if dtype in SHORT_FLOATS else dtype


class GraphBuilder:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self._made: dict[tuple[Operation, tuple[Node, ...], Shape, DType], Node] = {}
        # For the result of each bit cast, the value whose bits it shows.
        self.bits_from: dict[Node, Node] = {}
        # For some nodes, an axis, and a cheaper way to make the part at one position along it, if any.
        self.sections: dict[Node, tuple[int, Callable[[Dim], Node | None]]] = {}

    def __len__(self) -> int:
        return len(self._made)

    def node(
        self,
        operation: Operation,
        inputs: Sequence[Node],
        shape: Sequence[Dim],
        dtype: DType,
        where: Location | None = None,
    ) -> Node:
        key = (operation, tuple(inputs), self._simplified(shape), dtype)
        node = self._made.get(key)
        if node is None:
            self._check_rank(len(shape))
            node = self._made[key] = Node(*key, where or user_location())
        return node

    def _check_rank(self, rank: int) -> None:
        if rank > MAX_RANK:
            cause = f"an array has {rank} axes, and the limit is {MAX_RANK}"
            raise LimitError(explain(cause, "Merge some of the axes with a reshape."))

    def _simplified(self, dims: Sequence[Dim]) -> Shape:
        return tuple(map(self.shapes.simplify, dims) if self.shapes.labels else dims)

    def _same(self, left: Sequence[Dim], right: Sequence[Dim]) -> bool:
        return left == right or (len(left) == len(right) and all(map(self.shapes.equal, left, right)))

    def _updates_region(self, node: Node, starts: Shape, steps: Sequence[int], shape: Shape) -> bool:
        return (
            isinstance(node.operation, nodes.Update)
            and node.operation.steps == tuple(steps)
            and self._same(node.operation.starts, starts)
            and self._same(node.inputs[1].shape, shape)
        )

    def literal(self, value: np.generic) -> Node:
        return self.node(nodes.Literal(value.tobytes()), (), (), value.dtype)

    def full(self, shape: Shape, value: np.generic) -> Node:
        return self.broadcast(self.literal(value), shape, ())

    def constant(self, array: np.ndarray[Any, Any]) -> Node:
        """A captured array, which is copied now. It must be in the machine's byte order."""
        if array.size <= 1:
            return self.full(array.shape, array.flat[0] if array.size else array.dtype.type(0))
        return self.node(nodes.Constant(np.array(array, order="C")), (), array.shape, array.dtype)

    def size_value(self, value: Dim) -> Node:
        value = self.shapes.simplify(value)
        if isinstance(value, int):
            return self.literal(np.int64(value))
        return self.node(nodes.SizeValue(value), (), (), INT64)

    def iota(self, extent: Dim) -> Node:
        return self.node(nodes.Iota(), (), (extent,), INT64)

    def elementwise(self, name: str, inputs: Sequence[Node], dtype: DType) -> Node:
        """A primitive of operands that all have one shape.

        Where every operand repeats along an axis, the result is computed once and then repeated.
        """
        shape = inputs[0].shape
        assert all(self._same(node.shape, shape) for node in inputs), "operands differ in shape"
        if inputs[0].dtype in SHORT_FLOATS and name not in _TAKE_FLOAT16:
            widened = [self.cast(node, working_type(node.dtype)) for node in inputs]
            return self.cast(self.elementwise(name, widened, working_type(dtype)), dtype)
        repeats = [node.operation for node in inputs if isinstance(node.operation, nodes.Broadcast)]
        all_repeat = len(repeats) == len(inputs)
        varying = sorted({axis for repeat in repeats for axis in repeat.axes}) if all_repeat else ()
        if not all_repeat or len(varying) == len(shape):
            return self.node(nodes.Elementwise(name), inputs, shape, dtype)
        small_shape = tuple(shape[axis] for axis in varying)
        small = [
            self.broadcast(node.inputs[0], small_shape, [varying.index(axis) for axis in repeat.axes])
            for node, repeat in zip(inputs, repeats, strict=True)
        ]
        return self.broadcast(self.node(nodes.Elementwise(name), small, small_shape, dtype), shape, varying)

    def apply(self, name: str, *operands: Node | Index | float) -> Node:
        """`elementwise`, for a test or a primitive of its first value's type. A number gets that type."""
        model = next(x for x in (operands[1:] if name == "where" else operands) if isinstance(x, Node))
        inputs = [x if isinstance(x, Node) else self.filled(model, x) for x in operands]
        return self.elementwise(name, inputs, BOOL if name in TESTS else model.dtype)

    def fold(self, name: str, operands: Iterable[Node]) -> Node:
        return reduce(partial(self.apply, name), operands)

    def filled(self, model: Node, value: Index | float) -> Node:
        """The number in the model's shape and type, which for a symbolic one is int64."""
        number = self.size_value(value) if isinstance(value, Index) else self.literal(model.dtype.type(value))
        return self.broadcast(number, model.shape, ())

    def cast(self, source: Node, dtype: DType) -> Node:
        return source if source.dtype == dtype else self.elementwise("cast", [source], dtype)

    def parts(self, source: Node) -> tuple[Node, Node]:
        """The real and the imaginary part of a complex node."""
        if source.operation == nodes.Elementwise("complex"):
            return source.inputs[0], source.inputs[1]
        dtype = part_type(source.dtype)
        return self.elementwise("real", [source], dtype), self.elementwise("imag", [source], dtype)

    def from_parts(self, real: Node, imag: Node) -> Node:
        return self.elementwise("complex", [real, imag], np.result_type(real.dtype, 0j))

    def broadcast(self, source: Node, shape: Shape, axes: Sequence[int]) -> Node:
        """Puts the source's axis `k` at `axes[k]` of `shape`. An axis of extent 1 may be stretched."""
        if list(axes) == list(range(len(shape))) and self._same(source.shape, shape):
            return source
        kept = [k for k, dim in enumerate(source.shape) if not self.shapes.equal(dim, 1)]
        if isinstance(source.operation, nodes.Broadcast) and set(source.operation.axes) <= set(kept):
            return self.broadcast(source.inputs[0], shape, [axes[k] for k in source.operation.axes])
        if len(kept) < len(source.shape):
            squeezed = self.reshape(source, tuple(source.shape[k] for k in kept))
            return self.broadcast(squeezed, shape, [axes[k] for k in kept])
        wanted = self._simplified([shape[axis] for axis in axes])
        if not self._same(source.shape, wanted):
            return self.broadcast(self._stretched(source, wanted), shape, axes)
        return self.node(nodes.Broadcast(tuple(axes)), [source], shape, source.dtype)

    def _stretched(self, source: Node, shape: Shape) -> Node:
        """For extents that are 1 in some calls, and equal to those of `shape` in the others."""
        have = self._simplified(source.shape)
        axes = [k for k, dim in enumerate(have) if dim != shape[k]]
        assert all(map(self.shapes.broadcastable, have, shape)), "extents differ in a broadcast"
        row = element_count(shape[axes[-1] + 1 :])
        inner = axes.pop() if isinstance(row, int) and row < LONG_ROW else None
        names = [f"i{k}" for k in range(len(shape))]
        if axes:
            at = [Index.of(x) % Index.of(have[k]) if k in axes else Index.of(x) for k, x in enumerate(names)]
            extents = [have[k] if k == inner else dim for k, dim in enumerate(shape)]
            source = self.reindex(source, dict(zip(names, extents, strict=True)), at)
        if inner is None:
            return source
        # The source itself as far as it goes, and then its first element. Each part gets a loop of its own.
        at = [Index.of(0 if k == inner else name) for k, name in enumerate(names)]
        first = self.reindex(source, dict(zip(names, shape, strict=True)), at)
        return self.slice(
            self.concatenate([source, first], inner), (0,) * len(shape), (1,) * len(shape), shape
        )

    def broadcast_to(self, source: Node, shape: Shape) -> Node:
        """NumPy's broadcast, which aligns the last axes."""
        return self.broadcast(source, shape, range(len(shape) - len(source.shape), len(shape)))

    def transpose(self, source: Node, axes: Sequence[int]) -> Node:
        if isinstance(source.operation, nodes.TransposeView):
            axes = [source.operation.axes[axis] for axis in axes]
            source = source.inputs[0]
        if list(axes) == sorted(axes):
            return source
        return self.node(
            nodes.TransposeView(tuple(axes)), [source], [source.shape[k] for k in axes], source.dtype
        )

    def reshape(self, source: Node, shape: Shape) -> Node:
        if isinstance(source.operation, nodes.ReshapeView):
            source = source.inputs[0]
        if self._same(source.shape, shape):
            return source
        if isinstance(source.operation, nodes.Broadcast) and not source.operation.axes:
            return self.broadcast(source.inputs[0], shape, ())
        if self._count_forces_equal(source.shape, shape):
            return self.conform(source, shape)
        return self.node(nodes.ReshapeView(), [source], shape, source.dtype)

    def _count_forces_equal(self, old: Shape, new: Shape) -> bool:
        """Whether equal counts make the one extent that differs agree. That then becomes a condition."""
        if len(old) != len(new):
            return False
        axis, *others = (k for k in range(len(old)) if not self.shapes.equal(old[k], new[k]))
        never_zero = (self.shapes.implies(dim, "!=", 0) for k, dim in enumerate(old) if k != axis)
        return not others and all(never_zero) and self.shapes.require(old[axis], "==", new[axis])

    def slice(self, source: Node, starts: Shape, steps: Sequence[int], shape: Shape) -> Node:
        if isinstance(source.operation, nodes.SliceView):
            inner = source.operation
            starts = tuple(a + b * c for a, b, c in zip(inner.starts, inner.steps, starts, strict=True))
            steps = [a * b for a, b in zip(inner.steps, steps, strict=True)]
            source = source.inputs[0]
        steps = [1 if extent == 1 else step for step, extent in zip(steps, shape, strict=True)]
        if all(step == 1 for step in steps) and self._same(source.shape, shape):
            return source
        if source in self.sections:
            axis, section_at = self.sections[source]
            if shape[axis] == 1 and (section := section_at(self.shapes.simplify(starts[axis]))):
                return self.slice(section, (*starts[:axis], 0, *starts[axis + 1 :]), steps, shape)
        if self._updates_region(source, starts, steps, shape):
            return source.inputs[1]
        if isinstance(source.operation, nodes.Broadcast) and not source.operation.axes:
            return self.broadcast(source.inputs[0], shape, ())
        return self.node(
            nodes.SliceView(self._simplified(starts), tuple(steps)), [source], shape, source.dtype
        )

    def at(self, source: Node, point: Sequence[Dim | None]) -> Node:
        """`source[point]`, where None takes a whole axis."""
        point = [*point, *[None] * (len(source.shape) - len(point))]
        starts = tuple(0 if at is None else at for at in point)
        shape = tuple(dim if at is None else 1 for at, dim in zip(point, source.shape, strict=True))
        rest = tuple(dim for at, dim in zip(point, source.shape, strict=True) if at is None)
        return self.reshape(self.slice(source, starts, [1] * len(shape), shape), rest)

    def reindex(self, source: Node, extents: Mapping[str, Dim], subscripts: Sequence[Index]) -> Node:
        """See `nodes.Reindex`. `extents` names the node's axes, in order."""
        operation = nodes.Reindex(tuple(extents), tuple(map(self.shapes.simplify, subscripts)))
        return self.node(operation, [source], tuple(extents.values()), source.dtype)

    def named(self, source: Node, name: str) -> Node:
        return self.node(nodes.Named(name), [source], source.shape, source.dtype)

    def conform(self, source: Node, shape: Shape) -> Node:
        """The source with its extents spelled as in `shape`, which the conditions make equal to them.

        Some equalities, such as `(n + 1) // 2 == n // 2`, eliminate no symbol.
        """
        if self._same(source.shape, shape):
            return source
        return self.slice(source, (0,) * len(shape), (1,) * len(shape), shape)

    def update(self, base: Node, starts: Shape, steps: Sequence[int], value: Node) -> Node:
        steps = [1 if extent == 1 else step for step, extent in zip(steps, value.shape, strict=True)]
        if all(step == 1 for step in steps) and self._same(base.shape, value.shape):
            return value
        if 0 in self._simplified(value.shape):
            return base
        if self._updates_region(base, starts, steps, value.shape):
            base = base.inputs[0]
        operation = nodes.Update(self._simplified(starts), tuple(steps))
        return self.node(operation, [base, value], base.shape, base.dtype)

    def concatenate(self, parts: Sequence[Node], axis: int) -> Node:
        filled = [part for part in parts if not self.shapes.equal(part.shape[axis], 0)] or [parts[0]]
        if len(filled) == 1:
            return filled[0]
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in filled)
        return self.node(nodes.Concatenate(axis), filled, shape, parts[0].dtype)

    def gather(self, source: Node, axes: Sequence[int | None], subscripts: Sequence[Node]) -> Node:
        """See `nodes.Gather`. There is at least one subscript."""
        return self.node(nodes.Gather(tuple(axes)), [source, *subscripts], subscripts[0].shape, source.dtype)

    def reduce(self, name: str, source: Node, axes: Sequence[int]) -> Node:
        """Reduces in the source's working type. Over no elements, the result is the reduction's identity."""
        if not axes:
            return source
        if source.dtype in SHORT_FLOATS:
            return self.cast(self.reduce(name, self.cast(source, FLOAT32), axes), source.dtype)
        shape = tuple(dim for axis, dim in enumerate(source.shape) if axis not in axes)
        if 0 in self._simplified(source.shape):
            return self.full(shape, REDUCTIONS[name].identity(source.dtype))
        return self.node(nodes.Reduce(name, tuple(sorted(axes))), [source], shape, source.dtype)

    def sum_of_products(self, left: Node, right: Node, axes: Sequence[int]) -> Node:
        """Of two nodes that have one shape and type."""
        dtype = left.dtype
        if dtype.kind == "c":
            # Four real products, each of which gets the tiles and the accuracy of any other.
            factors = itertools.product(self.parts(left), self.parts(right))
            rr, ri, ir, ii = (self.sum_of_products(a, b, axes) for a, b in factors)
            return self.from_parts(self.apply("subtract", rr, ii), self.apply("add", ri, ir))
        if dtype in SHORT_FLOATS:
            # Each factor is widened after its broadcast, so that it is read from memory as it is.
            left, right = (self.node(nodes.Elementwise("cast"), [x], x.shape, FLOAT32) for x in (left, right))
        multiply, add = ("bitwise_and", "max") if dtype.kind == "b" else ("multiply", "sum")
        return self.cast(self.reduce(add, self.apply(multiply, left, right), axes), dtype)

    def clamp(self, value: Node, least: Dim, most: Dim) -> Node:
        return self.apply("minimum", self.apply("maximum", value, least), most)

    def from_start(self, subscript: Node, extent: Dim, least: int = 0, spare: int = 0) -> Node:
        """A negative int64 counts from the end. The result is clamped to `[least, extent + spare)`."""
        if self.is_inside(subscript, extent + spare, max(least, 0)):
            # Neighbouring elements then have one address, which a gather works out once for each lane.
            base, offset = without_offset(subscript)
            base = self.cast(base, INT64)
            return self.apply("add", base, offset) if offset else base
        is_negative, from_end = self.apply("less", subscript, 0), self.apply("add", subscript, extent)
        return self.clamp(self.apply("where", is_negative, from_end, subscript), least, extent - 1 + spare)

    def is_inside(self, subscript: Node, extent: Dim, least: int = 0) -> bool:
        """Whether the way that it is computed keeps it in `[least, extent)`."""
        lowest, highest = value_range(subscript)
        return lowest >= least and self.shapes.implies(extent, ">=", highest + 1)

    def check_subscripts(self, subscripts: Node, extent: Dim, axis: int) -> Node:
        """A node for `Graph.checks`."""
        check = nodes.CheckSubscripts(self.shapes.simplify(extent), axis)
        return self.node(check, [subscripts], subscripts.shape, INT64)
