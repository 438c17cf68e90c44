"""`x[key]` and `x[key] = value`."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.array import Tracer, new_array, new_result
from looptc.frontend.broadcasting import stretch
from looptc.frontend.context import current
from looptc.frontend.dtypes import BOOL
from looptc.frontend.elementwise import DATA_DEPENDENT_ADVICE, doubt_sharing
from looptc.frontend.evaluation import Origin
from looptc.frontend.gathers import as_subscript, common_shape, gather
from looptc.frontend.operands import (
    as_array,
    as_axes,
    as_dim,
    as_operand,
    has_traced,
    is_weak,
    node_of_type,
    result_type,
)
from looptc.frontend.positions import data_integer
from looptc.frontend.registry import implements
from looptc.frontend.scalars import DataInt, is_run_time, number_node, python_int
from looptc.frontend.sequential import require_kernel, scatter, true_subscripts
from looptc.frontend.slicing import basic_view
from looptc.frontend.traced import Unsupported, call
from looptc.frontend.views import Storage
from looptc.graph.nodes import DType, Node
from looptc.shapes.dims import Shape

_WHOLE = slice(None)


def _as_item(item: Any) -> Any:
    """None, Ellipsis, a slice, an integer, or a Tracer for an array.

    An integer that is data is its node if the function has steps, and otherwise is a Tracer too.
    """
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, Tracer) and item.is_scalar and item.dtype.kind in "iu":
        node = data_integer(item)
        if node is not None:
            return node
        return item if Origin.DATA in item.origin and not current().is_stepwise else python_int(as_dim(item))
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return item
    if isinstance(item, np.ndarray | np.bool_ | bool | list | tuple | range):
        return as_subscript(item)
    cause = f"a {item.__class__.__name__} is not a valid index"
    raise IndexError(explain(cause, "Use integers, slices, `...`, None, or integer or boolean arrays."))


def _axes_used(item: Any) -> int:
    if _is_mask(item):
        return int(item.ndim)
    return 0 if item is None or item is Ellipsis else 1


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == BOOL


def _parse(array: Tracer, key: Any) -> list[Any]:
    """Items that cover every axis. An Ellipsis stays as a marker, followed by the slices that it means."""
    items = [_as_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    used = sum(map(_axes_used, items))
    if used > array.ndim:
        shape = current().shapes.show_shape(array.dims)
        raise IndexError(explain(f"too many indices for array: {used} for shape {shape}"))
    ellipses = [k for k, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise IndexError(explain("an index can only have a single ellipsis ('...')"))
    gap = ellipses[0] + 1 if ellipses else len(items)
    return [*items[:gap], *[_WHOLE] * (array.ndim - used), *items[gap:]]


def _view(array: Tracer, items: list[Any]) -> tuple[Tracer, dict[int, Tracer]]:
    """The view that the basic items select, and the other items by the first axis of it that they index."""
    basic: list[Any] = []
    advanced: dict[int, Tracer] = {}
    rank = 0
    for item in items:
        if isinstance(item, Tracer):
            advanced[rank] = item
            basic += [_WHOLE] * _axes_used(item)
            rank += _axes_used(item)
        elif item is not Ellipsis:
            basic.append(item)
            rank += item is None or isinstance(item, slice)
    return basic_view(array, basic), advanced


@implements(operator.getitem, folds=False)
def read(array: Tracer, key: Any) -> Any:
    items = _parse(array, key)
    if any(isinstance(item, Tracer) for item in items):
        result = _advanced_read(array, items)
    else:
        result, _ = _view(array, items)
        if result.ndim or any(item is Ellipsis for item in items):
            return result
        result = new_result(result.node)
    if result.is_scalar and result.origin == Origin.CAPTURED:
        return current().evaluator.value(result.node)[()]
    return result


def _advanced_read(array: Tracer, items: list[Any]) -> Tracer:
    items = _masks_as_positions(array, items)
    view, subscripts = _view(array, items)
    place = _place(items, subscripts)
    indexed = [item for item in items if _axes_used(item)]
    labels = dict(zip(subscripts, (k for k, x in enumerate(indexed) if isinstance(x, Tracer)), strict=True))
    node = gather(view, subscripts, place, labels)
    if not node.shape:
        return new_result(node)
    result = Tracer(Storage(node, contiguous=len(node.shape) < 2))
    if all(subscript.is_scalar for subscript in subscripts.values()):
        # NumPy's result is a view, at a place that only the data knows.
        advice = "Read with `np.take(x, i, axis=...)`, which always copies."
        doubt_sharing("indexing with an integer that is array data", array, result, advice=advice)
    return result


def _place(items: list[Any], subscripts: dict[int, Tracer]) -> int:
    """How many of the result's axes come before those of the subscripts."""
    # Beside an array, an integer counts as one. If these all stand together, their axes stay in place.
    marked = [k for k, x in enumerate(items) if not (x is None or x is Ellipsis or isinstance(x, slice))]
    return min(subscripts) if marked[-1] - marked[0] == len(marked) - 1 else 0


