"""Decides whether a candidate computed what the plain loops did."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from looptc.ir.loops import LoopProgram
from looptc.tools.scales import TRUSTED_DIGITS, Scale
from looptc.tools.tuning.bench import Array


def rounding_allowance(program: LoopProgram) -> float:
    """The share of an element's size or scale by which a new order of reductions may change it.

    That is the last third of the narrowest reduced type's digits. It is 0 if no order matters.
    """
    targets = (block.target for block in program.blocks if block.reduction in ("sum", "prod"))
    floats = (target.dtype for target in targets if target is not None and target.dtype.kind == "f")
    return max((4 * float(np.finfo(dtype).eps) ** TRUSTED_DIGITS for dtype in floats), default=0.0)


def agrees(
    answer: Sequence[Array], expected: Sequence[Array], allowance: float, scales: Sequence[Scale]
) -> bool:
    parts = zip(answer, expected, scales, strict=True)
    return all(_is_close(found, wanted, allowance, scale) for found, wanted, scale in parts)


def _is_close(found: Array, wanted: Array, allowance: float, scale: Scale) -> bool:
    if found.shape != wanted.shape:
        return False
    if wanted.dtype.kind not in "fc" or not allowance:
        return np.array_equal(found, wanted, equal_nan=wanted.dtype.kind in "fc")
    # A result that is narrower than the sum behind it may round the other way.
    last_place = float(np.finfo(wanted.dtype).eps)
    with np.errstate(all="ignore"):
        size = np.maximum(np.abs(np.where(np.isfinite(wanted), wanted, 0)), scale, dtype=np.float64)
        return np.allclose(found, wanted, rtol=last_place, atol=allowance * size, equal_nan=True)
