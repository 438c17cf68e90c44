"""`x[key]`, and what a key means."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.boolean_masks import Selected, dense
from looptc.frontend.numpy.elementwise import doubt_sharing
from looptc.frontend.numpy.gathers import as_subscript, gather, known_below
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import broadcast_to, moveaxis, reshaped_copy
from looptc.frontend.numpy.slicing import basic_view
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array, as_axes, as_dim, positions
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import python_int
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import BOOL
from looptc.graph.nodes import Node
from looptc.symbolic.dims import Shape, element_count

_WHOLE = slice(None)


def _as_item(item: Any) -> Any:
    """None, Ellipsis, a slice, an integer, a node for an integer that is data, or a Tracer for an array."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return item
    if isinstance(item, Tracer) and item.is_scalar and item.dtype.kind in "iu":
        return data_integer(item) or python_int(as_dim(item))
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return item
    if isinstance(item, np.ndarray | np.bool_ | bool | list | tuple | range):
        return as_subscript(item)
    cause = f"a {item.__class__.__name__} is not a valid index"
    raise IndexError(explain(cause, "Use integers, slices, `...`, None, or integer or boolean arrays."))


def _axes_used(item: Any) -> int:
    if is_mask(item):
        return int(item.ndim)
    return 0 if item is None or item is Ellipsis else 1


def is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == BOOL


def parse(array: Tracer, key: Any) -> list[Any]:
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


def split_items(array: Tracer, items: list[Any]) -> tuple[Tracer, dict[int, Tracer]]:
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
    items = parse(array, key)
    if is_one_mask(items) and any(is_mask(x) and x.ndim and Provenance.DATA in x.origin for x in items):
        masked = Masked.of(array, items)
        return Selected(masked.values, masked.place, masked.chosen)
    if any(isinstance(item, Tracer) for item in items):
        result = _advanced_read(array, items)
    else:
        result, _ = split_items(array, items)
        if result.ndim or any(item is Ellipsis for item in items):
            # Even of a NumPy scalar, `x[...]` is an array.
            result.is_scalar = False
            return result
        result = new_result(result.node)
    if result.is_scalar and result.origin == Provenance.CAPTURED:
        return current().evaluator.value(result.node)[()]
    return result


def is_one_mask(items: list[Any]) -> bool:
    arrays = [item for item in items if isinstance(item, Tracer)]
    return len(arrays) == 1 and is_mask(arrays[0])


@dataclass(frozen=True)
class Masked:
    """A view, and the mask of its axes from `axis` on. In `x[key]` they become one axis, at `place`."""

    view: Tracer
    mask: Node
    axis: int
    place: int

    @staticmethod
    def of(array: Tracer, items: list[Any]) -> Masked:
        view, advanced = split_items(array, items)
        ((axis, mask),) = advanced.items()
        covered = view.dims[axis : axis + mask.ndim]
        require_mask_fits(mask, covered)
        return Masked(view, current().builder.conform(mask.node, covered), axis, place_of(items, advanced))

    @property
    def chosen(self) -> Node:
        return current().builder.reshape(self.mask, (element_count(self.mask.shape),))

    @property
    def values(self) -> Tracer:
        """What `x[key]` would be if the whole mask were true."""
        dims, stop = self.view.dims, self.axis + len(self.mask.shape)
        merged = reshaped_copy(self.view, (*dims[: self.axis], *self.chosen.shape, *dims[stop:]))
        return moveaxis(merged, self.axis, self.place)


def whole_axis_after(selection: Selected, key: Any) -> int:
    """Where a key without arrays leaves the selected axis, which it must take whole."""
    before = after = 0
    for item in parse(selection.values, key):
        if isinstance(item, Tracer):
            break
        if _axes_used(item) and before == selection.axis:
            if isinstance(item, slice) and item.start is item.stop is item.step is None:
                return after
            break
        before += _axes_used(item)
        after += item is None or isinstance(item, slice)
    return selection.refuse()


def subscript_place(array: Tracer, key: Any) -> int:
    items = parse(array, key)
    return place_of(items, split_items(array, items)[1])


def _advanced_read(array: Tracer, items: list[Any]) -> Tracer:
    items = masks_as_positions(array, items)
    view, subscripts = split_items(array, items)
    place = place_of(items, subscripts)
    node = gather(view, subscripts, place, axis_labels(items, subscripts))
    if not node.shape:
        return new_result(node)
    result = Tracer(Storage(node, contiguous=len(node.shape) < 2))
    if all(subscript.is_scalar for subscript in subscripts.values()):
        # NumPy's result is a view, at a place that only the data knows.
        advice = "Read with `np.take(x, i, axis=...)`, which always copies."
        doubt_sharing("indexing with an integer that is array data", array, result, advice=advice)
    return result


def axis_labels(items: list[Any], subscripts: dict[int, Tracer]) -> dict[int, int]:
    """The number by which the user knows each axis that an array indexes."""
    indexed = [item for item in items if _axes_used(item)]
    return dict(zip(subscripts, (k for k, x in enumerate(indexed) if isinstance(x, Tracer)), strict=True))


def place_of(items: list[Any], subscripts: dict[int, Tracer]) -> int:
    """How many of the result's axes come before those of the subscripts."""
    # Beside an array, an integer counts as one. If these all stand together, their axes stay in place.
    marked = [k for k, x in enumerate(items) if not (x is None or x is Ellipsis or isinstance(x, slice))]
    return min(subscripts) if marked[-1] - marked[0] == len(marked) - 1 else 0


def masks_as_positions(array: Tracer, items: list[Any]) -> list[Any]:
    replaced: list[Any] = []
    axis = 0
    for item in items:
        if is_mask(item):
            if not item.ndim:
                raise NoGraphForm(
                    explain("a single bool as an index cannot be compiled", "Use an int or None.")
                )
            require_mask_fits(item, array.dims[axis : axis + item.ndim])
            for axis_at, line in enumerate(nonzero(item), axis):
                replaced.append(known_below(dense(line), array.dims[axis_at]))
        else:
            replaced.append(item)
        axis += _axes_used(item)
    return replaced


@implements(np.nonzero, np.ndarray.nonzero)
def nonzero(a: Any) -> tuple[Any, ...]:
    array = as_array(a)
    if Provenance.DATA not in array.origin:
        return tuple(map(as_array, np.nonzero(current().evaluator.value(array.node))))
    if not array.ndim:
        raise ValueError(explain("an array of rank 0 has no positions", "Use `np.atleast_1d`."))
    mask = array.astype(BOOL)
    lines = (positions(dim, axis, mask.ndim) for axis, dim in enumerate(mask.dims))
    return tuple(read(broadcast_to(line, mask.shape), mask) for line in lines)


@implements(np.flatnonzero)
def flat_nonzero(a: Any) -> Any:
    return nonzero(as_array(a).ravel())[0]


@implements(np.argwhere)
def where_nonzero(a: Any) -> Any:
    return (
        call(np.stack, nonzero(a), axis=1)
        if as_array(a).ndim
        else call(np.argwhere, as_array(a)[None])[:, :0]
    )


def require_mask_fits(mask: Tracer, dims: Shape) -> None:
    if not shapes_agree(mask.dims, dims):
        have, want = map(current().shapes.show_shape, (mask.dims, dims))
        raise IndexError(explain(f"a boolean index of shape {have} does not match axes of shape {want}"))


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
