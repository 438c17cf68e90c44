"""The eigenvalues and eigenvectors of real matrices, which NumPy makes real only if all of them are.

An operation is traced for both types, and the data chooses. One that gives the same type for both, such as
`abs` or `.real`, gives an ordinary array.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.operands import map_nested
from looptc.frontend.tracer.traced import call
from looptc.graph.nodes import DType, Node
from looptc.support.walk import nested_values
from looptc.symbolic.dims import Shape

_VIEWS = {"getitem", "real", "imag", "transpose", "matrix_transpose", "reshape", "ravel", "squeeze"}
# Beside the ufuncs. Each has one result and no effect, and fails for both types or for neither.
_PLAIN = _VIEWS | {
    *("astype", "copy", "flatten", "conj", "conjugate", "angle", "isreal", "iscomplex", "diag", "where"),
    *("sum", "prod", "mean", "max", "min", "amax", "amin", "argmax", "argmin", "any", "all", "cumsum"),
    *("sort", "argsort", "dot", "outer", "isclose", "round", "take", "norm", "pow"),
}


class RealOrComplex(Tracer):
    def __init__(self, is_real: Tracer, if_real: Tracer, if_complex: Tracer) -> None:
        super().__init__(if_complex.storage, is_scalar=if_complex.is_scalar)
        self.is_real, self.if_real, self.if_complex = is_real, if_real, if_complex

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.inexact if self.is_scalar else np.ndarray

    @property
    def node(self) -> Node:
        refuse_use_of_type()

    @property
    def dtype(self) -> DType:
        refuse_use_of_type()

    @property
    def dims(self) -> Shape:
        return self.if_complex.dims

    @property
    def ndim(self) -> int:
        return self.if_complex.ndim

    def placeholder(self) -> str:
        return "<traced real or complex array>"


def refuse_use_of_type() -> NoReturn:
    cause = "the data decides whether these eigenvalues or eigenvectors are real or complex"
    raise TraceError(explain(cause, "Take their `.real`, or convert them with `.astype(complex)`."))


def call_on_both_types(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    is_real, *others = (x.is_real for x in nested_values([args, kwargs]) if isinstance(x, RealOrComplex))
    name = function.__name__
    is_plain = (
        (function.nout, function.nin) == (1, len(args)) if isinstance(function, np.ufunc) else name in _PLAIN
    )
    if not is_plain or "out" in kwargs or any(other is not is_real for other in others):
        refuse_use_of_type()
    if function is np.ndarray.sort or (name == "astype" and "copy" in kwargs):
        refuse_use_of_type()

    def traced(side: Callable[[Any], Any]) -> Any:
        # An `out` may also be given by position.
        before_call: list[tuple[Tracer, Node]] = []

        def own(value: Any) -> Any:
            if isinstance(value, Tracer):
                value = side(value) if isinstance(value, RealOrComplex) else value
                before_call.append((value, value.node))
            return value

        own_args, own_kwargs = map_nested(own, (tuple(args), dict(kwargs)))
        result = call(function, *own_args, **own_kwargs)
        if not isinstance(result, Tracer) or any(x.node is not before for x, before in before_call):
            refuse_use_of_type()
        return result

    if_real, if_complex = (traced(operator.attrgetter(side)) for side in ("if_real", "if_complex"))
    if if_real.dtype != if_complex.dtype:
        return RealOrComplex(is_real, if_real, if_complex)
    result = xp.where(is_real, if_real, if_complex)
    if name in _VIEWS:
        operand(result).storage.forbid_writes(
            "this is a view of eigenvalues or eigenvectors", "Write to a `.copy()`."
        )
    return result[()] if if_real.is_scalar else result
