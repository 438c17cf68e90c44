"""Further ways to join, cut, turn and lengthen arrays."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.errors import NeedsPython, ShapeError, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.joining import concatenate, repeated, split
from looptc.frontend.numpy.namespace import as_vector, has_shape, is_empty, known, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import at_least, broadcast_to
from looptc.frontend.numpy.slicing import along
from looptc.frontend.numpy.ufuncs import deliver
from looptc.frontend.routines.runs import runs_of
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.broadcasting import broadcast_shape
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import (
    as_array,
    as_axes,
    as_axis,
    as_dim,
    as_int,
    as_operand,
    as_shape,
    has_traced,
    is_sequence,
    require_data,
    result_type,
    up_to,
)
from looptc.frontend.tracer.positions import FAR
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BOOL, FLOAT64, INT64
from looptc.graph.nodes import NDArray
from looptc.symbolic.dims import element_count


@implements(np.atleast_3d, folds=False)
def atleast_3d(*arrays: Any) -> Any:
    results = tuple(x if x.ndim > 2 else at_least(x, 2)[..., None] for x in map(as_array, arrays))
    return results[0] if len(results) == 1 else results


@implements(np.dstack)
def dstack(tup: Any) -> Tracer:
    return concatenate([atleast_3d(part) for part in tup], 2)


@implements(np.block)
def block(arrays: Any) -> Any:
    def measure(item: Any) -> tuple[int, int]:
        """The depth of the lists, and the highest rank inside them."""
        if type(item) is tuple:
            raise TraceError(explain("np.block takes lists, not tuples"))
        if type(item) is not list:
            return 0, as_array(item).ndim
        sizes = [measure(part) for part in item]
        if len({depth for depth, _ in sizes}) != 1:
            raise ValueError(explain("the lists of np.block must have one depth, and cannot be empty"))
        return sizes[0][0] + 1, max(rank for _, rank in sizes)

    def join(item: Any, depth: int) -> Tracer:
        return (
            concatenate([join(part, depth - 1) for part in item], -depth) if depth else at_least(item, rank)
        )

    levels, rank = measure(arrays)
    rank = max(levels, rank)
    return xp.copy(join(arrays, levels))


@implements(np.unstack, folds=False)
def unstack(x: Any, /, *, axis: Any = 0) -> tuple[Any, ...]:
    return tuple(xp.moveaxis(x, axis, 0))


@implements(np.array_split, folds=False)
def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> list[Tracer]:
    if is_sequence(indices_or_sections):
        return split(ary, indices_or_sections, axis)
    array, sections = operand(ary), as_int(indices_or_sections)
    if sections < 1:
        raise ValueError(explain(f"an array cannot be split into {sections} parts"))
    each, longer = divmod(array.shape[as_axis(axis, array.ndim)], sections)
    extra = [python_int(current().shapes.minimum(k, as_shape(longer)[0])) for k in range(sections)]
    return split(array, [each * k + extra[k] for k in range(1, sections)], axis)


def _split_along(axis: int, least_rank: int, ary: Any, indices_or_sections: Any) -> list[Tracer]:
    array = as_array(ary)
    if array.ndim < least_rank:
        raise ShapeError(explain(f"this split needs an array of rank {least_rank} or more, not {array.ndim}"))
    return split(array, indices_or_sections, min(axis, array.ndim - 1))


implements(np.vsplit, folds=False)(partial(_split_along, 0, 2))
implements(np.hsplit, folds=False)(partial(_split_along, 1, 1))
implements(np.dsplit, folds=False)(partial(_split_along, 2, 3))


@implements(np.rot90, folds=False)
def rot90(m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    array, turns = operand(m), as_int(k) % 4
    plane = as_axes(axes, array.ndim)
    if len(plane) != 2:
        raise ValueError(explain(f"a rotation needs two axes, not {len(plane)}"))
    flipped = xp.flip(array, [(), plane[1], plane, plane[0]][turns])
    return flipped.swapaxes(*plane) if turns % 2 else flipped


@implements(np.rollaxis, folds=False)
def rollaxis(a: Any, axis: Any, start: Any = 0) -> Any:
    array, start = operand(a), as_int(start)
    axis, before = as_axis(axis, array.ndim), start if start == array.ndim else as_axis(start, array.ndim)
    return xp.moveaxis(array, axis, before - (axis < before))


@implements(np.broadcast_shapes, folds=False)
def broadcast_shapes(*args: Any) -> tuple[Any, ...]:
    return tuple(map(python_int, broadcast_shape(*map(as_shape, args))))


@implements(np.broadcast_arrays, folds=False)
def broadcast_arrays(*args: Any, subok: Any = False) -> tuple[Tracer, ...]:
    arrays = [xp.asarray(arg) for arg in args]
    shape = broadcast_shapes(*(array.shape for array in arrays))
    shapes = current().shapes

    def is_whole(array: Any) -> bool:
        if any(map(shapes.is_scoped, map(as_dim, shape))):
            return array.ndim == len(shape) and all(map(shapes.equal, array.dims, map(as_dim, shape)))
        return bool(array.shape == shape)

    return tuple(array if is_whole(array) else broadcast_to(array, shape) for array in arrays)


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    flat, shape = operand(a).flatten(), as_shape(new_shape)
    sizes = [*map(python_int, shape)]
    if is_empty(flat.size):
        return xp.zeros(sizes, flat.dtype)
    return xp.take(flat, xp.arange(python_int(element_count(shape))), mode="wrap").reshape(sizes)


def _axis_or_flat(a: Any, axis: Any) -> tuple[Any, int]:
    array = operand(a)
    return (array.flatten(), 0) if axis is None else (array, as_axis(axis, array.ndim))


def _positions(array: Any, axis: int) -> NDArray:
    return np.arange(current().shapes.concrete(array.dims[axis]))


def _is_data(value: Any) -> bool:
    return not isinstance(value, slice) and has_traced(value) and Provenance.DATA in as_array(value).origin


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    array, axis = _axis_or_flat(arr, axis)
    if isinstance(obj, int) and not isinstance(obj, bool):
        array[along(axis, obj)]  # An IndexError if it is out of range.
        before, rest = array[along(axis, slice(obj))], array[along(axis, slice(obj, None))]
        return concatenate([before, rest[along(axis, slice(1, None))]], axis)
    if _is_data(obj):
        places, stays = operand(obj), xp.ones(array.shape[axis], BOOL)
        if places.dtype == BOOL and not (places.ndim == 1 and has_shape(places, stays.shape)):
            raise ValueError(explain("a mask for np.delete must be a vector as long as the axis"))
        stays[places] = False
        return new_array(array[along(axis, stays)].node, array)
    kept = np.delete(_positions(array, axis), known(obj, "positions"))
    return new_array(xp.take(array, kept, axis).node, array)


def _inserted_at_each(array: Any, places: Any, values: Any, axis: int) -> Any:
    size, count = array.shape[axis], places.shape[0]
    fail_where(places > size, IndexError, "a position of np.insert is out of bounds")
    fail_where(places < -size, NeedsPython, "a position of np.insert lies before the start")
    places = xp.clip(xp.where(places < 0, places + size, places), 0, size)
    places[xp.argsort(places, stable=True)] += xp.arange(count)
    result = xp.empty([n + count if k == axis else n for k, n in enumerate(array.shape)], array.dtype)
    result[along(axis, places)] = values
    moves = xp.zeros(size + count, BOOL)
    moves[places] = True
    result[along(axis, xp.flatnonzero(~moves)[:size])] = array
    return new_array(result.node, array)


@implements(np.trim_zeros, folds=False)
def trim_zeros(filt: Any, trim: Any = "fb") -> Any:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("f", "b", "fb", "bf"):
        raise NoGraphForm(explain("np.trim_zeros compiles for a vector, with `trim` 'f', 'b' or 'fb'"))
    vector = operand(filt)
    require_data(vector.node)
    places, size = xp.arange(vector.shape[0]), vector.shape[0]
    start, stop = (
        xp.where(vector != 0, places, size).min(initial=size),
        xp.where(vector != 0, places + 1, 0).max(initial=0),
    )
    return vector[start if "f" in trim else None : stop if "b" in trim else None]


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    array, axis = _axis_or_flat(arr, axis)
    places = None if isinstance(obj, slice) else operand(obj)
    if places is None or places.dtype.kind not in "iu" or places.ndim > 1:
        raise NoGraphForm(
            explain("np.insert compiles for an integer, or a vector of them", "Concatenate slices.")
        )
    size = array.shape[axis]
    # One position takes all the values, and several take one each.
    if places.ndim and not (xp.ndim(values) and current().shapes.decide(places.dims[0], "==", 1)):
        return _inserted_at_each(array, places.astype(INT64), values, axis)
    fail_where((places < -size) | (places > size), IndexError, "the position of np.insert is out of bounds")
    new = xp.array(values, array.dtype, ndmin=array.ndim)
    obj, new = (places[0], new) if places.ndim else (obj, xp.moveaxis(new, 0, axis))
    middle = xp.full([new.shape[k] if k == axis else size for k, size in enumerate(array.shape)], new)
    return concatenate([array[along(axis, slice(obj))], middle, array[along(axis, slice(obj, None))]], axis)


def _repeated_by_data(array: Any, counts: Any, axis: int) -> Any:
    if not np.can_cast(counts.dtype, INT64):
        raise TraceError(explain(f"np.repeat needs counts that int64 can hold, not {counts.dtype}"))
    if counts.ndim > 1:
        raise ValueError(explain("the counts of np.repeat are one number, or a vector"))
    counts = xp.broadcast_to(counts.astype(INT64), array.shape[axis])
    fail_where(counts < 0, ValueError, "the counts of np.repeat cannot be negative")
    is_too_long = counts.sum(dtype=FLOAT64) > FAR // 2
    fail_where(is_too_long, ValueError, "the result of np.repeat is too large")
    counts = xp.where(is_too_long, 0, xp.maximum(counts, 0))
    result = runs_of(xp.moveaxis(array, axis, 0), counts, up_to(counts.sum(), FAR))
    return new_array(xp.moveaxis(result, 0, axis).node)


@implements(np.compress, folds=False)
def compress(condition: Any, a: Any, axis: Any = None, out: Any = None) -> Any:
    (array, axis), flags = _axis_or_flat(at_least(a, 1), axis), as_vector(condition, "condition").astype(BOOL)
    length = python_int(current().shapes.minimum(flags.dims[0], array.dims[axis]))
    fail_where(flags[length:], IndexError, "the condition is true beyond the end of the axis")
    return deliver(array[along(axis, slice(length))][along(axis, flags[:length])], out, "safe")


@implements(np.ndarray.compress, folds=False)
def compress_method(a: Any, condition: Any, axis: Any = None, out: Any = None) -> Any:
    return compress(condition, a, axis, out)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(operand(condition).flatten(), arr)


@implements(np.repeat, np.ndarray.repeat)
def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    array, axis = _axis_or_flat(at_least(a, 1), axis)
    if is_sequence(repeats) and _is_data(repeats):
        return _repeated_by_data(array, operand(repeats), axis)
    if is_sequence(repeats) and len(repeats) != 1:
        return xp.take(array, np.repeat(_positions(array, axis), known(repeats, "counts")), axis)
    counts = tuple(as_shape(repeats)[0] if k == axis else 1 for k in range(array.ndim))
    return repeated(array, counts, inner=True)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = operand(ary).flatten()
    parts = [operand(x).flatten() for x in (to_begin, flat[1:] - flat[:-1], to_end) if x is not None]
    return concatenate(parts, dtype=flat.dtype)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Any:
    array = operand(x)
    axes = as_axes(axes, array.ndim)
    return xp.roll(array, [array.shape[k] // 2 for k in axes], axes)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Any:
    array = operand(x)
    axes = as_axes(axes, array.ndim)
    return xp.roll(array, [-(array.shape[k] // 2) for k in axes], axes)


@implements(type(np.r_).__getitem__)
def join_items(joiner: Any, key: Any) -> Tracer:
    """`np.r_[...]` and `np.c_[...]`."""
    items = key if isinstance(key, tuple) else (key,)
    if any(isinstance(item, slice | str) for item in items):
        cause = "a slice or a string in np.r_ or np.c_ cannot be compiled"
        raise NoGraphForm(explain(cause, "Write np.arange, np.linspace or np.concatenate."))
    given = [as_operand(item) for item in items]
    dtype = result_type(*given)
    parts = [at_least(xp.asarray(part, dtype), 1) for part in given]
    if joiner is np.r_:
        return concatenate(parts)
    return concatenate([part[:, None] if part.ndim == 1 else part for part in parts], -1)
