"""Calls and operators with a scalar whose type depends on the path: a `Mixed` or a `Widened`.

Where every type gives the same computation, it is traced once. Otherwise each has its own.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial, partialmethod
from itertools import product
from typing import Any

import numpy as np

from looptc.errors import TraceError
from looptc.frontend.flow.branches import branch
from looptc.frontend.flow.carriers import selected
from looptc.frontend.flow.paths import Leaf
from looptc.frontend.flow.state import Rules
from looptc.frontend.numpy.ufuncs import loop_types
from looptc.frontend.tracer.arithmetic import UFUNCS, define_operators
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.mixed import PYTHON_TYPES, Mixed
from looptc.frontend.tracer.operands import as_array, map_nested
from looptc.frontend.tracer.operators import COMPARISONS, UNARY
from looptc.frontend.tracer.scalars import DataInt
from looptc.frontend.tracer.traced import call
from looptc.frontend.tracer.widened import (
    Widened,
    code_for,
    code_of,
    in_order,
    kinds_of,
    number_of,
    of_kinds,
    settled,
)
from looptc.graph.dtypes import BOOL, INT64
from looptc.graph.nodes import DType
from looptc.support.walk import nested_values

_RULES = Rules("for one type", "for another", promotes=True)
_OPERATORS = {getattr(operator, f"__{name}__") for name in UFUNCS if name != "pow"}
# Their results' types follow those of the scalars among their operands. None has an effect.
_PROMOTING = {
    *(np.array, np.asarray, np.full, np.copy, np.linspace, np.append, np.stack, np.hstack, np.concatenate),
    *(np.where, np.select, np.clip, np.ndarray.clip, np.round, np.around, np.real, np.imag, np.dot, np.outer),
    *(np.sum, np.prod, np.mean, np.max, np.min, np.amax, np.amin, np.atleast_1d, operator.pow),
}
# In arithmetic each of these gives way to the next, and has the same value in it.
_TOWERS = ((int, float, np.float64), (int, float, complex, np.complex128))


def call_on_unions(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    union = next(x for x in nested_values([args, kwargs]) if isinstance(x, Mixed | Widened))

    def with_value(value: Any) -> Any:
        own_args, own_kwargs = map_nested(lambda x: value if x is union else x, (tuple(args), dict(kwargs)))
        return (function if function in _OPERATORS else partial(call, function))(*own_args, **own_kwargs)

    if function in _OPERATORS:
        return in_branches(union, with_value)
    if function is operator.setitem and args[2] is union:
        if isinstance(union, Mixed):
            return with_value(union.numpy_side if union.fits else new_result(union.value_in(args[0].dtype)))
        # Only a Python int that does not fit is an error.
        return in_branches(union, with_value) if int in union.kinds else with_value(union.widest())
    if isinstance(function, np.ufunc) and (operand := _for_every_type(function, union, args)) is not None:
        return with_value(operand)
    if not (isinstance(function, np.ufunc) or function in _PROMOTING):
        return with_value(union.widest())
    if "out" in kwargs or (isinstance(function, np.ufunc) and len(args) > function.nin):
        return in_branches(union, with_value, result=kwargs.get("out", args[-1]))
    try:
        results = {kind: with_value(_harmless(union, kind)) for kind in union.kinds}
    except (TraceError, OverflowError):
        return with_value(settled(union))
    joined = results[union.kinds[-1]]
    if not all(isinstance(x, Tracer) and (x.is_scalar or x.dtype == joined.dtype) for x in results.values()):
        return with_value(settled(union))
    for kind, result in reversed([*results.items()][:-1]):
        if result.is_scalar:
            # The usual type is the second one's.
            joined = selected(union.is_a(kind), Leaf.of(result), Leaf.of(joined))
        else:
            joined = call(np.where, new_result(union.is_a(kind)), result, joined)
        if joined is None:
            return with_value(settled(union))
    return joined


def _are_numeric(operands: Sequence[Any]) -> bool:
    return all(isinstance(x, int | float | complex | np.generic | np.ndarray) for x in operands)


def _for_every_type(ufunc: np.ufunc, union: Mixed | Widened, args: Sequence[Any]) -> Tracer | None:
    """One operand that serves for all of the union's types, if NumPy has the same loop for them."""
    operands = args[: ufunc.nin]
    if not _are_numeric(operands):
        return None
    choices = [[x if x in (int, float, complex) else np.dtype(x) for x in kinds_of(own)] for own in operands]
    if ufunc in COMPARISONS.values() and all(np.dtype(x).kind in "biu" for own in choices for x in own):
        return wide if (wide := union.widest()).dtype.kind in "biu" else None
    try:
        loops = {tuple(loop_types(ufunc, given)) for given in product(*choices)}
    except TraceError:
        return None
    position = next((k for k, x in enumerate(operands) if x is union), None)
    if len(loops) > 1 or position is None:
        return None
    dtype: DType = loops.pop()[position]
    if isinstance(union, Mixed):
        is_cast = dtype == union.dtype and dtype.kind in "fc"
        return union.numpy_side if union.fits or is_cast else new_result(union.value_in(dtype))
    is_checked = int in union.kinds and dtype.kind in "iu" and dtype != INT64
    return None if is_checked else new_result(current().builder.cast(union.node, dtype))