def _masks_as_positions(array: Tracer, items: list[Any]) -> list[Any]:
    replaced: list[Any] = []
    axis = 0
    for item in items:
        if _is_mask(item):
            if not item.ndim:
                raise Unsupported(
                    explain("a single bool as an index cannot be compiled", "Use an int or None.")
                )
            if Origin.DATA in item.origin and not current().in_kernel:
                cause = "a boolean index gives a result whose size depends on the data"
                raise Unsupported(explain(cause, DATA_DEPENDENT_ADVICE))
            _require_mask_fits(item, array.dims[axis : axis + item.ndim])
            replaced += nonzero(item)
        else:
            replaced.append(item)
        axis += _axes_used(item)
    return replaced


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    array = as_array(a)
    if Origin.DATA not in array.origin:
        return tuple(map(as_array, np.nonzero(current().evaluator.value(array.node))))
    if not (current().in_kernel and array.ndim):
        raise Unsupported(
            explain(
                "finding the nonzero elements gives a result whose size depends on the data",
                DATA_DEPENDENT_ADVICE,
            )
        )
    return tuple(true_subscripts(array.astype(BOOL)))


@implements(np.flatnonzero)
def flat_nonzero(a: Any) -> Any:
    return nonzero(as_array(a).ravel())[0]


def _require_mask_fits(mask: Tracer, dims: Shape) -> None:
    shapes = current().shapes
    if not all(shapes.presume(have, "==", want) for have, want in zip(mask.dims, dims, strict=True)):
        have, want = shapes.show_shape(mask.dims), shapes.show_shape(dims)
        raise IndexError(explain(f"a boolean index of shape {have} does not match axes of shape {want}"))


@implements(operator.setitem, folds=False)
def write(array: Tracer, key: Any, value: Any) -> None:
    array.check_writable()
    items = _with_fixed_steps(array, _parse(array, key))
    view, advanced = _view(array, items)
    node = assigned_node(value, array.dtype)
    if not advanced:
        view.write(fitted(node, view.dims))
        return
    (axis, mask), *others = advanced.items()
    if others or not _is_mask(mask):
        advice = "Choose the elements with np.where: `x = np.where(np.arange(len(x)) == i, value, x)`. "
        require_kernel("a write through an integer array", advice)
        _scatter(array, items, node)
    elif not all(current().shapes.equal(dim, 1) for dim in node.shape):
        advice = "Give a value for every element and choose: `x[...] = np.where(mask, value, x)`. "
        require_kernel("a write of more than a scalar through a boolean mask", advice)
        _scatter(array, items, node)
    else:
        _fill_where(view, axis, mask, node)


def _fill_where(view: Tracer, axis: int, mask: Tracer, node: Node) -> None:
    builder = current().builder
    covered = view.dims[axis : axis + mask.ndim]
    _require_mask_fits(mask, covered)
    chosen = builder.broadcast(builder.conform(mask.node, covered), view.dims, range(axis, axis + mask.ndim))
    view.write(builder.elementwise("where", [chosen, fitted(node, view.dims), view.node], view.dtype))


def _with_fixed_steps(array: Tracer, items: list[Any]) -> list[Any]:
    """A write's one slice as an array of positions, if its step changes as the kernel runs."""
    item = items[0] if len(items) == array.ndim else None
    others_are_basic = not any(isinstance(other, Tracer) for other in items)
    if not (isinstance(item, slice) and others_are_basic and current().in_kernel):
        return items
    if not (is_run_time(item.step) or data_integer(item.step) is not None):
        return items
    step: Any = DataInt(current().builder.size_value(as_dim(item.step)))
    message = explain("the step of a slice must be positive if it changes as the function runs")
    current().builder.fail_if(number_node(step < 1), ValueError, message)
    covered = call(np.arange, array.shape[0])[item.start : item.stop]
    count = (python_int(covered.dims[0]) + step - 1) // step
    return [covered[call(np.arange, python_int(as_dim(count))) * step], *items[1:]]


