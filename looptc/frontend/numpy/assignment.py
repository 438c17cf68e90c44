"""`x[key] = value`, `ufunc.at`, and the functions that assign."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.boolean_masks import Selected, zero_unless
from looptc.frontend.numpy.gathers import checked_subscript, common_shape
from looptc.frontend.numpy.indexing import (
    Masked,
    axis_labels,
    is_one_mask,
    masks_as_positions,
    parse,
    place_of,
    read,
    split_items,
)
from looptc.frontend.numpy.powers import refuse_negative_exponents
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import moveaxis, reshaped_copy
from looptc.frontend.numpy.ufuncs import loop_for, require_primitive
from looptc.frontend.tracer.array import Tracer, new_array
from looptc.frontend.tracer.broadcasting import stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_dim,
    as_operand,
    as_python_int,
    for_unsafe_cast,
    has_traced,
    is_weak,
    narrowed,
    node_of_type,
    require_data,
    result_type,
)
from looptc.frontend.tracer.positions import data_integer
from looptc.frontend.tracer.scalars import DataInt, SymbolicFloat, is_run_time, number_node, python_int
from looptc.frontend.tracer.traced import NoGraphForm, call
from looptc.graph import nodes
from looptc.graph.dtypes import BOOL
from looptc.graph.nodes import DType, Node
from looptc.support.numpy_changes import AT_KEEPS_NUMBERS_WEAK
from looptc.symbolic.dims import Shape


@implements(operator.setitem, folds=False)
def write(array: Tracer, key: Any, value: Any) -> None:
    array.check_writable()
    items = _with_fixed_steps(array, parse(array, key))
    if isinstance(value, Selected) and is_one_mask(items):
        masked = Masked.of(array, items)
        if not value.has_mask(masked.chosen) or value.ndim - value.axis != masked.values.ndim - masked.place:
            value.refuse()
        _choose(masked, node_of_type(value.values, array.dtype))
    elif not any(isinstance(item, Tracer) for item in items):
        view, _ = split_items(array, items)
        view.write(fitted(_element(value, array.dtype), view.dims))
    else:
        convert = _element if isinstance(value, SymbolicFloat) else assigned_node
        source = value if isinstance(value, Selected) else new_array(convert(value, array.dtype))
        if is_one_mask(items) and _is_uniform(source, masked := Masked.of(array, items)):
            _choose(masked, source.node)
        else:
            _scatter(array, items, source)


def _element(value: Any, dtype: DType) -> Node:
    """NumPy takes `int` of a Python float, and for a signed type of its own scalars too. It must fit."""
    is_scalar = isinstance(value, np.number) and dtype.kind == "i" and not np.can_cast(value.dtype, dtype)
    is_real = is_scalar and value.dtype.kind != "c"
    if is_real or (isinstance(value, SymbolicFloat) and dtype.kind in "iu" and dtype != np.uint64):
        return narrowed(as_python_int(as_array(value).node), dtype)
    return assigned_node(value, dtype)


def _is_uniform(value: Tracer, masked: Masked) -> bool:
    """Whether every element that the mask selects gets the same."""
    shapes, from_end = current().shapes, masked.values.ndim - masked.place
    return value.ndim < from_end or (
        shapes.example(value.dims[-from_end]) == 1 and shapes.require(value.dims[-from_end], "==", 1)
    )


def _choose(masked: Masked, value: Node) -> None:
    """The value has an element for the places that the mask leaves out too."""
    builder, view, axis = current().builder, masked.view, masked.axis
    spread = moveaxis(new_array(fitted(value, masked.values.dims)), masked.place, axis)
    mask = builder.broadcast(masked.mask, view.dims, range(axis, axis + len(masked.mask.shape)))
    choices = reshaped_copy(spread, view.dims).node, view.node
    view.write(builder.apply("where", mask, *choices))


def _with_fixed_steps(array: Tracer, items: list[Any]) -> list[Any]:
    """A write's one slice as an array of positions, if its step changes as the kernel runs."""
    item = items[0] if items and len(items) == array.ndim else None
    others_are_basic = not any(isinstance(other, Tracer) for other in items)
    if not (isinstance(item, slice) and others_are_basic):
        return items
    if not (is_run_time(item.step) or data_integer(item.step) is not None):
        return items
    step: Any = DataInt(current().builder.size_value(as_dim(item.step)))
    message = explain("the step of a slice must be positive if it changes as the function runs")
    current().builder.fail_if(number_node(step < 1), ValueError, message)
    covered = call(np.arange, array.shape[0])[item.start : item.stop]
    count = (python_int(covered.dims[0]) + step - 1) // step
    return [covered[call(np.arange, python_int(as_dim(count))) * step], *items[1:]]


