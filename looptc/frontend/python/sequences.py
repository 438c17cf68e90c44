"""What a `for` can run over as a compiled loop: ranges and arrays, also reversed, enumerated or zipped."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.flow.births import FEW_TRIPS
from looptc.frontend.flow.counted import Counted
from looptc.frontend.python.yielding import can_inline
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.flat import Flat
from looptc.frontend.tracer.lessons import Lessons
from looptc.frontend.tracer.magnitudes import Magnitude
from looptc.frontend.tracer.operands import as_array, as_dim, can_capture
from looptc.frontend.tracer.routines import routine
from looptc.frontend.tracer.scalars import DataInt, SymbolicBool, number_node, python_int
from looptc.symbolic.dims import element_count, floor_divide, normalise


def as_counted(value: Any) -> Counted | None:
    if isinstance(value, Counted):
        return value
    if isinstance(value, Collection):
        counted: Counted = value.counted()
        return counted
    if type(value) is range:
        return _range(value.start, value.stop, value.step)
    if type(value) is Flat:
        value = value.elements()
    if not (isinstance(value, Tracer) or can_capture(value)):
        return None
    array = as_array(value)
    if not array.ndim:
        raise TraceError(explain("a loop cannot run over an array of rank 0", "Loop over `range` of it."))
    return Counted(0, array.dims[0], array.__getitem__)


def is_left_to_python(counted: Counted, most: int = FEW_TRIPS) -> bool:
    """Whether a comprehension or a built-in function should go through it while tracing."""
    shapes, lessons = current().shapes, current().part(Lessons)
    length = None if counted.goes_on else shapes.simplify(normalise(counted.stop - counted.start))
    if isinstance(length, int) and length <= most and not shapes.is_scoped(counted.start):
        return True
    lessons.was_used = True
    return lessons.is_plain


def as_plain(value: Any) -> Any:
    return value.plain() if isinstance(value, Counted) and value.plain else value


def counting_call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A call of one of `COUNTING`."""
    result = COUNTING[function](*args, **kwargs)
    if not isinstance(result, Counted):
        return result
    return replace(result, plain=lambda: function(*map(as_plain, args), **kwargs), is_range=function is range)


def _range(*bounds: Any) -> Counted:
    if not 1 <= len(bounds) <= 3:
        raise TraceError(explain(f"`range` takes 1 to 3 arguments, not {len(bounds)}"))
    shapes = current().shapes
    dims = [*map(as_dim, bounds)]
    start, stop, step = (0, dims[0], 1) if len(dims) == 1 else (*dims, 1)[:3]
    if shapes.example(step) is not None:
        step = shapes.concrete(step)  # A constant step keeps subscripts affine.
    first, stride = python_int(start), python_int(step)
    is_zero = stride == 0
    message = explain("the step of `range` must not be zero")
    if isinstance(is_zero, SymbolicBool):
        current().builder.fail_if(number_node(is_zero), ValueError, message)
    elif is_zero:
        raise current().builder.fail(ValueError, message)
    if not isinstance(step, int):
        distance: Any = DataInt(current().builder.size_value(start - stop), Magnitude.of(start - stop))
        count = -(distance // stride)
        return Counted(0, as_dim(count), lambda counter: first + counter * stride)
    if step == 1:
        return Counted(start, stop, lambda counter: counter)
    span = normalise(stop - start if step > 0 else start - stop)
    return Counted(0, floor_divide(span + abs(step) - 1, abs(step)), lambda counter: first + counter * step)


def _reversed(sequence: Any, /) -> Any:
    counted = as_counted(sequence)
    if counted is None:
        return reversed(sequence)
    last = python_int(counted.stop - 1)
    return Counted(0, counted.length, lambda counter: counted.item(last - counter))


@routine
def _numbering(items: Any, number: Any) -> Any:
    for item in items:
        yield number, item
        number += 1


def _enumerate(iterable: Any, start: Any = 0) -> Any:
    counted = as_counted(iterable)
    if can_inline(iterable):
        return _numbering(iterable, start)
    if counted is None:
        return enumerate(iterable, start)
    offset = python_int(as_dim(start) - counted.start)
    return replace(counted, item=lambda counter: (counter + offset, counted.item(counter)))


def _zip(*iterables: Any, strict: bool = False) -> Any:
    parts = [counted for counted in map(as_counted, iterables) if counted is not None]
    if len(parts) < max(len(iterables), 1):
        return zip(*iterables, strict=strict)
    shapes = current().shapes
    lengths = [part.length for part in parts]
    if strict and not all(shapes.presume(length, "==", lengths[0]) for length in lengths):
        raise current().builder.fail(ValueError, explain("the arguments of `zip` differ in length"))
    return Counted(0, reduce(shapes.minimum, lengths), lambda counter: tuple(x.at(counter) for x in parts))


def _ndindex(*shape: Any) -> Counted:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    dims = [*map(as_dim, extents)]
    for dim in dims:
        current().shapes.demand(dim, ValueError, explain("negative dimensions are not allowed"))

    def item(counter: Any) -> tuple[Any, ...]:
        point = []
        for dim in reversed(dims[1:]):
            counter, position = counter // python_int(dim), counter % python_int(dim)
            point.append(position)
        return (counter, *reversed(point))[: len(dims)]

    return Counted(0, element_count(tuple(dims)), item)


def _ndenumerate(arr: Any) -> Counted:
    array = as_array(arr)
    points, vector = _ndindex(array.shape), array.flat.elements()
    return Counted(0, points.stop, lambda counter: (points.item(counter), vector[counter]))


COUNTING: dict[object, Callable[..., Any]] = {
    range: _range,
    reversed: _reversed,
    enumerate: _enumerate,
    zip: _zip,
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
}
