"""Turns what the user passed to a NumPy function into arrays, nodes, sizes and axes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from looptc.errors import EffectError, IntOverflow, ShapeError, TraceError, explain
from looptc.frontend.tracer.array import Tracer, new_array, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.positions import data_integer, data_size
from looptc.frontend.tracer.scalars import (
    OUTGROWN,
    DataInt,
    SymbolicBool,
    SymbolicInt,
    SymbolicNumber,
    is_run_time,
    number_node,
    python_int,
)
from looptc.frontend.tracer.stand_ins import ObjectStandIn, real_object
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import NoGraphForm, Traced, call
from looptc.graph import nodes
from looptc.graph.dtypes import FLOAT64, INT64, is_float, is_supported, supported
from looptc.graph.nodes import DType, NDArray, Node
from looptc.support.walk import nested_values
from looptc.symbolic.dims import Dim, Shape
from looptc.symbolic.index import Index

_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


def map_nested(function: Callable[[Any], Any], value: Any) -> Any:
    kind = type(value)
    if issubclass(kind, (tuple, list)):
        items = [map_nested(function, item) for item in value]
        if all(map(operator.is_, items, value)):
            return value
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    if kind is dict:
        return {key: map_nested(function, item) for key, item in value.items()}
    if kind is slice:
        return slice(*map_nested(function, (value.start, value.stop, value.step)))
    return function(value)


def has_traced(value: Any) -> bool:
    return any(isinstance(item, Traced) for item in nested_values(value))


def refuse_objects(values: Any) -> None:
    """NumPy would look into them, and nothing would guard what it found."""
    for value in nested_values(values):
        if isinstance(real_object(value), ObjectStandIn):
            cause = f"NumPy is given a {value.__class__.__name__}, which cannot be compiled"
            raise EffectError(explain(cause, "Convert it with `np.asarray` before the call."))


def refuse_subclass(array: NDArray, subject: str) -> None:
    if type(array) is not np.ndarray:
        cause = f"{subject} is a {type(array).__name__}, and subclasses of ndarray cannot be compiled"
        advice = "Convert it with `np.asarray` before the call. Give a mask as an array of its own."
        raise TraceError(explain(cause, advice))


def can_capture(array: Any) -> bool:
    return type(array) is np.ndarray and is_supported(array.dtype.newbyteorder("="))


def captured_array(array: NDArray) -> Tracer:
    """An array from outside the function. It is read once, and never written."""
    refuse_subclass(array, "a captured array")
    supported(array.dtype.newbyteorder("="), "an array")
    storage = Storage(array, array.flags.c_contiguous, home=current().builder.root)
    storage.forbid_writes(
        "this writes to a captured array, which is a constant of the compiled code",
        "Pass the array as an argument, or write to an `np.array(...)` copy of it.",
    )
    captured = Tracer(storage)
    captured.scope = storage.home
    return captured


def as_array(value: Any) -> Tracer:
    """`np.asarray`, but a scalar stays one. A Python number is no longer weak."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, SymbolicNumber):
        return new_result(number_node(value))
    if isinstance(value, np.ndarray):
        return captured_array(value)
    if isinstance(value, tuple | list) and has_traced(value):
        return new_array(call(np.stack, [as_array(item) for item in value]).node)
    refuse_objects([value])
    if not isinstance(value, np.generic) and hasattr(type(value), "__array_ufunc__"):
        cause = f"a {type(value).__name__} has arithmetic of its own, which cannot be compiled"
        raise TraceError(explain(cause, "Convert it with `np.asarray`."))
    array = np.asarray(value)
    as_dtype(array.dtype, f"an operand ({type(value).__name__})")
    return new_result(current().builder.constant(array))


def as_dtype(dtype: Any, subject: str = "the result") -> DType:
    try:
        return supported(np.dtype(dtype), subject)
    except TraceError as error:
        raise NoGraphForm(*error.args) from None


def is_weak(value: Any) -> bool:
    """Whether it is a Python int, float or complex, which takes the type of the array beside it."""
    return type(value) in (int, float, complex) or (
        isinstance(value, SymbolicNumber) and type(value) is not SymbolicBool
    )