def _harmless(union: Mixed | Widened, kind: type) -> Any:
    """The value as of that type. On the other paths a Python int is 0, which no type is too narrow for."""
    value, builder = union.alternative(kind), current().builder
    if not isinstance(value, DataInt):
        return value
    return DataInt(builder.apply("where", union.is_a(kind), value.node, 0))


def in_branches(union: Mixed | Widened, use: Callable[[Any], Any], result: Any = None) -> Any:
    """For what may fail or write. It gives `result`, if that is known."""

    def from_kind(kind: type, *others: type) -> Mapping[str, Any]:
        def own() -> Mapping[str, Any]:
            value = use(union.alternative(kind))
            return {"the result": value if result is None else None}

        return (
            branch(new_result(union.is_a(kind)), own, partial(from_kind, *others), _RULES)
            if others
            else own()
        )

    found = from_kind(*union.kinds)["the result"]
    return found if result is None else result[0] if type(result) is tuple else result


def _operation(name: str, left: Any, right: Any) -> Any:
    operands = left, right
    if not _are_numeric(operands):
        return NotImplemented
    kinds = [*map(kinds_of, operands)]
    is_complex_and_float = complex in kinds[0] and np.float64 in kinds[1]
    if not (is_complex_and_float or all(any(kind in PYTHON_TYPES for kind in own) for own in kinds)):
        return call(UFUNCS[name], left, right)
    if _is_in_tower(*kinds[0], *kinds[1]) and _keeps_to_tower(name, right):
        return _in_tower(name, operands, kinds)
    union = next(x for x in operands if isinstance(x, Widened))
    function = getattr(operator, f"__{name}__")
    return in_branches(union, lambda value: function(*(value if x is union else x for x in operands)))


def _is_in_tower(*kinds: type) -> bool:
    return any(set(kinds) <= set(tower) for tower in _TOWERS)


def _keeps_to_tower(name: str, right: Any) -> bool:
    """Whether the operator gives the same value and errors for a number as for its like of a later type."""
    if name in ("truediv", "pow"):
        return (type(right) is int or (type(right) is float and name == "truediv")) and right > 0
    return name in ("add", "sub", "mul", *COMPARISONS)


def _twin(value: Any) -> Any:
    """A `Widened` of a tower, with all of Python's types taken for the last of them."""
    if not isinstance(value, Widened):
        return value
    last = max((kind for kind in value.kinds if kind in PYTHON_TYPES), key=number_of)
    if value.kinds[-1] in PYTHON_TYPES:
        return value.alternative(last)
    is_python = current().builder.apply("logical_not", value.is_a(value.kinds[-1]))
    return Mixed(value.node, is_python, PYTHON_TYPES[last])


def _in_tower(name: str, operands: Sequence[Any], kinds: Sequence[tuple[type, ...]]) -> Any:
    """In this form a running total is still a reduction, and so is its code."""
    builder, result = current().builder, getattr(operator, f"__{name}__")(*map(_twin, operands))
    codes, classes = [*map(code_of, operands, kinds)], [*kinds]
    if name in COMPARISONS:
        is_python = builder.apply("less_equal", builder.fold("maximum", codes), code_for(complex))
        return Mixed(result.node, is_python, BOOL) if isinstance(result, Tracer) else result
    if name == "truediv":
        codes, classes = [*codes, code_for(float)], [*classes, (float,)]
    results = in_order(max(each, key=number_of) for each in product(*classes))
    value = of_kinds(as_array(result).node, builder.fold("maximum", codes), results)
    value.may_be_rounded = int in results
    return value


def _unary(function: Callable[[Any], Any], value: Widened) -> Any:
    if not _is_in_tower(*value.kinds) or function is operator.invert:
        return in_branches(value, function)
    result, code = as_array(function(value.widest())).node, value.code
    results = {kind: type(function(kind(1))) for kind in value.kinds}
    for kind in (kind for kind in value.kinds if results[kind] is not kind):
        code = current().builder.apply("where", value.is_a(kind), code_for(results[kind]), code)
    number = of_kinds(result, code, in_order(results.values()))
    number.may_be_rounded = value.may_be_rounded
    return number


define_operators(Widened, _operation)
for _name in UNARY:
    setattr(Widened, f"__{_name}__", partialmethod(lambda x, own: _unary(own, x), getattr(operator, _name)))
for _name in ("real", "imag"):
    setattr(Widened, _name, property(partial(_unary, operator.attrgetter(_name))))
