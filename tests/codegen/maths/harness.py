"""Compiles one primitive into a loop over arrays."""

import ctypes
from functools import cache

import numpy as np

from looptc.codegen.llvm import engine
from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I64, POINTER, VOID, memory_type, register_type
from looptc.codegen.maths.arithmetic import Types
from looptc.codegen.maths.bodies import apply
from looptc.targets.cpu import host_cpu


def write_loop(module, name, operand, result, arity, lanes):
    """Adds the function `name(count, out, *operands)`, where `lanes` divides `count`."""
    function = module.function(f"map_{name}", VOID, [I64] + [POINTER] * (1 + arity), exported=True)
    count, out, *arrays = function.parameters
    with function.for_(0, count, lanes) as i:
        loaded = [array.at(i * operand.itemsize).load(memory_type(operand, lanes)) for array in arrays]
        operands = [x.convert("trunc", register_type(operand)) for x in loaded]
        value = apply(name, Types(operand, result), *operands)
        assert value.type == register_type(result, lanes)
        out.at(i * result.itemsize).store(value.convert("zext", memory_type(result)))


@cache
def compile_loop(name, operand, result, arity, lanes, has_fma):
    # The processors without FMA cannot convert float16 either.
    module = Module(has_fma=has_fma, converts_half=has_fma)
    write_loop(module, name, operand, result, arity, lanes)
    library = engine.load(engine.object_code(str(module), host_cpu()), [f"map_{name}"])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + arity))
    loop = signature(library.address(f"map_{name}"))
    loop.library = library
    return loop


def run(name, *arrays, result=None, lanes=8, has_fma=True):
    operand, size = arrays[0].dtype, arrays[0].size
    padded = [np.concatenate([array, np.zeros(-size % lanes, operand)]) for array in arrays]
    out = np.empty(padded[0].size, result or operand)
    loop = compile_loop(name, operand, out.dtype, len(arrays), lanes, has_fma)
    loop(out.size, out.ctypes.data, *(array.ctypes.data for array in padded))
    return out[:size]


def assert_identical(actual, expected, *operands):
    """Equal, with the same signs of zero. All NaNs are alike."""
    same = actual == expected
    if actual.dtype.kind == "f":
        same = same & (np.signbit(actual) == np.signbit(expected)) | np.isnan(actual) & np.isnan(expected)
    wrong = np.flatnonzero(~same)[:5]
    assert same.all(), f"{[x[wrong] for x in operands]} gave {actual[wrong]}, not {expected[wrong]}"


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny / 3, info.tiny, 1e-20, 0.1, 0.2, 0.5, 1 - info.epsneg]
        sizes += [1, 1 + info.eps, 1.5, 2, 2.5, 3, 6.5, 200, 1001, 1 / info.eps - 0.5, 1 / info.eps + 1]
        sizes += [2 / info.eps - 1, 2 / info.eps, 1e30, info.max, np.inf, np.nan]
        return np.concatenate([np.array(sizes, dtype), -np.array(sizes, dtype)])
    info = np.iinfo(dtype)
    small = np.array([0, 1, 2, 3, 7, 8, 9, 15, 16, 31, 32, 33, 63, 64, 100])
    ends = np.array([info.min, info.min + 1, info.max // 2 + 1, info.max - 1, info.max], dtype)
    return np.concatenate([small.astype(dtype), (-small).astype(dtype), ends])


def all_edges(dtype, arity):
    """Every combination of edge values."""
    return [grid.ravel() for grid in np.meshgrid(*[edge_values(dtype)] * arity)]


def any_bits(rng, dtype, size):
    """Uniformly random bit patterns, so floats of every exponent."""
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype).copy()
