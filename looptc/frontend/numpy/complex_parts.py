"""The real and imaginary parts of an array, which are views, and its conjugate."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.ufuncs import apply
from looptc.frontend.tracer.array import Layout, Tracer, new_result
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.operands import as_array, is_weak
from looptc.graph.views import ComplexPart


def _part(array: Tracer, is_imaginary: bool) -> Tracer:
    return array.through(ComplexPart(is_imaginary), min(array.layout, Layout.ORDERED))


@implements(np.real, folds=False)
def real(val: Any) -> Any:
    if is_weak(val):
        return val.real
    array = as_array(val)
    return _part(array, is_imaginary=False) if array.dtype.kind == "c" else array


@implements(np.imag, folds=False)
def imag(val: Any) -> Any:
    if is_weak(val):
        return val.imag
    array = as_array(val)
    if array.dtype.kind == "c":
        return _part(array, is_imaginary=True)
    zeros = new_result(current().builder.full(array.dims, array.dtype.type(0)))
    zeros.storage.forbid_writes(
        "a real array's imaginary part is read-only", "Make it complex first.", ValueError
    )
    return zeros


@implements(np.ndarray.conj, np.ndarray.conjugate, folds=False)
def conjugate(a: Tracer) -> Tracer:
    return apply(np.conjugate, a) if a.dtype.kind == "c" else a
