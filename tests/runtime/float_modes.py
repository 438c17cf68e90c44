"""Changes this thread's floating-point mode, as `torch.set_flush_denormal` and `fesetround` do."""

import ctypes
import platform
import sys
from contextlib import contextmanager

import pytest

MODES = ("default", "flush", "upward")
# The word of `fenv_t` that holds MXCSR or FPCR, and each mode's bits in it.
_CONTROL = {"x86_64": (7, (0, 0x8040, 0x4000)), "aarch64": (0, (0, 1 << 24, 1 << 22))}

needs_modes = pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in _CONTROL, reason="the layout of `fenv_t` is unknown"
)


@contextmanager
def float_mode(mode):
    libc, (word, bits) = ctypes.CDLL(None), _CONTROL[platform.machine()]
    saved = (ctypes.c_uint32 * 8)()
    libc.fegetenv(saved)
    changed = type(saved)(*saved)
    changed[word] |= bits[MODES.index(mode)]
    libc.fesetenv(changed)
    try:
        yield
    finally:
        libc.fesetenv(saved)


def mode_signs(smallest=sys.float_info.min):
    """Whether this thread flushes, and whether it rounds upward."""
    return smallest / 2 == 0, 1 + smallest > 1
