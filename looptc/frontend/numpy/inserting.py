"""Functions that write at positions or through a mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.gathers import as_subscript, axis_of_subscripts
from looptc.frontend.numpy.grids import within
from looptc.frontend.numpy.namespace import is_empty, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.operands import positions
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BOOL, INT64


@implements(np.put_along_axis, folds=False)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: Any) -> None:
    array, subscript = operand(arr), as_subscript(indices)
    if axis is None:
        array, axis = _flat_view(array), 0
    axis = axis_of_subscripts("put_along_axis", array, subscript, axis)
    key = (subscript if k == axis else positions(dim, k, array.ndim) for k, dim in enumerate(array.dims))
    array[tuple(key)] = values


def _flat_view(array: Any) -> Any:
    if array.ndim > 1:
        raise NoGraphForm(explain("np.put_along_axis over several axes cannot be compiled", "Use `np.put`."))
    return array.reshape(-1)


@implements(np.put, np.ndarray.put, folds=False)
def put(a: Any, ind: Any, v: Any, mode: Any = "raise") -> None:
    array, subscripts = operand(a), operand(as_subscript(ind)).astype(INT64).flatten()
    values = xp.array(v, array.dtype).flatten()
    if not is_empty(values.size):
        flat = array if array.ndim == 1 else array.flatten()
        at = subscripts if mode == "raise" else within(subscripts, flat.size, mode)
        flat[at] = xp.resize(values, subscripts.shape)
        array[...] = flat.reshape(array.shape)


def _with_mask_and_fills(target: Any, mask: Any, values: Any) -> tuple[Any, Any, Any]:
    array = operand(target)
    flags = operand(mask).astype(BOOL).reshape(array.shape)
    if isinstance(values, np.ndarray) and not np.can_cast(values.dtype, array.dtype):
        raise TraceError(explain(f"{values.dtype} cannot be cast to {array.dtype} with casting 'safe'"))
    return array, flags, xp.array(values, array.dtype)


@implements(np.putmask, folds=False)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    array, flags, fills = _with_mask_and_fills(a, mask, values)
    if not is_empty(fills.size):
        is_plain = not fills.ndim or fills.dims == array.dims
        xp.copyto(array, fills if is_plain else xp.resize(fills, array.shape), where=flags)


@implements(np.place, folds=False)
def place(arr: Any, mask: Any, vals: Any) -> None:
    array, flags, fills = _with_mask_and_fills(arr, mask, vals)
    if is_empty(fills.size):
        fail_where(flags, ValueError, "Cannot insert from an empty array!")
    else:
        turns = xp.cumsum(flags).reshape(array.shape) - 1
        xp.copyto(array, xp.take(fills.flatten(), turns, mode="wrap"), where=flags)