def _scatter(array: Tracer, items: list[Any], value: Tracer, **update: Any) -> None:
    """`update` has the last fields of a `nodes.Scatter`."""
    chosen = _common_selection(items, value)
    items = masks_as_positions(array, [item.values if isinstance(item, Selected) else item for item in items])
    view, subscripts = split_items(array, items)
    place = place_of(items, subscripts)
    common = common_shape([subscript.dims for subscript in subscripts.values()])
    kept = [dim for axis, dim in enumerate(view.dims) if axis not in subscripts]
    if chosen is not None:
        from_end = len(kept) - place + 1
        if isinstance(value, Selected) and value.ndim - value.axis == from_end:
            value = value.values
        elif value.ndim >= from_end and not current().shapes.equal(value.dims[-from_end], 1):
            chosen.refuse()
    builder, flags = current().builder, [] if chosen is None else [chosen.chosen]
    if chosen is not None:
        if not all(builder.shapes.ensure(view.dims[axis] - 1) for axis in subscripts):
            chosen.refuse()
        # The subscripts that are left out may be out of range.
        subscripts = {axis: zero_unless(chosen.chosen, subscript) for axis, subscript in subscripts.items()}
    values = fitted(value.node, (*kept[:place], *common, *kept[place:]))
    require_data(view.node, values, *(subscript.node for subscript in subscripts.values()), *flags)
    view.storage.prepare_write(builder, as_statement=True)
    labels = axis_labels(items, subscripts)
    # A check of its own would be a second pass over the subscripts, so the scatter makes it.
    checked = [
        checked_subscript(x, view.dims[axis], labels[axis], common, verifies=0 in values.shape)
        for axis, x in subscripts.items()
    ]
    data = [stretch(node, common) for node, _ in checked if node is not None]
    if len(data) == len(checked) and 0 not in values.shape:
        numbers = [
            None if is_safe else labels[k] for k, (_, is_safe) in zip(subscripts, checked, strict=True)
        ]
        scatter = nodes.Scatter(tuple(subscripts), place, tuple(numbers), **update)
        view.write(builder.node(scatter, [view.node, values, *data, *flags], view.dims, view.dtype))


def _common_selection(items: list[Any], value: Tracer) -> Selected | None:
    """If one subscript is a selection, all that are arrays must be vectors that the same mask selected."""
    first = next((item for item in (*items, value) if isinstance(item, Selected)), None)
    arrays = [item for item in items if isinstance(item, Tracer) and item.ndim]
    if first is not None and not (
        arrays and all(isinstance(x, Selected) and x.ndim == 1 and x.dtype != BOOL for x in arrays)
    ):
        first.refuse()
    return first


def update_at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None, /) -> None:
    """`np.add.at` and its relatives."""
    if ufunc.nout != 1 or ufunc.signature or ufunc.nin != 1 + (b is not None):
        cause = f"np.{ufunc.__name__}.at needs a ufunc with one result, and a value for each of its operands"
        raise ValueError(explain(cause))
    if not isinstance(a, np.ndarray):
        raise TraceError(explain(f"np.{ufunc.__name__}.at writes to an array, not a {a.__class__.__name__}"))
    stays_weak = AT_KEEPS_NUMBERS_WEAK and is_weak(b)
    array, operands = as_array(a), [] if b is None else [b if stays_weak else as_array(b)]
    array.check_writable()
    items = parse(array, indices)
    if not any(isinstance(item, Tracer) for item in items):
        return write(array, indices, call(ufunc, read(array, indices), *operands))
    require_primitive(ufunc)
    old, *new, result = loop_for(ufunc, [array, *operands])
    if new and new[0] != old and result == BOOL:
        raise NoGraphForm(explain(f"np.{ufunc.__name__}.at cannot compare {old} with {new[0]}"))
    value = as_array(0)
    if operands:
        value = (
            operands[0].astype(new[0])
            if isinstance(b, Selected)
            else new_array(node_of_type(operands[0], new[0]))
        )
    if ufunc is np.power and old.kind == "i":
        refuse_negative_exponents(value.node, value.node, None)
    return _scatter(array, items, value, name=ufunc.__name__, types=(old, result), is_unary=b is None)


def assigned_node(value: Any, dtype: DType) -> Node:
    """The value as assignment converts it."""
    if isinstance(value, tuple | list) and not has_traced(value):
        value = np.array(value, dtype)
    return node_of_type(as_operand(value), dtype)


def fitted(node: Node, shape: Shape) -> Node:
    """Assignment broadcasts, and also drops leading axes of extent 1."""
    builder = current().builder
    extra = max(len(node.shape) - len(shape), 0)
    if extra and all(builder.shapes.presume(dim, "==", 1) for dim in node.shape[:extra]):
        node = builder.reshape(node, node.shape[extra:])
    return stretch(node, shape)


@implements(np.ndarray.fill, folds=False)
def fill(a: Tracer, value: Any) -> None:
    write(a, ..., value)


@implements(np.copyto, folds=False)
def copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    target, source = as_array(dst), as_operand(src)
    dtype = result_type(target, source) if is_weak(source) else source.dtype
    if not np.can_cast(dtype, target.dtype, casting):
        raise TraceError(explain(f"{dtype} cannot be cast to {target.dtype} with casting {casting!r}"))
    if casting == "unsafe":
        source = for_unsafe_cast(source)
    node = fitted(node_of_type(source, target.dtype), target.dims)
    if where is not True:
        mask = stretch(node_of_type(as_array(where), BOOL), target.dims)
        node = current().builder.apply("where", mask, node, target.node)
    target.write(node)
