"""`np.apply_along_axis`, as a compiled loop around the user's function."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.operands import as_axis
from looptc.frontend.tracer.routines import routine


def _unravelled(flat: Any, shape: tuple[Any, ...]) -> tuple[Any, ...]:
    return (*_unravelled(flat // shape[-1], shape[:-1]), flat % shape[-1]) if len(shape) > 1 else (flat,)


@routine
def _for_each_row(function: Any, rows: Any, args: Any, kwargs: Any) -> Any:
    """The first row's result gives the type and the shape of the others."""
    batch = rows.shape[:-1]
    first = np.asarray(function(rows[(0,) * len(batch) + (...,)], *args, **kwargs))
    results = np.empty((*batch, *first.shape), first.dtype)
    results[(0,) * len(batch)] = first
    for k in range(1, prod(batch)):
        results[_unravelled(k, batch)] = np.asarray(function(rows[_unravelled(k, batch)], *args, **kwargs))
    return results


@implements(np.apply_along_axis, folds=False)
def apply_along_axis(func1d: Any, axis: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    array = operand(arr)
    rows = xp.moveaxis(array, place := as_axis(axis, array.ndim), -1)
    fail_where(xp.equal(prod(rows.shape[:-1]), 0), ValueError, "np.apply_along_axis needs at least one row")
    results = _for_each_row(func1d, rows, args, kwargs)
    own = range(array.ndim - 1, results.ndim)
    return xp.moveaxis(results, [*own], [place + k for k in range(len(own))])
