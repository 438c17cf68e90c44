"""Runs a call in NumPy, once, while tracing. No array argument may have gone into its operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from looptc.errors import EffectError, explain
from looptc.frontend.numpy.elementwise import doubt_sharing
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import can_capture, captured_array, map_nested
from looptc.frontend.tracer.scalars import concrete_number
from looptc.frontend.tracer.stand_ins import real_object
from looptc.frontend.tracer.storage import Storage
from looptc.graph.nodes import NDArray
from looptc.support.walk import nested_values

_HAVE_EFFECTS = {
    *(
        "load",
        "loadtxt",
        "genfromtxt",
        "fromfile",
        "fromregex",
        "save",
        "savez",
        "savez_compressed",
        "savetxt",
    ),
    *("tofile", "dump", "info", "show_config", "show_runtime", "test", "setflags"),
    *("seterr", "geterr", "seterrcall", "geterrcall", "setbufsize", "getbufsize"),
    *("printoptions", "set_printoptions", "get_printoptions", "array2string", "array_str", "array_repr"),
    *("shares_memory", "may_share_memory"),
}


def refuse_clock(values: Any) -> None:
    for value in nested_values(values):
        if type(value) in (str, bytes) and value.strip().lower() in ("now", "today", b"now", b"today"):
            raise EffectError(explain(f"the date {value!r} reads the clock, so it cannot be compiled"))


def run_in_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """NumPy works on copies. What it writes to them, and the views that it takes, are carried back."""
    if (name := getattr(function, "__name__", "")) in _HAVE_EFFECTS:
        raise EffectError(
            explain(f"NumPy's `{name}` reads or changes what lies outside, so it cannot be compiled")
        )
    refuse_clock([args, kwargs])
    context = current()
    copies: dict[int, tuple[Tracer, NDArray]] = {}

    def real(value: Any) -> Any:
        identity = id(value)
        if can_capture(value):
            value = captured_array(value)
        if not isinstance(value, Tracer):
            return real_object(concrete_number(value))
        array = context.evaluator.value(value.node)
        if value.is_scalar and getattr(function, "__objclass__", None) is not np.ndarray:
            return array[()]
        if identity not in copies:
            copies[identity] = value, array.copy()
        return copies[identity][1]

    def traced(value: Any) -> Any:
        if not can_capture(value):
            return value
        for operand, copy in copies.values():
            if value is copy:
                return operand
        # NumPy would lay the result out after the real operands, which these copies may not resemble.
        ordered = all(operand.layout or operand.ndim < 2 for operand, _ in copies.values())
        result = Tracer(Storage(value, contiguous=value.flags.c_contiguous and (ordered or value.ndim < 2)))
        for operand, copy in copies.values():
            if np.may_share_memory(value, copy):
                advice = "Make the write first, or to a `.copy()`."
                doubt_sharing(f"`{function.__name__}`", operand, result, advice=advice)
        return result

    real_args, real_kwargs = map_nested(real, (tuple(args), dict(kwargs)))
    before = [context.evaluator.value(operand.node) for operand, _ in copies.values()]
    with np.errstate(all="ignore"):
        result = function(*real_args, **real_kwargs)
    for (operand, copy), original in zip(copies.values(), before, strict=True):
        if copy.tobytes() != original.tobytes():
            operand.write(context.builder.conform(context.builder.constant(copy), operand.dims))
    return map_nested(traced, result)
