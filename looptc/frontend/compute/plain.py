"""`lt.compute` on plain NumPy arrays, outside any trace."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.compute.calls import RecordedCall
from looptc.frontend.compute.tensors import Replay, Table
from looptc.frontend.numpy.dispatch import dispatch
from looptc.frontend.tracer.context import TraceContext, running
from looptc.frontend.tracer.stand_ins import StandIn, scalar_type
from looptc.graph import nodes

_SCALAR_TYPES = {np.dtype(code).type for code in "?fd" + np.typecodes["AllInteger"]}


def with_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the function in which the ndarrays and scalar types that it names take elements."""
    if type(function) is not FunctionType:
        return function
    real = function.__globals__
    named = {name: real[name] for name in _names(function.__code__) if name in real}
    tables = {name: new for name, value in named.items() if (new := _for_elements(value)) is not value}
    closure = tuple(map(_cell, function.__closure__ or ()))
    defaults = tuple(map(_for_elements, function.__defaults__ or ()))
    copy = FunctionType(function.__code__, {**real, **tables} if tables else real, None, defaults, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _for_elements(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.copy().view(Table)  # A copy, since `lt.lower` reads it later.
    if value is np:
        return StandIn(np, _for_elements)
    is_scalar_type = type(value) is type and value in _SCALAR_TYPES
    return scalar_type(value) if is_scalar_type else value


def _cell(cell: CellType) -> CellType:
    with suppress(ValueError):  # The cell is empty.
        if (new := _for_elements(cell.cell_contents)) is not cell.cell_contents:
            return CellType(new)
    return cell


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def evaluate(recipe: RecordedCall) -> Any:
    """The array that the call makes from ndarrays alone, worked out by NumPy."""
    context = TraceContext(dispatch, strict_fp=False)
    with running(context):
        result = Replay({}).resolve(recipe)
        for check in context.builder.checks:
            assert isinstance(check.operation, nodes.CheckSubscripts)
            if failure := check.operation.failure:
                if context.evaluator.value(check.inputs[0]):
                    raise failure[0](failure[1])
                continue
            subscripts, axis = context.evaluator.value(check.inputs[0]), check.operation.axis
            size = context.shapes.concrete(check.operation.extent)
            for subscript in subscripts[(subscripts < -size) | (subscripts >= size)]:
                cause = f"index {subscript} is out of bounds for axis {axis} with size {size}"
                raise IndexError(explain(cause, where=check.where))
        return context.evaluator.value(result.node).copy()[()]
