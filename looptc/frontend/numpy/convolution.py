"""`np.convolve` and `np.correlate`."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import ShapeError, explain
from looptc.frontend.numpy.namespace import conjugated, operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.stride_tricks import sliding_window_view
from looptc.frontend.tracer.context import current


def _signals(a: Any, v: Any) -> tuple[Any, Any, bool]:
    """The longer, the shorter, and whether that swapped them."""
    first, second, shapes = operand(a), operand(v), current().shapes
    if not all(x.ndim == 1 and shapes.presume(x.dims[0], ">=", 1) for x in (first, second)):
        both = " and ".join(shapes.show_shape(x.dims) for x in (first, second))
        raise ShapeError(explain(f"a convolution needs two vectors that have elements, not {both}"))
    is_swapped = not shapes.presume(first.dims[0], ">=", second.dims[0])
    return (second, first, True) if is_swapped else (first, second, False)


def _slide(signal: Any, taps: Any, mode: Any) -> Any:
    """Nothing is multiplied with the padding, since an infinite tap would give NaN."""
    mode = {0: "valid", 1: "same", 2: "full"}.get(mode, mode)
    if mode not in ("valid", "same", "full"):
        raise ValueError(explain(f"the modes are 'valid', 'same' and 'full', not {mode!r}"))
    width = taps.shape[0]
    dtype = np.result_type(signal.dtype, taps.dtype)
    inner = sliding_window_view(signal, width) @ taps
    if mode == "valid":
        return inner
    before, after = (width - 1, width - 1) if mode == "full" else (width // 2, (width - 1) // 2)
    head = sliding_window_view(xp.pad(signal[:width], (before, 0)), width)[:before]
    tail = sliding_window_view(xp.pad(signal[-width:], (0, after)), width)[1:]
    in_head = xp.arange(before)[:, None] + xp.arange(width) >= before
    in_tail = xp.arange(after)[:, None] + xp.arange(width) < width - 1
    first, last = (xp.sum(x * taps, 1, dtype, where=used) for x, used in ((head, in_head), (tail, in_tail)))
    return xp.concatenate([first, inner, last])


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    signal, taps, _ = _signals(*xp.atleast_1d(a, v))
    return _slide(signal, taps[::-1], mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    signal, taps, is_swapped = _signals(a, conjugated(operand(v)))
    result = _slide(signal, taps, mode)
    return result[::-1].copy() if is_swapped else result
