"""The element types that compile."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from looptc.errors import Location, TraceError, explain
from looptc.graph.nodes import DType

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX128 = np.dtype(np.complex128)

# These are only stored and converted. Arithmetic on them is done in float32.
SHORT_FLOATS = (FLOAT16, BFLOAT16)

_CODES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
_SUPPORTED = {dtype: dtype for dtype in (*map(np.dtype, _CODES), BFLOAT16)}


def is_float(dtype: DType) -> bool:
    """NumPy gives bfloat16 another `kind`."""
    return dtype.kind == "f" or dtype == BFLOAT16


def spelled(dtype: DType) -> str:
    """A text from which `np.dtype` makes the type again."""
    return dtype.name if dtype == BFLOAT16 else dtype.str


def is_supported(dtype: DType) -> bool:
    return dtype in _SUPPORTED


def supported(dtype: DType, subject: str) -> DType:
    """The one spelling of the type, or a TraceError that says that `subject` has it."""
    if dtype in _SUPPORTED:
        return _SUPPORTED[dtype]
    advice = (
        "The supported types are bool, the integers, bfloat16, float16 to float64, complex64 and complex128."
    )
    raise TraceError(explain(f"{subject} has type {dtype}, which cannot be compiled", advice))


def byte_order_error(subject: str, where: Location | None) -> TraceError:
    """Byte order passes through copies and slices in NumPy, and the tracer does not follow it."""
    cause = f"`.view(dtype)` cannot be compiled here, because {subject} is byte-swapped"
    advice = 'Take the view outside the function, or convert with `x.astype(x.dtype.newbyteorder("="))`.'
    return TraceError(explain(cause, advice, where))
