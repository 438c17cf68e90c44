"""`lt.compute`, `lt.reduce_axis` and the reductions over such axes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain, user_location
from looptc.frontend.compute.arrays import whole_array
from looptc.frontend.compute.calls import Axis, Expression, RecordedCall, arguments_of
from looptc.frontend.compute.elements import IndexedValue, expression_of
from looptc.frontend.compute.plain import evaluate, with_tables
from looptc.frontend.compute.tensors import Replay, Size, Tensor, dimension, rehearse
from looptc.frontend.numpy import reductions
from looptc.frontend.python.capture import Capture
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current, is_tracing
from looptc.frontend.tracer.scalars import SymbolicInt
from looptc.support.settings import is_disabled

_inside_compute: ContextVar[bool] = ContextVar("looptc_compute", default=False)


def compute(shape: Any, fn: Callable[..., Any], name: str | None = None) -> Any:
    """The array whose element is `fn(i, j, ...)`.

    Args:
        shape: The extents: ints, names of dimensions, or arithmetic on `A.shape[0]`.
        fn: Takes one index for each axis. It is called once, with symbolic indices.
        name: Keeps the array in a block and loops of its own, which a schedule knows by this name.

    >>> import looptc as lt
    >>> A = lt.tensor(("n",), "float32")
    >>> lt.compute((A.shape[0] - 1,), lambda i: A[i + 1] - A[i], name="step")
    <tensor step float32('n - 1',)>
    """
    _check_name(name)
    extents = shape if isinstance(shape, tuple | list) else (shape,)
    sizes = [_extent(extent) for extent in extents]
    axes = list(map(Axis, sizes, _index_names(fn, len(sizes))))
    _name_reduce_axes(fn)
    function = current().part(Capture).wrap(fn) if is_tracing() else with_tables(fn)
    token = _inside_compute.set(True)
    try:
        root = expression_of(function(*map(IndexedValue, axes)))
    finally:
        _inside_compute.reset(token)
    return _array(root, axes, name)


def reduce_axis(extent: Any, name: str | None = None) -> Any:
    """An index from 0 up to `extent`, for `lt.sum`, `lt.prod`, `lt.max` or `lt.min` to run over.

    >>> import looptc as lt
    >>> A, k = lt.tensor(("n", 8), "float32"), lt.reduce_axis(8)
    >>> lt.compute(("n",), lambda i: lt.sum(A[i, k], axis=k)).shape
    ('n',)
    """
    _check_name(name)
    return IndexedValue(Axis(_extent(extent), name, reduces=True))


def sum(element: Any, axis: Any, dtype: Any = None) -> Any:
    """The sum of `element` over an `lt.reduce_axis` or a tuple of them, in `dtype` or that of `np.sum`."""
    return _reduce(np.add, element, axis, dtype)


def prod(element: Any, axis: Any, dtype: Any = None) -> Any:
    """The product of `element` over an `lt.reduce_axis` or a tuple of them, in `dtype` or `np.prod`'s."""
    return _reduce(np.multiply, element, axis, dtype)


def max(element: Any, axis: Any) -> Any:
    """The largest value of `element` over an `lt.reduce_axis` or a tuple of them. None may be empty."""
    return _reduce(np.maximum, element, axis)


def min(element: Any, axis: Any) -> Any:
    """The smallest value of `element` over an `lt.reduce_axis` or a tuple of them. None may be empty."""
    return _reduce(np.minimum, element, axis)


def _reduce(ufunc: np.ufunc, element: Any, axis: Any, dtype: Any = None) -> Any:
    axes = tuple(map(_reduced_axis, axis if isinstance(axis, tuple | list) else (axis,)))
    if len(set(axes)) < len(axes):
        raise ShapeError(explain("an axis of the reduction is repeated", "Give each axis once."))
    options = {} if dtype is None else {"dtype": np.dtype(dtype)}
    reduction = RecordedCall(
        reductions.reduce, (ufunc, expression_of(element)), options, user_location(), axes
    )
    return IndexedValue(reduction) if reduction.axes or _inside_compute.get() else _array(reduction, [], None)


def _reduced_axis(axis: Any) -> Axis:
    expression = expression_of(axis) if isinstance(axis, IndexedValue) else None
    if not (isinstance(expression, Axis) and expression.reduces):
        advice = (
            "Make the axis with `lt.reduce_axis(extent)`. To reduce a whole array, use NumPy's functions."
        )
        raise TraceError(explain(f"`axis` must be an `lt.reduce_axis`, but is {axis!r}", advice))
    return expression


def _array(root: Expression, axes: Sequence[Axis], name: str | None) -> Any:
    recipe = RecordedCall(whole_array, (root, name), {}, user_location(), tuple(axes))
    for axis in recipe.axes:
        if axis.reduces:
            cause = f"the reduce axis {f'`{axis.name}` ' if axis.name else ''}is used, but never reduced"
            raise TraceError(explain(cause, "Put what depends on it inside `lt.sum(..., axis=k)`."))
        cause = "an index of another `lt.compute` is used"
        raise TraceError(explain(cause, "Give the inner array an axis for it, and make it outside."))
    if is_tracing():
        return Replay({}).resolve(recipe)
    if is_disabled() and not any(isinstance(value, Tensor | Size) for value in arguments_of(recipe)):
        return evaluate(recipe)
    return rehearse(recipe, name)


def _extent(extent: Any) -> Any:
    if isinstance(extent, IndexedValue):
        advice = "Run over the largest extent, and leave terms out with `np.where(k <= i, term, 0)`."
        raise TraceError(explain("an extent cannot depend on an index or an element", advice))
    return extent if isinstance(extent, SymbolicInt | Tracer) else dimension(extent)


def _check_name(name: Any) -> None:
    if name is not None and not (isinstance(name, str) and name):
        raise TraceError(explain(f"the name {name!r} is not a word", 'Give one such as "blur", or none.'))


def _name_reduce_axes(function: Any) -> None:
    """One that has no name takes that of the variable in which the function finds it."""
    with suppress(TypeError, ValueError):  # It is not a plain function, or a variable has no value yet.
        found = inspect.getclosurevars(function)
        for name, value in {**found.globals, **found.nonlocals}.items():
            if type(value) is IndexedValue and isinstance(axis := expression_of(value), Axis):
                vars(axis)["name"] = axis.name or name


def _index_names(function: Any, rank: int) -> list[str | None]:
    """What the function calls its indices. It must take that many."""
    advice = "Give a function of one index for each axis, such as `lambda i, j: A[j, i]`."
    if not callable(function):
        raise TraceError(explain(f"`lt.compute` takes a function, but got {function!r}", advice))
    with suppress(ValueError):  # A built-in function may have no signature.
        signature = inspect.signature(function)
        try:
            bound = signature.bind(*range(rank)).arguments
        except TypeError:
            cause = f"the shape has {rank} axes, but the function takes {signature}"
            raise TraceError(explain(cause, advice)) from None
        return [next((name for name, at in bound.items() if at == k), None) for k in range(rank)]
    return [None] * rank
