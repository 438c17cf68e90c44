"""Calls of the LAPACK loops behind `np.linalg`, and the checks and the types that its functions share."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError, _umath_linalg

from looptc.codegen.llvm.builder import Module, Value
from looptc.codegen.llvm.types import I32, I64
from looptc.codegen.strided_loops import call_loop
from looptc.errors import explain
from looptc.frontend.numpy.library_calls import (
    adapter,
    addresses_of,
    call_routine,
    define_adapter,
    ufunc_loop,
)
from looptc.frontend.numpy.namespace import operand
from looptc.frontend.tracer.array import new_result
from looptc.frontend.tracer.broadcasting import shapes_agree
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import require_data
from looptc.graph.callees import Callee
from looptc.graph.dtypes import COMPLEX128, FLOAT64
from looptc.graph.nodes import DType
from looptc.symbolic.dims import Shape, element_count
from looptc.symbolic.fingerprint import Addresses
from looptc.symbolic.index import Index

# In <fenv.h>, on x86 and on ARM.
_FE_INVALID = 1
# With no more numbers than this in an operand's matrix, LAPACK starts no threads of its own.
_MOST_ON_ONE_THREAD = 2048


def matrices(value: Any) -> Any:
    array = operand(value)
    if array.ndim < 2:
        cause = f"{array.ndim}-dimensional array given. Array must be at least two-dimensional"
        raise LinAlgError(explain(cause))
    return array


def square_matrices(value: Any) -> Any:
    array = matrices(value)
    if not shapes_agree(array.dims[-1:], array.dims[-2:-1]):
        raise LinAlgError(explain("Last 2 dimensions of the array must be square"))
    return array


def widened(*arrays: Any) -> tuple[Any, ...]:
    """The type of the results, and then the arrays in double precision, in which NumPy has LAPACK work."""
    if any(array.dtype == np.float16 for array in arrays):
        raise TypeError(explain("array type float16 is unsupported in linalg"))
    require_data(*(array.node for array in arrays))
    dtype = np.result_type(*(array.dtype if array.dtype.kind in "fc" else FLOAT64 for array in arrays))
    return dtype, *(array.astype(COMPLEX128 if dtype.kind == "c" else FLOAT64) for array in arrays)


def real_type(dtype: DType) -> DType:
    return np.finfo(dtype).dtype


def lapack(
    name: str,
    operands: Sequence[Any],
    results: Sequence[tuple[Shape, DType]],
    batch: Shape,
    dims: Shape,
    failure: str = "",
    *,
    changed: Sequence[Any] = (),
    is_rare: bool = False,
) -> list[Any]:
    """Calls the gufunc of that name. `results` have the shapes for one matrix, and `failure` is the error."""
    types = (*(array.dtype for array in (*operands, *changed)), *(dtype for _, dtype in results))
    ufunc = getattr(_umath_linalg, name)
    failures = ((LinAlgError, explain(failure)),) if failure else ()
    found = call_routine(
        Callee(
            name,
            failures,
            takes_strides=True,
            is_parallel=all(map(_is_light, (*operands, *changed))),
            is_rare=is_rare,
        ),
        _checked_loop(ufunc, types) if failure else ufunc_loop(ufunc, types),
        [array.node for array in operands],
        [((*batch, *shape), dtype) for shape, dtype in results],
        changed=changed,
        batch=batch,
        dims=dims,
    )
    return [new_result(node, *operands, *changed) for node in found]


def _is_light(array: Any) -> bool:
    """Either answer is safe, so the examples may speak for sizes that are symbolic."""
    size, examples = Index.of(element_count(array.dims[-2:])), current().shapes.examples
    return size.evaluate(lambda name: examples.get(name, _MOST_ON_ONE_THREAD)) <= _MOST_ON_ONE_THREAD


@cache
def _checked_loop(ufunc: np.ufunc, types: tuple[DType, ...]) -> Addresses:
    loop = ufunc_loop(ufunc, types)
    return addresses_of(adapter(_define_check), loop.ctypes.data, owner=loop)


def _define_check(module: Module) -> None:
    """NumPy's loops report a failure by the floating-point flag for an invalid operation."""
    function = define_adapter(module)
    loop, data, dims, steps, _ = function.parameters
    flag = function.constant(I32, _FE_INVALID)

    def is_set() -> Value:
        return function.call("fetestexcept", I32, flag).ne(0)

    with function.if_(dims.load(I64).eq(0)):
        function.return_(0)
    with function.if_(is_set()):
        function.call("feclearexcept", I32, flag)
    status = call_loop(loop, data, dims, steps)
    function.return_(status.ne(0).select(status, is_set().convert("zext", I32)))
