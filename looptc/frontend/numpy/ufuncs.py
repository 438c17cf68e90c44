"""Calls of ufuncs. NumPy chooses the loop; the operands are cast to its types and broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np

from looptc.errors import ShapeError, TraceError, explain
from looptc.frontend.numpy.library_calls import call_routine, ufunc_loop
from looptc.frontend.numpy.powers import power_of, refuse_negative_exponents
from looptc.frontend.numpy.special import formula_of, is_thread_safe, require_quiet
from looptc.frontend.tracer.array import Tracer, new_result
from looptc.frontend.tracer.broadcasting import broadcast_shape, elementwise_operands, shapes_agree, stretch
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import (
    as_array,
    as_dtype,
    as_operand,
    for_unsafe_cast,
    int_fits,
    is_weak,
    node_of_type,
    require_data,
    result_type,
)
from looptc.frontend.tracer.scalars import SymbolicNumber
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.callees import Callee
from looptc.graph.dtypes import BOOL, INT64, UINT64
from looptc.graph.nodes import DType, Node
from looptc.graph.operations import PRIMITIVES

_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}
# For a ufunc with two results, the primitive of each.
_PAIRS: dict[np.ufunc, tuple[str, str]] = {
    np.divmod: ("floor_divide", "remainder"),
    np.modf: ("fraction", "trunc"),
    np.frexp: ("significand", "exponent"),
}


def has_primitive(ufunc: np.ufunc) -> bool:
    """Another library's ufunc may have the name of one of NumPy's."""
    return ufunc in _PAIRS or (ufunc.__name__ in PRIMITIVES and PRIMITIVES[ufunc.__name__].ufunc is ufunc)


def require_primitive(ufunc: np.ufunc) -> None:
    if not has_primitive(ufunc):
        advice = "Write it in terms of the functions that docs/numpy.md lists."
        raise NoGraphForm(explain(f"the ufunc {ufunc.__name__} cannot be compiled", advice))


def apply(ufunc: np.ufunc, *inputs: Any, dtype: Any = None, casting: str = "same_kind") -> Tracer:
    (result,) = _results(ufunc, inputs, dtype, casting)
    return result


def _results(
    ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: str, mask: Node | None = None
) -> list[Tracer]:
    """Where `mask` is false, the results are not wanted."""
    if ufunc.signature is not None:
        require_primitive(ufunc)
    require_quiet(ufunc)
    operands = [as_operand(value) for value in inputs]
    if ufunc in _COMPARISONS and dtype is None and all(_kind(x) in "iu" for x in operands):
        return [new_result(_compare_integers(ufunc, *operands), *operands)]
    loop = loop_for(ufunc, operands, dtype, casting)
    if casting == "unsafe":
        operands = list(map(for_unsafe_cast, operands))
    nodes = [node_of_type(operand, kind) for operand, kind in zip(operands, loop, strict=False)]
    is_real = all(kind.kind == "f" for kind in loop)
    if is_real and (formula := formula_of(ufunc)):
        result = formula(*map(new_result, elementwise_operands(nodes)))
        return [new_result(result.astype(loop[-1]).node, *operands)]
    # The primitives for SciPy's functions are real.
    if not has_primitive(ufunc) or not (is_real or hasattr(np, ufunc.__name__)):
        require_data(*nodes)
        nodes = elementwise_operands(nodes)
        shape, callee = (
            nodes[0].shape,
            Callee(ufunc.__name__, takes_strides=True, is_parallel=is_thread_safe(ufunc)),
        )
        kinds = [(shape, kind) for kind in loop[ufunc.nin :]]
        results = call_routine(callee, ufunc_loop(ufunc, tuple(loop)), nodes, kinds, batch=shape)
        return [new_result(result, *operands) for result in results]
    if ufunc in (np.power, np.float_power):
        if loop[0].kind == "i":
            refuse_negative_exponents(nodes[0], nodes[1], mask)
        return [new_result(power_of(nodes[0], nodes[1], may_be_root=ufunc is np.power), *operands)]
    parts = zip(_PAIRS.get(ufunc, [ufunc.__name__]), loop[ufunc.nin :], strict=True)
    return [new_result(primitive(name, nodes, output), *operands) for name, output in parts]


def primitive(name: str, operands: Sequence[Node], dtype: DType) -> Node:
    return current().builder.elementwise(name, elementwise_operands(operands), dtype)


def loop_for(
    ufunc: np.ufunc, operands: Sequence[Any], dtype: Any = None, casting: str = "same_kind"
) -> list[DType]:
    """The types of the operands and the results in the loop that NumPy would choose."""
    given = tuple(x.__class__ if is_weak(x) else x.dtype for x in operands)
    return loop_types(ufunc, given, None if dtype is None else np.dtype(dtype), casting)


@cache
def loop_types(
    ufunc: np.ufunc, given: tuple[Any, ...], dtype: DType | None = None, casting: Any = "same_kind"
) -> list[DType]:
    subject = f"np.{ufunc.__name__} of {' and '.join(getattr(t, '__name__', str(t)) for t in given)}"
    try:
        signature = (None,) * ufunc.nin + (dtype,) * ufunc.nout
        loop = ufunc.resolve_dtypes(given + (None,) * ufunc.nout, signature=signature, casting=casting)
    except TypeError as error:
        advice = "Convert the operands with `.astype`."
        raise TraceError(explain(f"NumPy does not define {subject}: {error}", advice)) from None
    return [as_dtype(kind, subject) for kind in loop]


def _kind(operand: Any) -> str:
    return result_type(operand).kind


def _compare_integers(ufunc: np.ufunc, left: Any, right: Any) -> Node:
    """NumPy compares integers by value, even where no one type holds both."""
    builder = current().builder
    operands = [left, right]
    for side, (operand, other) in enumerate(((left, right), (right, left))):
        if not is_weak(operand):
            continue
        dtype = INT64 if is_weak(other) else other.dtype
        if isinstance(operand, SymbolicNumber):
            operands[side] = as_array(operand)
        elif int_fits(operand, dtype):
            operands[side] = new_result(node_of_type(operand, dtype))
        else:
            answer = _answer(ufunc, side, 1 if operand > 0 else -1)
            return builder.full(() if is_weak(other) else other.dims, answer)
    nodes = [operand.node for operand in operands]
    common = np.result_type(*(node.dtype for node in nodes))
    if common.kind != "f":
        return primitive(ufunc.__name__, [builder.cast(node, common) for node in nodes], BOOL)
    side = int(nodes[1].dtype.kind == "i")
    unsigned = primitive(ufunc.__name__, [builder.cast(node, UINT64) for node in nodes], BOOL)
    negative = apply(np.less, operands[side], 0).node
    return primitive("where", [negative, builder.literal(_answer(ufunc, side, -1)), unsigned], BOOL)


def _answer(comparison: np.ufunc, side: int, sign: int) -> np.bool_:
    """The result when the operand on `side` is above (1) or below (-1) the other."""
    return np.bool_(comparison(0, sign) if side else comparison(sign, 0))


def call_ufunc(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    **others: Any,
) -> Any:
    if others:
        cause = f"the keyword `{next(iter(others))}` of np.{ufunc.__name__} cannot be compiled"
        raise NoGraphForm(explain(cause, "The supported keywords are out, where, dtype and casting."))
    if ufunc.nin < len(inputs) <= ufunc.nargs and out is None:
        inputs, out = inputs[: ufunc.nin], inputs[ufunc.nin :] + (None,) * (ufunc.nargs - len(inputs))
    if len(inputs) != ufunc.nin:
        raise TraceError(explain(f"np.{ufunc.__name__} takes {ufunc.nin} operands, not {len(inputs)}"))
    outs = out if isinstance(out, tuple) else (None,) * ufunc.nout if out is None else (out,)
    if len(outs) != ufunc.nout:
        raise TraceError(explain(f"`out` of np.{ufunc.__name__} must be a tuple of length {ufunc.nout}"))
    targets = [_target(each) for each in outs]
    mask = None if where is True else node_of_type(as_array(where), BOOL)
    results = _results(ufunc, inputs, dtype, casting, mask)
    for position, result in enumerate(results):
        if mask is not None and targets[position] is None:
            # NumPy leaves the other elements as it finds them in new memory.
            choices = [mask, result.node, node_of_type(False, result.dtype)]
            results[position] = new_result(primitive("where", choices, result.dtype), result, as_array(where))
    if len(results) > 1 and out is not None:
        # An `out` that is larger than the operands stretches the other result too.
        shape = reduce(broadcast_shape, (x.dims for x in (*results, *targets) if x is not None))
        results = [new_result(stretch(result.node, shape), result) for result in results]
    for position, target in enumerate(targets):
        if target is not None:
            value = _converted(results[position], target, casting)
            if mask is not None:
                value = primitive("where", [stretch(mask, target.dims), value, target.node], target.dtype)
            target.write(value)
            results[position] = target
    return tuple(results) if len(results) > 1 else results[0]


def deliver(result: Tracer, out: Any, casting: str = "same_kind") -> Tracer:
    """The result, or `out` with the result written to it. Unlike a ufunc's, the result does not stretch."""
    target = _target(out)
    if target is None:
        return result
    if not shapes_agree(result.dims, target.dims):
        have, want = map(current().shapes.show_shape, (target.dims, result.dims))
        raise ShapeError(explain(f"`out` has shape {have}, but the result has shape {want}"))
    target.write(_converted(result, target, casting))
    return target


def _target(out: Any) -> Tracer | None:
    if isinstance(out, tuple):
        (out,) = out
    if out is None:
        return None
    if not isinstance(out, np.ndarray):
        raise TraceError(explain(f"`out` must be an array, not a {out.__class__.__name__}"))
    return as_array(out)


def _converted(result: Tracer, target: Tracer, casting: Any) -> Node:
    if not np.can_cast(result.dtype, target.dtype, casting):
        cause = (
            f"a {result.dtype} result cannot be written to a {target.dtype} array with casting {casting!r}"
        )
        raise TraceError(explain(cause, "Make a new array (`x = x + y`), or convert with `.astype`."))
    return stretch(node_of_type(result, target.dtype), target.dims)


def outer(ufunc: np.ufunc, a: Any, b: Any, /, **keywords: Any) -> Any:
    left, right = as_array(a), as_array(b)
    return call_ufunc(ufunc, left[(..., *(None,) * right.ndim)], right, **keywords)
