"""Arrays of positions and of sample points."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.failures import fail_where
from looptc.frontend.numpy.namespace import has_shape, is_empty, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_dim, as_operand, as_sequence, as_shape, positions
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph.dtypes import INT64


@implements(np.indices, folds=False)
def indices(dimensions: Any, dtype: Any = int, sparse: Any = False) -> Any:
    shape = as_shape(dimensions)
    lines = tuple(positions(dim, axis, len(shape)).astype(dtype) for axis, dim in enumerate(shape))
    if sparse:
        return lines
    return xp.stack([xp.broadcast_to(x, dimensions) for x in lines]) if lines else xp.zeros(0, dtype)


@implements(np.ix_)
def open_mesh(*args: Any) -> tuple[Any, ...]:
    mesh = []
    for axis, given in enumerate(args):
        line = operand(given) if isinstance(given, np.ndarray) or len(given) else xp.zeros(0, INT64)
        if line.ndim != 1:
            raise ShapeError(explain(f"np.ix_ takes vectors, not an array of rank {line.ndim}"))
        line = xp.nonzero(line)[0] if line.dtype.kind == "b" else line
        mesh.append(xp.expand_dims(line, [k for k in range(len(args)) if k != axis]))
    return tuple(mesh)


@implements(np.diag_indices, folds=False)
def diag_indices(n: Any, ndim: Any = 2) -> tuple[Any, ...]:
    return (xp.arange(n),) * int(ndim)


@implements(np.diag_indices_from, folds=False)
def diag_indices_from(arr: Any) -> tuple[Any, ...]:
    array = operand(arr)
    if array.ndim < 2 or not has_shape(array, array.shape[:1] * array.ndim):
        raise ShapeError(explain("np.diag_indices_from needs two or more axes of one extent"))
    return diag_indices(array.shape[0], array.ndim)


def _triangle_indices(is_lower: bool, n: Any, k: Any = 0, m: Any = None) -> Any:
    if all(current().shapes.example(as_dim(size)) is not None for size in (n, k, m) if size is not None):
        raise NoGraphForm(explain("NumPy gives these positions, since Python can then use their number"))
    return xp.nonzero(xp.tri(n, m, k, bool) if is_lower else ~xp.tri(n, m, k - 1, bool))


def _triangle_indices_from(function: Any, arr: Any, k: Any = 0) -> Any:
    if (array := operand(arr)).ndim != 2:
        raise ShapeError(explain(f"a triangle is part of a matrix, not of an array of rank {array.ndim}"))
    return call(function, array.shape[0], k, array.shape[1])


implements(np.tril_indices)(partial(_triangle_indices, True))
implements(np.triu_indices)(partial(_triangle_indices, False))
implements(np.tril_indices_from, folds=False)(partial(_triangle_indices_from, np.tril_indices))
implements(np.triu_indices_from, folds=False)(partial(_triangle_indices_from, np.triu_indices))


@implements(np.fromfunction, folds=False)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*indices(shape, dtype), **kwargs)


def _integers(value: Any) -> Any:
    array = operand(value)
    if array.dtype.kind not in "biu":
        raise TraceError(explain(f"positions are integers, not {array.dtype}"))
    return array.astype(INT64)


def _in_c_order(items: list[Any], order: Any) -> list[Any]:
    if order not in ("C", "F"):
        raise ValueError(explain(f"the order is 'C' or 'F', not {order!r}"))
    return items if order == "C" else items[::-1]


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    rest, parts = _integers(indices), []
    if np.ndim(rest) and not as_sequence(shape):
        raise ValueError(explain("multiple indices are not supported for 0d arrays"))
    for size in reversed(_in_c_order(as_sequence(shape), order)):
        parts.append(rest % size)
        rest = rest // size
    is_outside = (rest != 0) | (xp.prod(as_sequence(shape)) == 0)
    fail_where(is_outside, ValueError, "an index is out of bounds for the shape given to np.unravel_index")
    return tuple(_in_c_order(parts[::-1], order))


@implements(np.ravel_multi_index)
def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Any:
    sizes, flat = as_sequence(dims), 0
    modes = [mode] * len(sizes) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(sizes):
        raise ValueError(explain(f"np.ravel_multi_index needs {len(sizes)} subscripts and modes"))
    for part, size, rule in _in_c_order([*zip(multi_index, sizes, modes, strict=True)], order):
        flat = flat * size + within(_integers(part), size, rule)
    return flat


def within(subscripts: Any, size: Any, mode: Any) -> Any:
    """By NumPy's three modes. A negative subscript does not count from the end."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(explain(f"the modes are 'raise', 'wrap' and 'clip', not {mode!r}"))
    inside = subscripts % size if mode == "wrap" else xp.clip(subscripts, 0, size - 1)
    is_outside = (inside != subscripts) if mode == "raise" else xp.zeros_like(inside, bool)
    if mode == "raise" or is_empty(size):
        fail_where(is_outside | (size == 0), ValueError, "an array of positions has an entry out of range")
    return inside


@implements(np.logspace, folds=False)
def logspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: Any = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: Any = 0,
) -> Any:
    exponents = xp.linspace(start, stop, num, endpoint, axis=axis)
    if xp.ndim(base):
        raise NoGraphForm(explain("np.logspace with several bases cannot be compiled", "Use `np.power`."))
    result = xp.power(as_operand(base), exponents)
    return result if dtype is None else result.astype(dtype)


@implements(np.geomspace)
def geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    first, last = operand(start), operand(stop)
    dtype = np.result_type(first.dtype, last.dtype, np.float64)
    if dtype.kind == "c":
        raise NoGraphForm(explain("np.geomspace of complex numbers cannot be compiled"))
    fail_where((first == 0) | (last == 0), ValueError, "Geometric sequence cannot include zero")
    sign = xp.sign(first.astype(dtype))
    values = sign * xp.logspace(xp.log10(first / sign), xp.log10(last / sign), num, endpoint)
    # The ends are exact.
    step = positions(values.dims[0], 0, values.ndim)
    values = xp.where(xp.equal(step, num - 1), last, values) if endpoint else values
    return xp.where(xp.equal(step, 0), first, values)


@implements(np.vander)
def vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    points = operand(x)
    if points.ndim != 1:
        raise ShapeError(explain(f"np.vander takes a vector, not an array of rank {points.ndim}"))
    points = points.astype(np.promote_types(points.dtype, INT64))
    factors = xp.where(xp.arange(points.shape[0] if N is None else N) > 0, points[:, None], 1)
    powers = xp.cumprod(factors, axis=1)
    return powers if increasing else powers[:, ::-1].copy()
