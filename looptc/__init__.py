"""looptc compiles NumPy code, tensor expressions and plain loops into fused native kernels."""

from looptc.support import platforms  # noqa: F401, I001 (it comes first, to refuse one that lacks islpy)
from looptc import pickles  # noqa: F401 (it makes the public objects picklable)
from looptc.api.function import jit, kernel
from looptc.api.gradients import grad, value_and_grad, vjp
from looptc.api.lower import lower
from looptc.errors import (
    DeviceError,
    Error,
    LimitError,
    PerformanceWarning,
    ScheduleError,
    ShapeError,
    TraceError,
)
from looptc.frontend.compute.api import compute, max, min, prod, reduce_axis, sum
from looptc.frontend.compute.tensors import tensor
from looptc.frontend.control import cond, fori_loop, while_loop
from looptc.frontend.python.state import constant

__all__ = [
    "DeviceError",
    "Error",
    "LimitError",
    "PerformanceWarning",
    "ScheduleError",
    "ShapeError",
    "TraceError",
    "compute",
    "cond",
    "constant",
    "fori_loop",
    "grad",
    "jit",
    "kernel",
    "lower",
    "max",
    "min",
    "prod",
    "reduce_axis",
    "sum",
    "tensor",
    "value_and_grad",
    "vjp",
    "while_loop",
]
