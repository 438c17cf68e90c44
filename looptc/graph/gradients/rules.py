"""What the cotangent of a node gives to each of its inputs.

y = exp(x)    ->   dx = dy * y
y = sum(x)    ->   dx = broadcast(dy)
y = x[at]     ->   dx = 0; dx[at] += dy
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from looptc.graph import nodes
from looptc.graph.builder import GraphBuilder
from looptc.graph.gradients.complex_rules import BY_PARTS, HOLOMORPHIC, by_parts, involves_complex
from looptc.graph.gradients.convolutions import overlap_added_product
from looptc.graph.gradients.derivatives import DERIVATIVES, SELECTIONS
from looptc.graph.gradients.formulas import Formula
from looptc.graph.gradients.substitution import Substitution
from looptc.graph.nodes import DType, Node
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Atom, Index

_COMPOUNDS = {
    "//": "floor_divide",
    "%": "remainder",
    "min": "minimum",
    "max": "maximum",
}


def has_rule(node: Node) -> bool:
    match node.operation:
        case nodes.Elementwise(name) if involves_complex(node):
            return name in HOLOMORPHIC | BY_PARTS
        case nodes.Elementwise(name):
            return name in DERIVATIVES or name == "where"
        case nodes.Reduce(name):
            return name == "sum" or (name in ("max", "min") and not involves_complex(node))
    return not isinstance(node.operation, nodes.Standalone)


class CotangentRules:
    """`value` gives what a node of the forward run held, and `new` what its symbols did.

    A run that `has_choices` has a branch or an `np.where`, and so may compute what it does not use.
    """

    def __init__(
        self, builder: GraphBuilder, new: Substitution, value: Callable[[Node], Node], has_choices: bool
    ) -> None:
        self._builder, self._new, self._value, self._has_choices = builder, new, value, has_choices

    def zeros(self, shape: Shape, dtype: DType) -> Node:
        return self._builder.full(shape, dtype.type(0))

    def cotangent(self, node: Node, position: int, given: Node) -> Node:
        """Of one input, in its shape."""
        builder, source = self._builder, node.inputs[position]
        shape = self._new.shape(source.shape)
        match self._new.operation(node.operation):
            case nodes.Elementwise(name):
                return builder.cast(self._elementwise(name, node, position, given), source.dtype)
            case nodes.Broadcast(axes):
                return builder.reduce("sum", given, [k for k in range(len(given.shape)) if k not in axes])
            case nodes.TransposeView(axes):
                return builder.transpose(given, [axes.index(axis) for axis in range(len(axes))])
            case nodes.ReshapeView():
                return builder.reshape(given, shape)
            case nodes.SliceView(starts, steps):
                return builder.update(self.zeros(shape, given.dtype), starts, steps, given)
            case nodes.Update(starts, steps) if position:
                return builder.slice(given, starts, steps, shape)
            case nodes.Update(starts, steps):
                hole = self.zeros(self._new.shape(node.inputs[1].shape), given.dtype)
                return builder.update(given, starts, steps, hole)
            case nodes.Concatenate(axis):
                before = self._new.dim(sum(part.shape[axis] for part in node.inputs[:position]))
                starts = tuple(before if k == axis else 0 for k in range(len(shape)))
                return builder.slice(given, starts, [1] * len(shape), shape)
            case nodes.Reduce(name, axes):
                return self._reduction(name, axes, node, shape, given)
            case nodes.Gather(followed):
                return self._gather(followed, [*map(self._value, node.inputs[1:])], shape, given)
            case nodes.Reindex(names, subscripts):
                return self._reindex(names, [*map(Index.of, subscripts)], shape, given)
            case nodes.Named():
                return given
            case other:
                raise AssertionError(f"{other} has no rule")

    def _formula(self, node: Node) -> Formula:
        return Formula(self._builder, lambda: node)

    def _elementwise(self, name: str, node: Node, position: int, given: Node) -> Node:
        builder, cotangent = self._builder, self._formula(given)
        result, *operands = (Formula(builder, partial(self._value, x)) for x in (node, *node.inputs))
        if name == "where":
            return cotangent.where(operands[0], *((cotangent, 0) if position == 1 else (0, cotangent))).node
        if name in BY_PARTS and involves_complex(node):
            return by_parts(name, position, cotangent, result, operands)
        slope = DERIVATIVES[name][position](result, *operands)
        if not isinstance(slope, Formula):
            simple: dict[float, Formula] = {0: cotangent.filled(0), 1: cotangent, -1: -cotangent}
            return simple.get(slope, cotangent * slope).node
        is_product = name == "multiply" and _is_stretched(given) and any(map(_is_stretched, node.inputs))
        if is_product and self._has_choices:
            slope = self._formula(self._without_unused_nans(slope.node, given))
        slope = slope.apply("conjugate") if involves_complex(node) else slope
        # A selection would cost a matrix product its tiles.
        if is_product:
            return (cotangent * slope).node
        first, second = (slope, cotangent) if name in SELECTIONS else (cotangent, slope)
        return first.apply("masked_product", second).node

    def _without_unused_nans(self, factor: Node, given: Node) -> Node:
        """A NaN in a factor spoils a whole row of the product. If none of that row is used, it becomes 0."""
        builder, rank = self._builder, len(factor.shape)
        (small, own), (cotangent, axes) = (
            (x.inputs[0], x.operation.axes) if isinstance(x.operation, nodes.Broadcast) else (x, range(rank))
            for x in (factor, given)
        )
        # Sliding windows would have to be stored.
        if any(
            isinstance(x.operation, nodes.Reindex) and x.shape != x.inputs[0].shape for x in _views_of(small)
        ):
            return factor
        is_used = builder.apply("not_equal", cotangent, 0)
        is_used = builder.reduce("max", is_used, [k for k, axis in enumerate(axes) if axis not in own])
        is_used = builder.broadcast(is_used, small.shape, [own.index(axis) for axis in axes if axis in own])
        is_kept = builder.apply("bitwise_or", builder.apply("isfinite", small), is_used)
        return builder.broadcast(builder.apply("where", is_kept, small, 0), factor.shape, own)

    def _reduction(self, name: str, axes: Sequence[int], node: Node, shape: Shape, given: Node) -> Node:
        builder, kept = self._builder, [axis for axis in range(len(shape)) if axis not in axes]
        if name == "sum":
            return builder.broadcast(given, shape, kept)
        # Equal extremes share evenly.
        extreme = builder.broadcast(self._value(node), shape, kept)
        is_extreme = builder.apply("equal", self._value(node.inputs[0]), extreme)
        count = builder.reduce("sum", builder.cast(is_extreme, node.dtype), axes)
        share = builder.broadcast(builder.apply("divide", given, count), shape, kept)
        # A NaN equals nothing, and must not pass for a slope of 0.
        spoilt = builder.apply("masked_product", given, math.nan)
        rest = builder.apply("where", builder.apply("equal", count, 0), spoilt, 0)
        return builder.apply("where", is_extreme, share, builder.broadcast(rest, shape, kept))

    def _gather(
        self, followed: Sequence[int | None], data: Sequence[Node], shape: Shape, given: Node
    ) -> Node:
        builder, rank = self._builder, len(given.shape)
        repeats = [
            x.operation.axes if isinstance(x.operation, nodes.Broadcast) else range(rank) for x in data
        ]
        # Whole rows, as of an embedding table, are added as such.
        while (
            followed
            and followed[-1] == rank - 1
            and not any(rank - 1 in x for x in (followed[:-1], *repeats))
        ):
            followed, rank = followed[:-1], rank - 1
        points, picked = given.shape[:rank], iter(data)

        def subscripts(axis: int | None) -> Node:
            if axis is not None:
                return builder.broadcast(builder.iota(points[axis]), points, [axis])
            whole = next(picked)
            if isinstance(repeat := whole.operation, nodes.Broadcast):
                return builder.broadcast(whole.inputs[0], points, repeat.axes)
            return whole

        return self._added_at([*map(subscripts, followed)], [], shape, given)

    def _added_at(self, subscripts: Sequence[Node], flags: Sequence[Node], shape: Shape, given: Node) -> Node:
        count, zeros = len(subscripts), self.zeros(shape, given.dtype)
        if 0 in (*shape, *given.shape):
            return zeros
        scatter = nodes.Scatter(tuple(range(count)), 0, (None,) * count, "add", (given.dtype, given.dtype))
        return self._builder.node(scatter, [zeros, given, *subscripts, *flags], shape, given.dtype)

    def _reindex(self, names: Sequence[str], subscripts: Sequence[Index], shape: Shape, given: Node) -> Node:
        builder, extents = self._builder, dict(zip(names, given.shape, strict=True))
        if list(subscripts) == [*map(Index.of, names)] and shape == given.shape:
            return given
        used = [[name for name in names if name in at.variables] for at in subscripts]
        is_sliding = sum(map(len, used)) == len(set().union(*used)) and all(
            own and all(at.slope(name) == Index.of(1) for name in own)
            for at, own in zip(subscripts, used, strict=True)
        )
        if not is_sliding:
            positions = [self._positions(at, extents) for at in subscripts]
            return self._added_at(positions, [self._are_inside(positions, shape)], shape, given)
        # Each element sums the windows that hold it, which needs no scatter.
        sliding = [max(own, key=lambda name: builder.shapes.estimate(extents[name])) for own in used]
        box = dict(zip(sliding, shape, strict=True)) | {x: extents[x] for x in names if x not in sliding}
        solved = {name: Index.of(name) * 2 - at for name, at in zip(sliding, subscripts, strict=True)}
        if product := overlap_added_product(builder, given, names, box, solved):
            return product
        terms = builder.reindex(given, box, [solved.get(name, Index.of(name)) for name in names])
        positions = [self._positions(at, box) for at in solved.values()]
        is_inside = self._are_inside(positions, [extents[name] for name in sliding])
        return builder.reduce("sum", builder.apply("where", is_inside, terms, 0), range(len(shape), len(box)))

    def _are_inside(self, positions: Sequence[Node], extents: Sequence[Dim]) -> Node:
        builder, tests = self._builder, []
        for at, extent in zip(positions, extents, strict=True):
            tests += [builder.apply("greater_equal", at, 0), builder.apply("less", at, extent)]
        return builder.fold("bitwise_and", tests)

    def _positions(self, at: Index, box: dict[str, Dim]) -> Node:
        """The subscript at each point of the box."""
        builder, shape = self._builder, tuple(box.values())

        def of_atom(atom: Atom | int) -> Node:
            if isinstance(atom, int) or Index.of(atom).variables.isdisjoint(box):
                return builder.broadcast(builder.size_value(Index.of(atom)), shape, ())
            if isinstance(atom, str):
                return builder.broadcast(builder.iota(box[atom]), shape, [list(box).index(atom)])
            return builder.fold(
                _COMPOUNDS[atom.kind], (self._positions(x, box) for x in (atom.left, atom.right))
            )

        terms = (builder.fold("multiply", map(of_atom, (k, *atoms))) for atoms, k in at.ordered_terms())
        return builder.fold("add", (of_atom(0), *terms))


def _views_of(node: Node) -> list[Node]:
    """The node, and what it is a view of."""
    return [node, *_views_of(node.inputs[0])] if isinstance(node.operation, nodes.View) else [node]


def _is_stretched(node: Node) -> bool:
    """Whether it repeats more than one number."""
    return isinstance(node.operation, nodes.Broadcast) and bool(node.operation.axes)
