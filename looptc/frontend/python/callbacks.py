"""`print` and logging in compiled code, which calls Python back with the values, in order."""

from __future__ import annotations

import builtins
import ctypes
import io
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from looptc.errors import CallbackError
from looptc.frontend.flow.catching import has_handler
from looptc.frontend.numpy.library_calls import addresses_of, call_routine
from looptc.frontend.python.capture import Capture, is_plain
from looptc.frontend.python.changes import CONTAINERS, refuse_effect
from looptc.frontend.python.recipes import recipe_for
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import is_whole
from looptc.graph.callees import Callee
from looptc.graph.nodes import Node
from looptc.runtime.results import Finish, Fixed, FromOutput, ResultSource
from looptc.support.pytrees import flatten_tree

_POINTERS = ctypes.POINTER(ctypes.c_void_p)
_LOOP = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, _POINTERS, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p, ctypes.c_void_p
)
_FORMATTERS = (str, repr, round)
# What formatting and writing raise.
_FAILURES = (UnicodeEncodeError, TypeError, OverflowError, BrokenPipeError)


def report(callee_for: Callable[[Any], Any], template: FunctionType, function: Any, *values: Any) -> None:
    """`template(function, *values)`."""
    context, operands = current(), list[Node]()
    real = _reporter(function)
    if real is None or not context.is_variant or not context.can_restart:
        template(callee_for(function), *values)
        return
    name = getattr(real, "__name__", "print")
    # Elsewhere the statement can simply run in Python, between two regions.
    if context.has_fallback and not context.builder.scope.loops:
        refuse_effect(f"a call of `{name}`")
    if any(map(has_handler, _FAILURES)):
        refuse_effect(f"a call of `{name}` whose errors a `try` may catch")
    leaves, structure = flatten_tree(values, is_leaf=is_whole)
    recipes = tuple(_recipe(leaf, operands, name) for leaf in leaves)
    finish = Finish(structure, recipes, tuple(range(len(recipes))), {}, {}, {})
    code = template.__code__
    # A logger finds the line and the function's name from its caller's frame.
    own = next(
        x for x in reversed(code.co_qualname.split(".")) if not x.startswith("<") or x == code.co_qualname
    )
    space = {"__name__": template.__globals__.get("__name__"), "__builtins__": builtins}
    plain = FunctionType(code.replace(co_name=own), space)

    layout = [(node.dtype, len(node.shape)) for node in operands]
    loop = _LOOP(partial(_called_back, lambda outputs: plain(real, *finish((), outputs)), layout))
    callee = Callee(name, ((CallbackError, ""),), has_effect=True, is_python=True)
    address = addresses_of(ctypes.cast(loop, ctypes.c_void_p).value or 0, owner=loop)
    call_routine(callee, address, operands, dims=tuple(dim for node in operands for dim in node.shape))


def snapshot(value: Any) -> Any:
    """It keeps the text that the value has now."""
    leaves, structure = flatten_tree(value, is_leaf=is_whole)
    return structure.unflatten(x.copy() if isinstance(x, (np.ndarray, *CONTAINERS)) else x for x in leaves)


def _reporter(function: Any) -> Any:
    """The real function, if it is one that is known to change nothing which the traced code reads."""
    inner = function.__func__ if type(function) is MethodType else function
    real = _pinned(inner)
    if real is builtins.print:
        return real
    if type(real) is not FunctionType or real.__module__ != "logging":
        return None
    if type(function) is not MethodType:
        return real
    logger = _pinned(function.__self__)
    return logger and MethodType(real, logger)


def _pinned(stand_in: Any) -> Any:
    capture = current().part(Capture)
    real, place = capture.source_of(stand_in) or (None, None)
    if place is not None and (type(real) is not FunctionType or real.__module__ == "logging"):
        capture.reads.pin(place, real)
    return real


def _recipe(value: Any, operands: list[Node], name: str) -> ResultSource:
    def output(node: Node) -> int:
        operands.append(node)
        return len(operands) - 1

    if recipe := recipe_for(value, output, lambda part: _recipe(part, operands, name)):
        return recipe
    if isinstance(value, Tracer):
        return FromOutput(output(value.node), is_array_of_rank_0=not value.is_scalar)
    if not (is_plain(value) or any(value is formatter for formatter in _FORMATTERS)):
        value = _pinned(value)
        if not isinstance(value, io.TextIOBase):
            refuse_effect(f"a call of `{name}` on this object")
    return Fixed(value)


def _called_back(
    show: Callable[[Sequence[Any]], None],
    layout: Sequence[tuple[Any, int]],
    _: Any,
    data: Any,
    dims: Any,
    *rest: Any,
) -> int:
    try:
        arrays, start = [], 1
        for position, (dtype, rank) in enumerate(layout):
            shape, start = dims[start : start + rank], start + rank
            content = ctypes.string_at(data[position], prod(shape) * dtype.itemsize)
            arrays.append(np.ndarray(shape, dtype, content)[()])
        show(arrays)
    except BaseException as error:
        CallbackError.pending.error = error
        return 1
    return 0
