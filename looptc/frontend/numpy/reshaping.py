"""Views that rearrange axes or bytes: reshapes, transposes, broadcasts and bit casts."""

from __future__ import annotations

from typing import Any, assert_never

import numpy as np

from looptc.errors import ShapeError, TraceError, explain, user_location
from looptc.frontend.numpy.elementwise import doubt_sharing
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.array import Layout, Tracer, new_array
from looptc.frontend.tracer.broadcasting import aligned_shape
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_axes,
    as_axis,
    as_dim,
    as_dtype,
    as_sequence,
    as_shape,
    require_c_order,
)
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import byte_order_error
from looptc.graph.nodes import DType
from looptc.graph.views import (
    BitCast,
    ComplexPart,
    Diagonal,
    Reshaped,
    Sliced,
    Stretched,
    Transposed,
    Windows,
)
from looptc.symbolic.dims import Dim, Shape, element_count, floor_divide


@implements(np.reshape, folds=False)
def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Tracer:
    if order == "F":
        return transpose(reshape(transpose(a), as_sequence(shape)[::-1], copy=copy))
    require_c_order(order)
    if copy is False:
        raise NoGraphForm(explain("reshape with copy=False cannot be compiled", "Leave `copy` out."))
    array = as_array(a)
    view_op = Reshaped(_resolved(array, tuple(map(as_dim, as_sequence(shape)))))
    return reshaped_copy(array, view_op.shape) if copy else _view_or_copy(array, view_op)


@implements(np.ndarray.reshape, folds=False)
def reshape_method(a: Tracer, /, *shape: Any, order: Any = "C", copy: bool | None = None) -> Tracer:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@implements(np.ravel, np.ndarray.ravel, folds=False)
def ravel(a: Any, order: Any = "C") -> Tracer:
    require_c_order(order, "CF")
    array = transpose(a) if order == "F" else as_array(a)
    return _view_or_copy(array, Reshaped((element_count(array.dims),), is_ravel=True))


@implements(np.ndarray.flatten)
def flatten(a: Tracer, order: Any = "C") -> Tracer:
    require_c_order(order, "CF")
    return reshaped_copy(transpose(a) if order == "F" else a, (element_count(a.dims),))


def reshaped_copy(array: Tracer, shape: Shape) -> Tracer:
    return new_array(current().builder.reshape(array.node, shape))


def _resolved(array: Tracer, wanted: Shape) -> Shape:
    """The new shape with its -1 worked out. That the counts agree becomes a condition."""
    shapes, count = current().shapes, element_count(array.dims)
    unknown = [axis for axis, dim in enumerate(wanted) if not shapes.presume(dim, ">=", 0)]
    shape = list(wanted)
    known = element_count(dim for axis, dim in enumerate(wanted) if axis not in unknown)
    solvable = len(unknown) == 1 and shapes.presume(known, ">=", 1)
    if solvable:
        shape[unknown[0]] = floor_divide(shapes.simplify(count), shapes.simplify(known))
    if (unknown and not solvable) or not shapes.presume(element_count(shape), "==", count):
        cause = f"shape {shapes.show_shape(array.dims)} cannot be reshaped to {shapes.show_shape(wanted)}"
        raise ShapeError(explain(cause, "The number of elements must stay; one extent may be given as -1."))
    return tuple(shape)


def _view_or_copy(array: Tracer, view_op: Reshaped) -> Tracer:
    if array.layout == Layout.CONTIGUOUS or (
        not view_op.is_ravel and _only_splits(array.dims, view_op.shape)
    ):
        return array.through(view_op, array.layout)
    shares = _numpy_shares(array, view_op)
    if shares is False:
        return reshaped_copy(array, view_op.shape)
    view = array.through(view_op, Layout.UNKNOWN)
    if shares is None:
        doubt_sharing("a reshape", view)
        view.storage.has_unsure_view = True
    return view


def _only_splits(old: Shape, new: Shape) -> bool:
    """Splitting axes, and adding or dropping those of extent 1, never copies."""
    shapes = current().shapes
    remaining = iter(new)
    for dim in old:
        covered: Dim = 1
        while not shapes.equal(covered, dim):
            factor = next(remaining, None)
            if factor is None:
                return False
            covered = element_count((covered, factor))
    return True


