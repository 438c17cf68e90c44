"""The NumPy that routines are written in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.operands import as_array, as_dim, map_nested
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.traced import NoGraphForm, call


class _Namespace:
    """Traces a call even if no operand is an array, so that `xp.arange(n)` keeps `n` symbolic."""

    def __getattr__(self, name: str) -> Any:
        return partial(call, getattr(np, name))


xp: Any = _Namespace()


def operand(value: Any) -> Any:
    """`as_array`, typed so that it takes NumPy's operators and methods."""
    return as_array(value)


def inexact(value: Any) -> Any:
    """The operand, with bools and integers as float64."""
    array = operand(value)
    return array if array.dtype.kind in "fc" else array.astype(np.float64)


def is_empty(size: Any) -> bool:
    """Whether a count is 0. With no example to go by, it is not."""
    shapes, count = current().shapes, as_dim(size)
    return shapes.decide(count, "==", 0) if shapes.is_scoped(count) else not shapes.presume(count, ">=", 1)


def has_shape(array: Any, shape: Sequence[Any]) -> bool:
    return shapes_agree(array.dims, tuple(map(as_dim, shape)))


def squared_magnitude(array: Any) -> Any:
    return array.real * array.real + array.imag * array.imag if array.dtype.kind == "c" else array * array


def conjugated(array: Any) -> Any:
    return xp.conjugate(array) if array.dtype.kind == "c" else array


def known(value: Any, use: str) -> Any:
    """An argument that decides the result's size, as real numbers and arrays."""

    def real(item: Any) -> Any:
        if isinstance(item, Tracer) and Provenance.DATA in item.origin:
            cause = f"{use} that are array data give a result whose size depends on the data"
            raise NoGraphForm(explain(cause, "Give constants, or keep the shape and choose with `np.where`."))
        return current().evaluator.value(item.node) if isinstance(item, Tracer) else concrete_number(item)

    return map_nested(real, value)


def as_vector(value: Any, name: str) -> Any:
    array = operand(value)
    if array.ndim != 1:
        raise ShapeError(explain(f"`{name}` must be a vector, not an array of rank {array.ndim}"))
    return array
