"""looptc compiles NumPy code, tensor expressions and plain loops into fused native kernels."""

from looptc.errors import Error, LimitError, ScheduleError, ShapeError, TraceError
from looptc.frontend.arguments import tensor
from looptc.frontend.compute.api import compute, max, min, prod, reduce_axis, sum
from looptc.jit import jit
from looptc.lower import lower

__all__ = [
    "Error",
    "LimitError",
    "ScheduleError",
    "ShapeError",
    "TraceError",
    "compute",
    "jit",
    "lower",
    "max",
    "min",
    "prod",
    "reduce_axis",
    "sum",
    "tensor",
]
