"""`lt.compute` on plain NumPy arrays, outside any trace."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.array import Tracer
from looptc.frontend.capture import Capture
from looptc.frontend.compute.elements import Table
from looptc.frontend.compute.replay import Replay, Resolve
from looptc.frontend.context import Context, running
from looptc.graph import nodes


def with_tables(function: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of the function in which indices can subscript the ndarrays that it names."""
    if type(function) is not FunctionType:
        return function
    real = function.__globals__
    tables = {name: _table(real[name]) for name in _names(function.__code__) if _is_array(real.get(name))}
    closure = tuple(map(_cell, function.__closure__ or ()))
    defaults = tuple(_table(value) if _is_array(value) else value for value in function.__defaults__ or ())
    copy = FunctionType(function.__code__, {**real, **tables} if tables else real, None, defaults, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _is_array(value: Any) -> bool:
    return type(value) is np.ndarray


def _table(array: np.ndarray[Any, Any]) -> Table:
    """A copy, since `lt.lower` reads it later."""
    return array.copy().view(Table)


def _cell(cell: CellType) -> CellType:
    with suppress(ValueError):  # The cell is empty.
        if _is_array(cell.cell_contents):
            return CellType(_table(cell.cell_contents))
    return cell


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def evaluate(run: Callable[[Resolve], Tracer]) -> Any:
    """The array that `run` builds from ndarrays alone, worked out by NumPy."""
    context = Context(Capture(), strict_fp=False)
    with running(context):
        result = run(Replay({}).resolve)
        for check in context.checks:
            assert isinstance(check.operation, nodes.CheckSubscripts)
            subscripts, axis = context.evaluator.value(check.inputs[0]), check.operation.axis
            size = context.shapes.concrete(check.operation.extent)
            for subscript in subscripts[(subscripts < -size) | (subscripts >= size)]:
                cause = f"index {subscript} is out of bounds for axis {axis} with size {size}"
                raise IndexError(explain(cause, where=check.where))
        return context.evaluator.value(result.node).copy()[()]
