"""Calls with bfloat16, which `ml_dtypes` adds to NumPy. NumPy does not count it among its floats.

Ufuncs follow its loops, and functions that only move elements take it as they do any type. Reductions and
products are taken in float32. All else is refused, since NumPy's own code treats the type in many ways.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_operand, map_nested, result_type
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.dtypes import BFLOAT16, FLOAT32
from looptc.graph.views import BitCast
from looptc.support.walk import nested_values


def _named(names: str) -> set[Any]:
    """NumPy's functions and the array's methods."""
    return {
        getattr(owner, name) for name in names.split() for owner in (np, np.ndarray) if hasattr(owner, name)
    }


_MOVING = {operator.getitem, operator.setitem, operator.pow, BFLOAT16.type} | _named(
    "array asarray ascontiguousarray astype copy view fill where zeros ones empty full zeros_like ones_like "
    "empty_like full_like shape ndim size reshape ravel flatten transpose permute_dims matrix_transpose "
    "swapaxes moveaxis squeeze expand_dims broadcast_to concatenate stack hstack vstack split unstack flip "
    "roll repeat tile take take_along_axis diagonal tril triu pad"
)
# These give bfloat16 if that is the common type of their operands.
_ROUNDED = _named("sum mean var std prod max min amax amin cumsum dot tensordot outer")
_WIDENED = _ROUNDED | _named("matmul argmax argmin any all")


def has_bfloat16(values: Any) -> bool:
    return any(map(_is_bfloat16, nested_values(values)))


def _is_bfloat16(value: Any) -> bool:
    """To ask a traced array for its type would read it, and one of a subclass may have to decide on it."""
    if type(value) is Tracer:
        casts = [view.dtype for view in value.view_ops if isinstance(view, BitCast)]
        return bool([value.storage.source.dtype, *casts][-1] == BFLOAT16)
    return type(value) is BFLOAT16.type or (type(value) is np.ndarray and value.dtype == BFLOAT16)


def takes_bfloat16(function: Any) -> bool:
    """Whether the function's own implementation is right for it."""
    if isinstance(function, np.ufunc):
        return function.signature is None and function not in (np.nextafter, np.spacing)
    return function in _MOVING or (isinstance(function, type) and issubclass(function, np.generic))


def refusal(name: str) -> NoGraphForm:
    advice = "Convert with `.astype(np.float32)`, which is fused with its neighbours."
    return NoGraphForm(explain(f"{name} of bfloat16 cannot be compiled", advice))


def call_in_float32(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], trace_call: Callable[..., Any]
) -> Any:
    """None if the function is not one of those that accumulate."""
    has_type = any(x is not None and not isinstance(x, int | tuple | list) for x in kwargs.values())
    if function not in _WIDENED or has_type:
        return None
    count = 2 if function.__name__ in ("dot", "tensordot", "outer", "matmul") else 1
    if not all(isinstance(x, int | tuple | list | None) for x in args[count:]):
        return None

    def widened(value: Any) -> Any:
        if not has_bfloat16([value]):
            return value
        array = as_operand(value)
        return new_result(current().builder.cast(array.node, FLOAT32), array)

    result = trace_call(function, map_nested(widened, tuple(args)), kwargs)
    if function in _ROUNDED and isinstance(result, Tracer):
        return result.astype(result_type(*map(as_operand, args[:count])))
    return result
