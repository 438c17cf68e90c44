"""looptc compiles NumPy functions into fused native kernels."""

from looptc.errors import Error, LimitError, ScheduleError, ShapeError, TraceError
from looptc.frontend.arguments import tensor
from looptc.jit import jit

__all__ = ["Error", "LimitError", "ScheduleError", "ShapeError", "TraceError", "jit", "tensor"]