def _numpy_shares(array: Tracer, view_op: Reshaped) -> bool | None:
    """Asks NumPy, with an array of the same strides whose memory is never read. None if they are unknown."""
    context = current()
    if not array.storage.contiguous or array.storage.write_refusal or _bit_casts(array):
        return None

    def static(dim: Dim) -> int:
        dim = context.shapes.simplify(dim)
        if not isinstance(dim, int):
            raise LookupError
        return dim

    try:
        shape = [static(dim) for dim in array.storage.read(context.builder).shape]
        strides = [static(element_count(shape[axis + 1 :])) for axis in range(len(shape))]
        probe = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides, writeable=False)
        for earlier in array.view_ops:
            probe = earlier.replay(probe, static)
        if view_op.is_ravel:
            return probe.flags.c_contiguous
        np.reshape(probe, [static(dim) for dim in view_op.shape], copy=False)
    except LookupError:
        return None
    except ValueError:
        return False
    return True


def with_unit_axes(array: Tracer, shape: Shape) -> Tracer:
    """A view whose shape differs only by axes of extent 1."""
    return array.through(Reshaped(shape), array.layout)


@implements(np.squeeze, np.ndarray.squeeze, folds=False)
def squeeze(a: Any, axis: Any = None) -> Tracer:
    array, shapes = as_array(a), current().shapes
    if axis is None:
        axes = tuple(k for k, dim in enumerate(array.dims) if shapes.decide(dim, "==", 1))
    else:
        axes = as_axes(axis, array.ndim)
    if not all(shapes.presume(array.dims[k], "==", 1) for k in axes):
        cause = f"axes {axes} of shape {shapes.show_shape(array.dims)} cannot be squeezed out"
        raise ShapeError(explain(cause, "Only an axis of extent 1 can."))
    kept = tuple(dim for k, dim in enumerate(array.dims) if k not in axes)
    return with_unit_axes(array, kept) if axes else array


@implements(np.expand_dims, folds=False)
def expand_dims(a: Any, axis: Any) -> Tracer:
    array = as_array(a)
    rank = array.ndim + len(as_sequence(axis))
    axes, dims = as_axes(axis, rank), iter(array.dims)
    return with_unit_axes(array, tuple(1 if k in axes else next(dims) for k in range(rank)))


def at_least(a: Any, rank: int) -> Tracer:
    array = as_array(a)
    return array if array.ndim >= rank else with_unit_axes(array, (1,) * (rank - array.ndim) + array.dims)


@implements(np.atleast_1d, folds=False)
def atleast_1d(*arrays: Any) -> Any:
    return at_least(arrays[0], 1) if len(arrays) == 1 else tuple(at_least(a, 1) for a in arrays)


@implements(np.atleast_2d, folds=False)
def atleast_2d(*arrays: Any) -> Any:
    return at_least(arrays[0], 2) if len(arrays) == 1 else tuple(at_least(a, 2) for a in arrays)


@implements(np.transpose, folds=False)
def transpose(a: Any, axes: Any = None) -> Tracer:
    array = as_array(a)
    order = tuple(reversed(range(array.ndim))) if axes is None else as_axes(axes, array.ndim)
    if len(order) != array.ndim:
        shape = current().shapes.show_shape(array.dims)
        raise ShapeError(explain(f"the axes {order} do not match shape {shape}", "Give every axis once."))
    moved = [axis for axis in order if array.dims[axis] != 1]
    return array.through(Transposed(order), array.layout if moved == sorted(moved) else Layout.UNKNOWN)


@implements(np.ndarray.transpose, folds=False)
def transpose_method(a: Tracer, /, *axes: Any) -> Tracer:
    return transpose(a, axes[0] if len(axes) == 1 else axes or None)


@implements(np.swapaxes, np.ndarray.swapaxes, folds=False)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Tracer:
    array = as_array(a)
    order = list(range(array.ndim))
    first, second = as_axis(axis1, array.ndim), as_axis(axis2, array.ndim)
    order[first], order[second] = second, first
    return transpose(array, order)


