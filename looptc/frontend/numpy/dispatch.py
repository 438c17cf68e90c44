"""Routes each NumPy call of a traced function: into the graph, to NumPy itself, or to a refusal."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from looptc.errors import Error, TraceError, explain
from looptc.frontend.numpy import (  # noqa: F401 (they register themselves)
    applying,
    assignment,
    bfloat16,
    bits,
    complex_parts,
    convolution,
    creation,
    fft,
    grids,
    histograms,
    inserting,
    linalg,
    logic,
    mathematics,
    matmul,
    nanfunctions,
    padding,
    polynomials,
    quantiles,
    rearranging,
    scans,
    searching,
    sets,
    sorting,
    statistics,
    stride_tricks,
    ufuncs,
    windows,
)
from looptc.frontend.numpy.boolean_masks import Selected
from looptc.frontend.numpy.differentiable import differentiable_form
from looptc.frontend.numpy.encoded_calls import call_on_encoded, encoded_type
from looptc.frontend.numpy.folding import run_in_numpy
from looptc.frontend.numpy.masked_calls import call_on_selections
from looptc.frontend.numpy.real_or_complex import RealOrComplex, call_on_both_types
from looptc.frontend.numpy.registry import IMPLEMENTATIONS, Implementation
from looptc.frontend.numpy.special import formula_of
from looptc.frontend.numpy.unions import call_on_unions
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.collection import Collection
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.encoded import Encoded
from looptc.frontend.tracer.evaluation import Provenance
from looptc.frontend.tracer.mixed import Mixed
from looptc.frontend.tracer.operands import refuse_objects
from looptc.frontend.tracer.traced import NoGraphForm, Traced
from looptc.frontend.tracer.widened import Widened
from looptc.support.walk import nested_values

UFUNC_METHODS: dict[str, Callable[..., Any]] = {
    "reduce": scans.reduce,
    "accumulate": scans.accumulate,
    "reduceat": scans.reduce_segments,
    "outer": ufuncs.outer,
    "at": assignment.update_at,
}
_LEAVING_THE_GRAPH = {"item", "tolist", "tobytes"}


def dispatch(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    refuse_objects([args, kwargs])
    traced = [value for value in nested_values([*args, *kwargs.values()]) if isinstance(value, Traced)]
    for value in traced:
        value.check_alive()
    if held := [value for value in traced if isinstance(value, Collection)]:
        return held[0].for_numpy(function, args, kwargs)
    if any(isinstance(value, RealOrComplex) for value in traced):
        return call_on_both_types(function, args, kwargs)
    if any(isinstance(value, Mixed | Widened) for value in traced):
        return call_on_unions(function, args, kwargs)
    if (
        any(isinstance(value, Encoded) for value in traced)
        or encoded_type(function, args, kwargs) is not None
    ):
        return call_on_encoded(function, args, kwargs)
    if any(isinstance(value, Selected) for value in traced):
        return call_on_selections(function, args, kwargs)
    implementation = _implementation(function)
    origin = current().evaluator.origin
    arrays = [value.node for value in traced if isinstance(value, Tracer)]
    is_constant = len(arrays) == len(traced) and all(origin(node) == Provenance.CAPTURED for node in arrays)
    if is_constant and (implementation is None or implementation.folds) and "out" not in kwargs:
        return run_in_numpy(function, args, kwargs)
    context, has_data = current(), any(Provenance.DATA in origin(node) for node in arrays)
    outer, context.call_has_data = context.call_has_data, has_data
    try:
        return trace_call(function, args, kwargs)
    except NoGraphForm as refusal:
        if has_data:
            raise TraceError(*refusal.args) from None
    finally:
        context.call_has_data = outer
    return run_in_numpy(function, args, kwargs)


def _implementation(function: Any) -> Implementation | None:
    if function in IMPLEMENTATIONS:
        return IMPLEMENTATIONS[function]
    if isinstance(function, np.ufunc):
        return _bound(ufuncs.call_ufunc, function)
    if formula := formula_of(function):
        return Implementation(formula, folds=True)
    if isinstance(function, type):
        return _bound(creation.convert, function, folds=False)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc) and function.__name__ in UFUNC_METHODS:
        return _bound(UFUNC_METHODS[function.__name__], owner, folds=function.__name__ != "at")
    return None


@cache
def _bound(body: Callable[..., Any], first: Any, folds: bool = True) -> Implementation:
    return Implementation(partial(body, first), folds)


def trace_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Into the graph, whatever the operands are."""
    if bfloat16.takes_bfloat16(function):
        return _implemented(function, args, kwargs)
    if bfloat16.has_bfloat16([args, kwargs]):
        result = bfloat16.call_in_float32(function, args, kwargs, _implemented)
        if result is not None:
            return result
    elif not bfloat16.has_bfloat16([result := _implemented(function, args, kwargs)]):
        return result
    raise bfloat16.refusal(function_name(function))


def _implemented(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    implementation = _implementation(function)
    if implementation is None:
        raise NoGraphForm(_refusal(function))
    try:
        return (differentiable_form(function, [*args, *kwargs.values()]) or implementation.body)(
            *args, **kwargs
        )
    except TypeError as error:
        mismatch = None if isinstance(error, Error) else implementation.mismatch(args, kwargs)
        if mismatch is None:
            raise
    cause = f"this call of {function_name(function)} cannot be compiled: {mismatch}"
    raise NoGraphForm(explain(cause, f"The supported parameters are {', '.join(implementation.parameters)}."))


def function_name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{function.__name__}"
    if getattr(function, "__objclass__", None) is np.ndarray:
        return f"the array method `{function.__name__}`"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module.replace('numpy', 'np')}.{function.__name__}"


def _refusal(function: Any) -> str:
    name = function_name(function)
    if function.__name__ in _LEAVING_THE_GRAPH:
        advice = "Keep the value an array, and convert the result after the call."
        return explain(f"{name} needs array data, which is not known while tracing", advice)
    advice = "Call it outside the compiled function, or write it with the functions that docs/numpy.md lists."
    return explain(f"{name} cannot be compiled", advice)
