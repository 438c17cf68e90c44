"""`Generator.integers` and `RandomState.randint`, which differ only in their kind of rejection."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.random.parameters import converted, error_of, fail_as, python_shape
from looptc.frontend.random.sources import Source, refuse
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.magnitudes import ANY
from looptc.frontend.tracer.operands import as_shape
from looptc.frontend.tracer.scalars import DataInt, SymbolicInt, magnitude_of, python_number
from looptc.frontend.tracer.stand_ins import real_object
from looptc.graph.dtypes import INT64, UINT64
from looptc.graph.nodes import DType
from looptc.graph.samplers import Method
from looptc.symbolic.dims import Shape, element_count


def integers(
    source: Source, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: Any = False
) -> Any:
    return _bounded("lemire", source, low, high, size, real_object(dtype), bool(endpoint))


def randint(source: Source, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
    return _bounded("masked", source, low, high, size, real_object(dtype), endpoint=False)


def _bounded(
    method: Method, source: Source, low: Any, high: Any, size: Any, kind: Any, endpoint: bool
) -> Any:
    low, high = (0, low) if high is None else (low, high)
    low, high = (int(x) if issubclass(type(x), np.generic | bool | float) else x for x in (low, high))
    dtype, shape = np.dtype(kind), None if size is None else as_shape(size)
    if dtype.kind not in "biu" or not dtype.isnative:
        refuse(f"a draw of integers of type {dtype}")
    if shape is not None and 0 in shape:
        return xp.empty(python_shape(shape), dtype)
    bound: Any = None
    if type(low) is type(high) is int and _is_valid(low, high, dtype, endpoint):
        first, span = np.uint64(low % 2**64), np.uint64(high - low - (not endpoint))
        bound = high + endpoint if low >= 0 and high < 2**60 else None
    else:
        if type(low) is int and low >= 0 and isinstance(high, SymbolicInt):
            bound = high.dim + endpoint
            if not current().shapes.ensure(bound - 1 - low):
                bound = None
        first, span, shape = _checked(low, high, shape, dtype, endpoint)
    bits = 1 if dtype.kind == "b" else min(8 * dtype.itemsize, 32)
    drawn = operand((source.draw(method, shape, UINT64, span, bits=bits) + first).astype(dtype))
    if bound is not None and dtype == INT64:
        current().bounds[drawn.node] = bound
    if shape is not None:
        return xp.asarray(drawn)
    if kind is int:
        are_ints = not any(isinstance(x, Tracer) for x in (low, high))
        return DataInt(drawn.node, magnitude_of(low) | magnitude_of(high) if are_ints else ANY)
    return python_number(drawn.node) if kind is bool else drawn


def _limits(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _is_valid(low: int, high: int, dtype: DType, endpoint: bool) -> bool:
    least, most = _limits(dtype)
    return least <= low <= high - (not endpoint) <= most


def _checked(
    low: Any, high: Any, shape: Shape | None, dtype: DType, endpoint: bool
) -> tuple[Any, Any, Shape | None]:
    """The first integer and the span, as uint64s, and the result's shape."""
    scratch, (least, most) = np.random.default_rng(0), _limits(dtype)
    if type(low) is type(high) is int and shape is None:
        error, text = error_of(scratch.integers, low, high, None, dtype, endpoint)
        raise current().builder.fail(error, explain(text))
    low, high = converted(low, INT64), converted(high, INT64)
    is_wanted = True if shape is None else python_shape((element_count(shape),))[0] > 0
    if shape is None and (low.ndim or high.ndim):
        shape = as_shape(xp.broadcast_shapes(low.shape, high.shape))
    is_empty = high < low if endpoint else high <= low
    last, starts_at_0 = high - (not endpoint), ~xp.any(low != 0)
    checks = [(low < least, (least - 1, 1))] if least > -(2**63) else []
    checks += [((last > most) & ~is_empty, (0, most + 2))] if most < 2**63 - 1 else []
    checks += [(is_empty & starts_at_0, (0, -1)), (is_empty & ~starts_at_0, (1, 0))]
    for is_bad, (first, second) in checks:
        like = np.array(first, ndmin=min(low.ndim + high.ndim, 1))
        fail_as(is_bad & is_wanted, scratch.integers, like, second, None, dtype, endpoint)
    return low.astype(UINT64), (last - low).astype(UINT64), shape
