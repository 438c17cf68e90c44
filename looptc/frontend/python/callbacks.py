"""`print` and logging in compiled code, which calls Python back with the values, in order."""

from __future__ import annotations

import builtins
import ctypes
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from looptc.errors import CallbackError
from looptc.frontend.containers.lists import Tabled
from looptc.frontend.flow.catching import has_handler
from looptc.frontend.numpy.library_calls import addresses_of, call_routine
from looptc.frontend.python.capture import Capture, is_plain
from looptc.frontend.python.changes import CONTAINERS, refuse_effect
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded, is_whole
from looptc.frontend.tracer.labels import Label, label_maker
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import as_array
from looptc.frontend.tracer.scalars import SymbolicNumber, number_node
from looptc.frontend.tracer.widened import Widened, require_unrounded, typed
from looptc.graph.callees import Callee
from looptc.graph.nodes import Node
from looptc.support.pytrees import flatten_tree

_POINTERS = ctypes.POINTER(ctypes.c_void_p)
_LOOP = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, _POINTERS, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p, ctypes.c_void_p
)
_FORMATTERS = (str, repr, round)
# What formatting and writing raise.
_FAILURES = (UnicodeEncodeError, TypeError, OverflowError, BrokenPipeError)

# Takes the next arrays that the compiled code has passed, and gives a value as Python has it.
Maker = Callable[[Iterator[Any]], Any]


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
    makers = [_maker(leaf, operands, name) for leaf in leaves]
    code = template.__code__
    # A logger finds the line and the function's name from its caller's frame.
    own = next(
        x for x in reversed(code.co_qualname.split(".")) if not x.startswith("<") or x == code.co_qualname
    )
    space = {"__name__": template.__globals__.get("__name__"), "__builtins__": builtins}
    plain = FunctionType(code.replace(co_name=own), space)

    def show(arrays: Iterator[Any]) -> None:
        plain(real, *structure.unflatten([make(arrays) for make in makers]))

    layout = [(node.dtype, len(node.shape)) for node in operands]
    loop = _LOOP(partial(_called_back, show, layout))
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


def _maker(value: Any, operands: list[Node], name: str) -> Maker:
    if isinstance(value, Tabled | Encoded):
        make, parts = value.result() if isinstance(value, Tabled) else (value.maker(), value.parts)
        makers = [_maker(part, operands, name) for part in parts]
        return lambda arrays: make(*(each(arrays) for each in makers))
    if type(value) is Label:
        operands.append(value.code)
        choose = label_maker(value.options)
        return lambda arrays: choose(next(arrays)[()])
    require_unrounded(value)
    if isinstance(value, Widened):
        operands += value.code, value.node
        kinds = value.kinds
        return lambda arrays: typed(next(arrays), next(arrays)[()], kinds)
    if isinstance(value, Mixed):
        operands += value.tag, as_array(value.python_side).node, value.node
        return lambda arrays: _either(next(arrays), next(arrays).item(), next(arrays)[()])
    if isinstance(value, SymbolicNumber):
        operands.append(number_node(value))
        if value.is_narrower is None:
            return lambda arrays: next(arrays).item()
        operands.append(value.is_narrower)
        narrow = bool if isinstance(value, int) else int
        return lambda arrays: _narrowed(next(arrays).item(), next(arrays), narrow)
    if isinstance(value, Tracer):
        operands.append(value.node)
        return (lambda arrays: next(arrays)[()]) if value.is_scalar else next
    if not (is_plain(value) or any(value is formatter for formatter in _FORMATTERS)):
        value = _pinned(value)
        if not isinstance(value, io.TextIOBase):
            refuse_effect(f"a call of `{name}` on this object")
    return lambda arrays: value


def _either(is_first: Any, first: Any, second: Any) -> Any:
    return first if is_first else second


def _narrowed(number: Any, is_narrower: Any, kind: type) -> Any:
    return kind(number) if is_narrower else number


def _called_back(
    show: Callable[[Iterator[Any]], None],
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
            arrays.append(
                np.ndarray(shape, dtype, ctypes.string_at(data[position], prod(shape) * dtype.itemsize))
            )
        show(iter(arrays))
    except BaseException as error:
        CallbackError.pending.error = error
        return 1
    return 0