def as_operand(value: Any) -> Any:
    """A weak scalar as it is, and anything else as an array."""
    return value if is_weak(value) else as_array(value)


def for_unsafe_cast(value: Any) -> Any:
    """NumPy casts a Python float or complex as it casts an array, so one that does not fit is no error."""
    return as_array(value) if isinstance(value, float | complex) else value


def result_type(*operands: Any) -> DType:
    return np.result_type(*(x.__class__(0) if is_weak(x) else x.dtype for x in operands))


def node_of_type(operand: Any, dtype: DType) -> Node:
    """An operand's value in `dtype`. A Python int that does not fit is an OverflowError, as in NumPy."""
    builder = current().builder
    if isinstance(operand, Tracer):
        return builder.cast(operand.node, dtype)
    if isinstance(operand, complex) and dtype.kind not in "bc":
        raise TraceError(
            explain(f"a Python complex cannot become a {dtype}", "Take its `.real` or its `abs`.")
        )
    if isinstance(operand, DataInt):
        return narrowed(operand.node, dtype)
    if isinstance(operand, SymbolicInt) and dtype.kind in "iu" and not int_fits(operand, dtype):
        if is_run_time(operand) or builder.scope.is_conditional:
            return narrowed(number_node(operand), dtype)
        operand = operand.concrete()
    if isinstance(operand, SymbolicNumber):
        return builder.cast(number_node(operand), dtype)
    try:
        return builder.literal(_number_of_type(operand, dtype))
    except OverflowError:
        cause = f"Python integer {operand} out of bounds for {dtype}"
        raise OverflowError(explain(cause, "Convert the array to a wider type with `.astype`.")) from None


def as_python_int(node: Node) -> Node:
    """`int` of a real scalar, as an int64."""
    builder = current().builder
    result = builder.cast(node, INT64)
    if is_float(node.dtype):
        wide = builder.cast(node, np.result_type(node.dtype, np.float32))
        is_large = builder.apply("greater_equal", builder.apply("absolute", wide), 2**63)
        builder.fail_if(
            builder.apply("isnan", wide), ValueError, explain("cannot convert float NaN to integer")
        )
        builder.fail_if(is_large, IntOverflow, explain("a float is too large for an int of 64 bits"))
    elif node.dtype == np.uint64:
        builder.fail_if(builder.apply("less", result, 0), IntOverflow, explain(OUTGROWN))
    return result


def narrowed(node: Node, dtype: DType) -> Node:
    """A Python int, held as an int64, in `dtype`. If it does not fit, the call raises an OverflowError."""
    builder = current().builder
    result = builder.cast(node, dtype)
    if dtype.kind in "iu" and dtype != INT64:
        if dtype.itemsize == INT64.itemsize:
            is_lost = builder.apply("less", node, 0)
        else:
            is_lost = builder.apply("not_equal", builder.cast(result, INT64), node)
        cause = f"Python integer out of bounds for {dtype}"
        advice = "Convert the array to a wider type with `.astype`."
        builder.fail_if(is_lost, IntOverflow, explain(cause, advice))
    return result


def _number_of_type(number: complex, dtype: DType) -> np.generic:
    with np.errstate(over="ignore") if abs(number) > _LARGEST_FLOAT16 else nullcontext():
        converted: np.generic = np.array([number], dtype)[0]
    return converted