def _scatter(array: Tracer, items: list[Any], value: Node, combine: np.ufunc | None = None) -> None:
    items = _masks_as_positions(array, items)
    view, subscripts = _view(array, items)
    place = _place(items, subscripts)
    common = common_shape([subscript.dims for subscript in subscripts.values()])
    kept = [dim for axis, dim in enumerate(view.dims) if axis not in subscripts]
    spread = {axis: new_array(stretch(subscript.node, common)) for axis, subscript in subscripts.items()}
    scatter(view, spread, place, fitted(value, (*kept[:place], *common, *kept[place:])), combine)


def update_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any, /) -> None:
    """`np.add.at` and its relatives."""
    array = as_array(a)
    array.check_writable()
    items = _parse(array, indices)
    if any(isinstance(item, Tracer) for item in items):
        _scatter(array, items, as_array(b).node, ufunc)
    else:
        write(array, indices, call(ufunc, read(array, indices), as_array(b)))


@implements(np.trace, np.ndarray.trace)
def diagonal_sum(a: Any) -> Any:
    return _diagonal(as_array(a)).sum(axis=0)


@implements(np.diag)
def diagonal_or_matrix(v: Any) -> Any:
    array = as_array(v)
    if array.ndim == 1:
        return call(np.where, call(np.eye, array.shape[0], dtype=BOOL), array, array.dtype.type(0))
    if array.ndim != 2:
        raise ShapeError(explain(f"np.diag needs an array of rank 1 or 2, not {array.ndim}"))
    result = _diagonal(array)
    doubt_sharing("np.diag", array, result, advice="Read the diagonal with `a[np.arange(n), np.arange(n)]`.")
    return result


def _diagonal(array: Tracer) -> Any:
    if array.ndim < 2:
        raise ShapeError(explain(f"an array of rank {array.ndim} has no diagonal"))
    positions = call(np.arange, python_int(current().shapes.minimum(*array.dims[:2])))
    return read(array, (positions, positions))


def assigned_node(value: Any, dtype: DType) -> Node:
    """The value as assignment converts it."""
    if isinstance(value, tuple | list) and not has_traced(value):
        value = np.array(value, dtype)
    return node_of_type(as_operand(value), dtype)


def fitted(node: Node, shape: Shape) -> Node:
    """Assignment broadcasts, and also drops leading axes of extent 1."""
    builder = current().builder
    extra = max(len(node.shape) - len(shape), 0)
    if extra and all(builder.shapes.presume(dim, "==", 1) for dim in node.shape[:extra]):
        node = builder.reshape(node, node.shape[extra:])
    return stretch(node, shape)


@implements(np.ndarray.fill, folds=False)
def fill(a: Tracer, value: Any) -> None:
    write(a, ..., value)


@implements(np.copyto, folds=False)
def copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = as_array(dst), as_operand(src)
    dtype = result_type(target, source) if is_weak(source) else source.dtype
    if not np.can_cast(dtype, target.dtype, casting):
        raise TraceError(explain(f"{dtype} cannot be cast to {target.dtype} with casting {casting!r}"))
    node = fitted(node_of_type(source, target.dtype), target.dims)
    if where is not True:
        mask = stretch(node_of_type(as_array(where), BOOL), target.dims)
        node = current().builder.elementwise("where", [mask, node, target.node], target.dtype)
    target.write(node)


@implements(np.flip, folds=False)
def flip(m: Any, axis: Any = None) -> Any:
    array = as_array(m)
    axes = as_axes(axis, array.ndim)
    return read(array, tuple(slice(None, None, -1) if k in axes else _WHOLE for k in range(array.ndim)))


@implements(np.flipud, folds=False)
def flip_up_down(m: Any) -> Any:
    return flip(m, 0)


@implements(np.fliplr, folds=False)
def flip_left_right(m: Any) -> Any:
    return flip(m, 1)
