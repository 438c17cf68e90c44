"""cvt."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from looptc.simulator.instructions.decoder import INTEGERS, Decoder, Decoders, Operation
from looptc.simulator.instructions.floats import canonical, flush, rectify, saturate, then
from looptc.simulator.instructions.pairs import packed
from looptc.simulator.instructions.rounding import ROUNDINGS, to_float
from looptc.simulator.state import Effect
from looptc.simulator.syntax import DTYPES, Array

_TYPES = ("u8", "s8", *INTEGERS, "f16", "f32", "f64")
_TO_WHOLE: dict[str, Operation] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _clamp_integer(a: Array, dtype: np.dtype[Any]) -> Any:
    old, new = np.iinfo(a.dtype), np.iinfo(dtype)
    return np.minimum(np.maximum(a, max(old.min, new.min)), min(old.max, new.max)).astype(dtype)


def _clamp_float(a: Array, dtype: np.dtype[Any]) -> Any:
    limits, wide = np.iinfo(dtype), a.astype(np.float64)
    result = np.where(wide >= float(limits.max), limits.max, np.maximum(wide, limits.min).astype(dtype))
    # A NaN becomes 0, but only the top bit is set if it was a float64 or the result has 64 bits.
    top = limits.min or limits.max // 2 + 1
    return np.where(a != a, top if 8 in (a.itemsize, dtype.itemsize) else 0, result)


def _to_float(decoder: Decoder, source: np.dtype[Any], dtype: np.dtype[Any]) -> Operation:
    operation: Operation
    if source == dtype:
        whole = decoder.take(*_TO_WHOLE)
        operation = _TO_WHOLE[whole] if whole else np.asarray
    else:
        exact = source.kind == "f" and source.itemsize < dtype.itemsize
        operation = partial(to_float, dtype=dtype, mode="rn" if exact else decoder.need(*ROUNDINGS))
    if dtype == np.float16 and decoder.take("relu"):
        operation = then(operation, rectify)
    if dtype == np.float16 and decoder.take("satfinite"):
        largest = np.finfo(np.float16).max
        operation = then(operation, lambda a: a.clip(-largest, largest))
    return then(operation, saturate if decoder.take("sat") else canonical)


def _convert(decoder: Decoder) -> Effect:
    result, type = decoder.need(*_TYPES, "f16x2"), decoder.need(*_TYPES)
    source, dtype = DTYPES[type], DTYPES[result]
    operation: Operation
    if result == "f16x2":
        half = _to_float(decoder, source, DTYPES["f16"])
        return decoder.compute(lambda high, low: packed(half(low), half(high)), result, type, type)
    if dtype.kind == "f":
        operation = _to_float(decoder, source, dtype)
    elif source.kind == "f":
        decoder.take("sat")
        operation = then(_TO_WHOLE[decoder.need(*_TO_WHOLE)], partial(_clamp_float, dtype=dtype))
    elif decoder.take("sat"):
        operation = partial(_clamp_integer, dtype=dtype)
    else:
        operation = partial(np.ndarray.astype, dtype=dtype)
    if "f32" in (result, type) and decoder.take("ftz"):
        operation = then(flush, operation) if type == "f32" else operation
        operation = then(operation, flush) if result == "f32" else operation
    return decoder.compute(operation, result, type, wider=True)


DECODERS: Decoders = {"cvt": _convert}
