"""ATen's operators, written in NumPy."""

from looptc.torch.operators import (  # noqa: F401 (they register themselves)
    attention,
    convolution,
    indexing,
    pointwise,
    pooling,
    reductions,
    shapes,
)
from looptc.torch.operators.registry import LOWERINGS, lowering_for

__all__ = ["LOWERINGS", "lowering_for"]