def int_fits(value: int | SymbolicInt, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    if not isinstance(value, SymbolicInt):
        return limits.min <= value <= limits.max
    shapes, dim = current().shapes, value.dim
    if shapes.is_scoped(dim):
        return dtype == INT64 or (shapes.ensure(dim - limits.min) and shapes.ensure(limits.max - dim))
    atom = Index.of(dim).atom
    is_int_argument = isinstance(atom, str) and atom not in shapes.sizes
    low, high = (-(2**31), 2**31 - 1) if is_int_argument else (-(2**63), 2**63 - 1)
    return (limits.min <= low or shapes.presume(dim, ">=", limits.min)) and (
        limits.max >= high or shapes.presume(limits.max, ">=", dim)
    )


def size_as(dim: Dim, dtype: DType) -> Tracer:
    """A size as a NumPy scalar."""
    builder = current().builder
    if isinstance(dim, int):
        return new_result(builder.literal(np.int64(dim).astype(dtype)))
    return new_result(builder.cast(builder.size_value(dim), dtype))


def float_type(dtype: DType) -> DType:
    """The type in which NumPy takes a mean or a norm."""
    return dtype if dtype.kind in "fc" else FLOAT64


def as_dim(value: Any) -> Dim:
    """An integer, which stays symbolic if it can."""
    if isinstance(value, SymbolicInt):
        return value.dim
    if isinstance(value, DataInt) and value.as_size:
        return value.as_size()
    if hasattr(type(value), "python_side") and value.dtype.kind in "iu":
        value = new_result(value.value_in(INT64))
    if isinstance(value, Tracer) and isinstance(value.node.operation, nodes.SizeValue):
        return current().shapes.simplify(value.node.operation.value)
    if (node := data_integer(value)) is not None:
        return data_size(node)
    try:
        return operator.index(value)
    except TraceError:
        raise
    except TypeError:
        cause = f"an integer is needed, not a {value.__class__.__name__}"
        raise TraceError(explain(cause, "Sizes, axes and subscripts are ints; divide with `//`.")) from None


def up_to(value: Any, most: Any) -> Any:
    """An int64 that is sure to lie in `[0, most]`, as a size or a subscript that needs no check."""
    return python_int(current().builder.let(as_array(value).node, "position", 0, as_dim(most)))


def as_int(value: Any) -> int:
    return current().shapes.concrete(as_dim(value))


def is_sequence(value: Any) -> bool:
    return value.ndim > 0 if isinstance(value, np.ndarray) else isinstance(value, tuple | list | range)


def as_sequence(value: Any) -> list[Any]:
    """The items of an argument that may be one number or several."""
    return list(value) if is_sequence(value) else [value]


def as_shape(value: Any) -> Shape:
    shapes = current().shapes
    shape = tuple(map(as_dim, as_sequence(value)))
    if current().builder.scope.is_conditional:
        # The examples cannot speak for a path that they may not take.
        for dim in shape:
            shapes.demand(dim, ShapeError, explain("a shape has a negative dimension"))
    elif not all(shapes.presume(dim, ">=", 0) for dim in shape):
        cause = f"the shape {shapes.show_shape(shape)} has a negative dimension"
        raise ShapeError(explain(cause, "Every dimension must be at least 0."))
    return shape


def as_axis(value: Any, rank: int) -> int:
    axis = as_int(value)
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(explain(f"axis {axis} is out of bounds for array of dimension {rank}"))
    return axis % rank


def as_axes(value: Any, rank: int) -> tuple[int, ...]:
    """None means all of them."""
    if value is None:
        return tuple(range(rank))
    axes = tuple(as_axis(axis, rank) for axis in as_sequence(value))
    if len(set(axes)) < len(axes):
        raise ShapeError(explain(f"an axis is repeated in {axes}", "Give each axis once."))
    return axes


def positions(extent: Dim, axis: int, rank: int) -> Tracer:
    """0, 1, 2, ... along one axis, with extent 1 on the others."""
    builder = current().builder
    shape = tuple(extent if k == axis else 1 for k in range(rank))
    return new_array(builder.reshape(builder.iota(extent), shape))


def require_c_order(order: Any, allowed: str = "C") -> None:
    if order is not None and order not in allowed:
        raise NoGraphForm(explain(f"order={order!r} cannot be compiled", "Use C order, and transposes."))


def require_data(*operands: Node) -> None:
    """A standalone node is data, which Python cannot use. So what the tracer can know is left to NumPy."""
    context = current()
    if not (context.call_has_data or context.builder.scope.is_conditional) and not any(
        Provenance.DATA in context.evaluator.origin(node) or None in map(context.shapes.example, node.shape)
        for node in operands
    ):
        raise NoGraphForm(explain("a loop over constants is left to NumPy"))
