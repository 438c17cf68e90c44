"""`np.packbits` and `np.unpackbits`."""

from __future__ import annotations

from typing import Any

import numpy as np

from looptc.errors import TraceError, explain
from looptc.frontend.numpy.namespace import operand, xp
from looptc.frontend.numpy.registry import implements
from looptc.frontend.numpy.reshaping import reshaped_copy
from looptc.frontend.numpy.sorting import rows_along
from looptc.frontend.tracer.array import new_array
from looptc.frontend.tracer.operands import as_dim


def _shifts(bitorder: Any) -> Any:
    if bitorder not in ("big", "little"):
        raise ValueError(explain(f"the order of bits is 'big' or 'little', not {bitorder!r}"))
    places = xp.arange(8, dtype=np.uint8)
    return places if bitorder == "little" else 7 - places


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: Any = "big") -> Any:
    if (array := operand(a)).dtype.kind not in "biu":
        raise TraceError(explain(f"np.packbits takes integers or bools, not {array.dtype}"))
    rows, place = rows_along(xp.atleast_1d(array) != 0, axis)
    count = (rows.shape[-1] + 7) // 8
    padded = xp.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, 8 * count - rows.shape[-1])])
    bits = reshaped_copy(padded, (*rows.dims[:-1], as_dim(count), 8)) << _shifts(bitorder)
    return new_array(xp.moveaxis(bits.sum(-1, np.uint8), -1, place).node, array)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, *, bitorder: Any = "big") -> Any:
    if (array := operand(a)).dtype != np.uint8:
        raise TraceError(explain(f"np.unpackbits takes uint8, not {array.dtype}"))
    rows, place = rows_along(xp.atleast_1d(array), axis)
    bits = reshaped_copy(rows[..., None] >> _shifts(bitorder) & 1, (*rows.dims[:-1], 8 * rows.dims[-1]))
    return new_array(xp.moveaxis(bits, -1, place).node, array)
