"""Matrix products and `np.einsum`, each as the sum of a product of broadcasts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.einsum_notation import Labels, as_text, next_pair, parse
from looptc.frontend.numpy.elementwise import doubt_sharing
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import transpose
from looptc.frontend.numpy.ufuncs import apply, call_ufunc, deliver
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.broadcasting import aligned_shape, broadcast_shape
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import (
    as_array,
    as_axes,
    as_dtype,
    as_int,
    node_of_type,
    require_c_order,
    result_type,
)
from looptc.frontend.tracer.storage import Storage
from looptc.graph.dtypes import BOOL
from looptc.graph.nodes import DType, Node
from looptc.symbolic.dims import Dim, Shape, element_count
from looptc.symbolic.index import Index


def _placed(array: Tracer, dtype: DType, shape: Shape, axes: Sequence[int]) -> Node:
    """The array broadcast to `shape`, with its axis `k` at `axes[k]`."""
    builder = current().builder
    node = builder.conform(
        node_of_type(array, dtype), aligned_shape(array.dims, tuple(shape[k] for k in axes))
    )
    order = sorted(range(len(axes)), key=axes.__getitem__)
    return builder.broadcast(builder.transpose(node, order), shape, sorted(axes))


def _require_equal(left: Tracer, left_axis: int, right: Tracer, right_axis: int) -> None:
    shapes = current().shapes
    if not shapes.presume(left.dims[left_axis], "==", right.dims[right_axis]):
        cause = (
            f"shapes {shapes.show_shape(left.dims)} and {shapes.show_shape(right.dims)} cannot be multiplied"
        )
        advice = f"Axis {left_axis} of the first and axis {right_axis} of the second must have one extent."
        raise ShapeError(explain(cause, advice))


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None) -> Tracer:
    left, right = as_array(x1), as_array(x2)
    if not left.ndim or not right.ndim:
        raise ShapeError(explain("an operand of a matrix product has shape ()", "Scale with `*`."))
    _require_equal(left, left.ndim - 1, right, max(right.ndim - 2, 0))
    try:
        batch = broadcast_shape(left.dims[:-2], right.dims[:-2])
    except ShapeError:
        both = " and ".join(current().shapes.show_shape(operand.dims) for operand in (left, right))
        advice = "The axes before the last two must broadcast."
        raise ShapeError(explain(f"shapes {both} cannot be multiplied", advice)) from None
    rows, columns = left.dims[-2:-1], right.dims[-1:] if right.ndim > 1 else ()
    # The summed axis lies between rows and columns, so that neither operand is transposed.
    shape = (*batch, *rows, left.dims[-1], *columns)
    summed = len(batch) + len(rows)
    left_axes = range(summed + 1 - left.ndim, summed + 1)
    right_axes = [*range(len(batch) - len(right.dims[:-2]), len(batch)), *range(summed, len(shape))]
    dtype = result_type(left, right) if dtype is None else as_dtype(dtype)
    factors = _placed(left, dtype, shape, left_axes), _placed(right, dtype, shape, right_axes)
    return deliver(
        new_result(current().builder.sum_of_products(*factors, [summed]), *((left, right) if batch else ())),
        out,
    )


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    left, right = as_array(a), as_array(b)
    if not isinstance(axes, tuple | list):
        axes = range(-as_int(axes), 0), range(as_int(axes))
    left_summed, right_summed = as_axes(axes[0], left.ndim), as_axes(axes[1], right.ndim)
    if len(left_summed) != len(right_summed):
        raise ShapeError(explain(f"np.tensordot cannot pair the axes {left_summed} with {right_summed}"))
    for left_axis, right_axis in zip(left_summed, right_summed, strict=True):
        _require_equal(left, left_axis, right, right_axis)
    right_kept = [axis for axis in range(right.ndim) if axis not in right_summed]
    shape = (*left.dims, *(right.dims[axis] for axis in right_kept))
    place = dict(
        zip((*right_summed, *right_kept), (*left_summed, *range(left.ndim, len(shape))), strict=True)
    )
    dtype = result_type(left, right)
    left_node = _placed(left, dtype, shape, range(left.ndim))
    right_node = _placed(right, dtype, shape, [place[axis] for axis in range(right.ndim)])
    return new_array(current().builder.sum_of_products(left_node, right_node, left_summed))


def _along(a: Any, b: Any, from_end: int) -> Tracer:
    """The product over the last axis of `a` and the axis of `b` that lies `from_end` places from its end."""
    left, right = as_array(a), as_array(b)
    if not left.ndim or not right.ndim:
        return apply(np.multiply, left, right)
    return new_result(tensordot(left, right, (-1, max(right.ndim - from_end, 0))).node)


@implements(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any, out: Any = None) -> Tracer:
    return deliver(_along(a, b, 2), out, "no")


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tracer:
    return _along(a, b, 1)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Tracer:
    builder = current().builder
    left, right = as_array(a), as_array(b)
    column = new_array(builder.reshape(left.node, (element_count(left.dims), 1)))
    row = new_array(builder.reshape(right.node, (element_count(right.dims),)))
    result: Tracer = call_ufunc(np.multiply, column, row, out=out)
    return result


@dataclass(frozen=True)
class _Term:
    """An operand of `np.einsum`, with a label of its own for each axis."""

    array: Tracer
    labels: Labels

    def over(self, labels: Labels, extents: Mapping[str, Dim], dtype: DType) -> Node:
        shape = tuple(extents[label] for label in labels)
        return _placed(self.array, dtype, shape, [labels.index(label) for label in self.labels])


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: Any = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    """The operands are always contracted in pairs, whatever `optimize` says."""
    require_c_order(order, "CK")
    text, given = as_text(operands)
    arrays = [as_array(operand) for operand in given]
    inputs, output = parse(text, [array.ndim for array in arrays])
    terms = [_diagonal(array, labels) for array, labels in zip(arrays, inputs, strict=True)]
    if len(terms) == 1 and len(terms[0].labels) == len(output) and out is None:
        return _einsum_view(arrays[0], terms[0], output)
    typed = arrays if out is None else [*arrays, as_array(out)]
    dtype = result_type(*typed) if dtype is None else as_dtype(dtype)
    for array in arrays:
        if not np.can_cast(array.dtype, dtype, casting):
            raise TraceError(
                explain(f"np.einsum cannot cast {array.dtype} to {dtype} with casting {casting!r}")
            )
    extents = _label_extents(terms)
    sizes = {label: current().shapes.estimate(dim) for label, dim in extents.items()}

    def contracted(chosen: Sequence[int]) -> _Term:
        needed = set(output).union(*(term.labels for k, term in enumerate(terms) if k not in chosen))
        return _contract([terms[k] for k in chosen], needed, extents, dtype)

    terms = [contracted([k]) for k in range(len(terms))]
    while len(terms) > 1:
        pair = next_pair([term.labels for term in terms], output, sizes)
        terms = [*(term for k, term in enumerate(terms) if k not in pair), contracted(pair)]
    # NumPy lays its result out after the operands, in an order of its own.
    result = new_result(terms[0].over(output, extents, dtype))
    return deliver(
        result if result.ndim < 2 else Tracer(Storage(result.node, contiguous=False)), out, casting
    )


def _einsum_view(array: Tracer, term: _Term, output: Labels) -> Tracer:
    """With nothing to sum or multiply, NumPy gives a view."""
    if term.array is not array:
        doubt_sharing("taking a diagonal with np.einsum", array, term.array)
    view = transpose(term.array, [term.labels.index(label) for label in output])
    return view if output else new_result(view.node)


def _diagonal(array: Tracer, labels: Labels) -> _Term:
    distinct = tuple(dict.fromkeys(labels))
    if distinct == labels:
        return _Term(array, labels)
    shapes, builder = current().shapes, current().builder
    for label, dim in zip(labels, array.dims, strict=True):
        if not shapes.presume(dim, "==", array.dims[labels.index(label)]):
            cause = f"the axes that np.einsum calls {label!r} differ in shape {shapes.show_shape(array.dims)}"
            raise ShapeError(explain(cause, "A subscript that is repeated in one operand takes a diagonal."))
    shape = tuple(array.dims[labels.index(label)] for label in distinct)
    places = [distinct.index(label) for label in labels]
    if Provenance.DATA in array.origin:
        names = [f"i{k}" for k in range(len(shape))]
        node = builder.reindex(
            array.node, dict(zip(names, shape, strict=True)), [Index.of(names[k]) for k in places]
        )
    else:
        # The tracer works out other values itself, which it can do for a gather.
        subscripts = [builder.broadcast(builder.iota(shape[k]), shape, [k]) for k in places]
        node = builder.gather(array.node, [None] * array.ndim, subscripts)
    return _Term(Tracer(Storage(node, contiguous=False)), distinct)


def _label_extents(terms: Sequence[_Term]) -> dict[str, Dim]:
    shapes = current().shapes
    extents: dict[str, Dim] = {}
    for term in terms:
        for label, dim in zip(term.labels, term.array.dims, strict=True):
            try:
                (extents[label],) = broadcast_shape((extents.get(label, 1),), (dim,))
            except ShapeError:
                both = f"{shapes.show_value(extents[label])} and {shapes.show_value(dim)}"
                name = "..." if label.isdigit() else label
                cause = f"the axes that np.einsum calls {name!r} have extents {both}"
                raise ShapeError(explain(cause, "They must be equal, or one of them 1.")) from None
    return extents


def _contract(terms: Sequence[_Term], needed: set[str], extents: Mapping[str, Dim], dtype: DType) -> _Term:
    """One term, or the product of two, summed over the labels that are not needed."""
    labels = tuple(dict.fromkeys(label for term in terms for label in term.labels))
    summed = [k for k, label in enumerate(labels) if label not in needed]
    if len(terms) == 1 and not summed:
        return terms[0]
    first, *others = (term.over(labels, extents, dtype) for term in terms)
    if others:
        node = current().builder.sum_of_products(first, others[0], summed)
    else:
        node = current().builder.reduce("max" if dtype == BOOL else "sum", first, summed)
    return _Term(new_array(node), tuple(label for label in labels if label in needed))