@implements(np.matrix_transpose, np.linalg.matrix_transpose, folds=False)
def matrix_transpose(x: Any, /) -> Tracer:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, folds=False)
def moveaxis(a: Any, source: Any, destination: Any) -> Tracer:
    array = as_array(a)
    sources, places = as_axes(source, array.ndim), as_axes(destination, array.ndim)
    if len(sources) != len(places):
        raise ShapeError(explain(f"np.moveaxis cannot move the axes {sources} to {places}"))
    order = [axis for axis in range(array.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(array, order)


@implements(np.broadcast_to, folds=False)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Tracer:
    source, target = as_array(array), as_shape(shape)
    return source.through(Stretched(aligned_shape(source.dims, target), target), Layout.UNKNOWN)


def _bit_casts(array: Tracer) -> list[BitCast]:
    return [view_op for view_op in array.view_ops if isinstance(view_op, BitCast)]


@implements(np.ndarray.view, folds=False)
def view_as(array: Tracer, dtype: Any = None) -> Tracer:
    own, context = array.dtype, current()
    if dtype is None or dtype is np.ndarray:
        dtype = own
    else:
        context.byte_views.append(user_location())
        if context.has_swapped_constant:
            raise byte_order_error("a captured array", user_location())
        dtype = as_dtype(real_object(dtype), "the view")
    if dtype == array.dtype:
        return array.through(Reshaped(array.dims), array.layout)
    if dtype.itemsize != array.itemsize:
        _require_whole_items(array, dtype)
    earlier = _bit_casts(array)
    if earlier and earlier[-1] is array.view_ops[-1]:
        array = Tracer(array.storage, array.view_ops[:-1], array.layout)
        earlier.pop()
    if earlier and array.dtype.kind == "b":
        cause = "the bytes behind a bool view cannot be read through it, since a compiled bool is only 0 or 1"
        raise TraceError(explain(cause, "Take the view from the original array."))
    view_op = Reshaped(array.dims) if dtype == array.dtype else BitCast(dtype)
    return array.through(view_op, array.layout)


def _require_whole_items(array: Tracer, dtype: DType) -> None:
    """NumPy's rules for a view whose items have another size."""
    shapes = current().shapes
    subject = f"{array.dtype} of shape {shapes.show_shape(array.dims)} cannot be viewed as {dtype}"
    if not array.ndim:
        raise ShapeError(explain(f"{subject}: it has no axis to resize", "Reshape it to (1,) first."))
    if not (array.layout == Layout.CONTIGUOUS or array.dims[-1] == 1 or _has_dense_rows(array)):
        cause = f"{subject}: its last axis is not known to be contiguous"
        raise ShapeError(explain(cause, "Take the view of a `.copy()`."))
    length = element_count((array.dims[-1], array.itemsize))
    if not shapes.presume(floor_divide(length, dtype.itemsize) * dtype.itemsize, "==", length):
        advice = f"The bytes of the last axis must be a multiple of {dtype.itemsize}."
        raise ShapeError(explain(subject, advice))


def _has_dense_rows(array: Tracer) -> bool:
    """Whether every operation of the view has left the last axis as it lies in C-ordered memory."""
    builder = current().builder
    node = array.storage.read(builder)
    is_whole = is_dense = array.storage.contiguous
    for view_op in array.view_ops:
        last, node = node.shape[-1:], view_op.read(builder, node)
        match view_op:
            case Sliced(steps=strides):
                is_whole, is_dense = False, is_dense and strides[-1:] == (1,)
            case ComplexPart():
                is_whole = is_dense = False
            case Transposed(axes):
                is_whole, is_dense = False, is_dense and axes[-1:] == (len(axes) - 1,)
            case Reshaped() | Stretched():
                is_whole = is_whole and isinstance(view_op, Reshaped)
                is_dense = is_whole or (is_dense and node.shape[-1:] == last and last != (1,))
            case BitCast():
                pass
            case Diagonal() | Windows():
                return False
            case unknown:
                assert_never(unknown)
    return is_dense


@implements(np.shape, folds=False)
def shape_of(a: Any) -> Any:
    return as_array(a).shape


@implements(np.ndim, folds=False)
def rank_of(a: Any) -> int:
    return as_array(a).ndim


@implements(np.size, folds=False)
def size_of(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    return python_int(element_count(array.dims[k] for k in as_axes(axis, array.ndim)))
