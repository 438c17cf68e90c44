"""A thread's floating-point mode: the direction of rounding, and whether subnormal numbers become zero."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_LIBC = ctypes.PyDLL(None)
# C's `FE_DFL_ENV`, which is a macro.
_DEFAULT = ctypes.c_void_p(
    ctypes.addressof(ctypes.c_char.in_dll(_LIBC, "_FE_DFL_ENV")) if sys.platform == "darwin" else -1
)


class FloatMode(ctypes.Structure):
    """Room for a `fenv_t`, which is largest on x86."""

    _fields_ = (("words", ctypes.c_int64 * 4),)


@contextmanager
def default_float_mode() -> Iterator[None]:
    """For compiling. Code outlives its maker's mode, and so its constants must not depend on that."""
    saved = ctypes.pointer(FloatMode())
    _LIBC.fegetenv(saved)
    try:
        _LIBC.fesetenv(_DEFAULT)
        yield
    finally:
        _LIBC.fesetenv(saved)
