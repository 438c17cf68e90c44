"""The arguments of random programs: their types, values and layouts."""

from math import isqrt

import numpy as np

INTEGERS = ["int64", "int32", "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
FLOATS = ["float64", "float32", "float32", "float16"]
DTYPES = [*FLOATS, *INTEGERS, "bool", "complex128", "complex64", *FLOATS, "int32", "int64", "float32"]
# Sums of the first three kinds are exact in any order.
VALUES = ["small", "small", "quarters", "signs", "any", "special", "special"]
LAYOUTS = ["C"] * 7 + ["F", "F", "sliced", "padded", "reversed", "unaligned", "broadcast", "swapped"]


def array(shape, dtype, values="small", layout="C", seed=0):
    """`values` is one of `VALUES`, or a range of integers."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    shape = tuple(np.atleast_1d(shape).astype(int).tolist())
    result = np.empty(shape, dtype)
    for part in (result.real, result.imag) if dtype.kind == "c" else (result,):
        part[...] = _numbers(rng, shape, part.dtype, values)
    return _laid_out(result, layout) if result.ndim else result


def prime_near(size):
    """The largest prime that is not above `size`, or 2."""
    return next((n for n in range(size, 2, -1) if all(n % k for k in range(2, isqrt(n) + 1))), 2)


def _numbers(rng, shape, dtype, values):
    if isinstance(values, range):
        return rng.integers(values.start, max(values.stop, values.start + 1), shape)
    if dtype.kind == "b":
        return rng.random(shape) < {"signs": 0.95, "special": 0.05}.get(values, 0.5)
    small = rng.integers(0 if dtype.kind == "u" else -4, 6, shape).astype(dtype)
    match values, dtype.kind:
        case "quarters", "f":
            return rng.integers(-12, 13, shape) / 4
        case "signs", "f" | "i":
            return rng.choice([1, -1] * 8 + [2], shape)
        case "any", "f":
            return rng.standard_normal(shape) * 3
        case "any", _:
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        case "special", _:
            special = rng.choice(_special(dtype), 4)
            return np.where(rng.random(shape) < rng.choice([0.1, 0.6]), rng.choice(special, shape), small)
    return small


def _special(dtype):
    if dtype.kind == "f":
        info = np.finfo(dtype)
        ends = [info.max, info.min, info.tiny, info.smallest_subnormal, 0.5, 2.5, 1 + info.eps]
        return np.array([np.nan, np.inf, -np.inf, -0.0] * 3 + ends, dtype)
    info = np.iinfo(dtype)
    ends = [info.min, info.min + 1, info.max, info.max - 1, info.max // 2 + 1, info.bits, info.bits - 1]
    return np.array(ends, dtype)


def _laid_out(x, layout):
    match layout:
        case "F":
            return np.asfortranarray(x)
        case "sliced":
            return np.repeat(x, 2, axis=-1)[..., ::2]
        case "padded":
            return np.pad(x, 1)[(slice(1, -1),) * x.ndim]
        case "reversed":
            return np.flip(np.flip(x).copy())
        case "unaligned":
            moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
            moved[...] = x
            return moved
        case "broadcast":
            return np.broadcast_to(x[:1], x.shape)
        case "swapped":
            return x.astype(x.dtype.newbyteorder())
    return x
