"""Sorts long rows with NumPy's own C routines, which are vectorised for each processor."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Module
from looptc.codegen.llvm.types import I32, I64, POINTER
from looptc.errors import explain
from looptc.frontend.numpy.library_calls import adapter, addresses_of, call_routine, define_adapter
from looptc.frontend.tracer.array import new_array
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph.callees import Callee
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, Sort
from looptc.runtime.abi import capsule_pointer
from looptc.symbolic.fingerprint import Addresses

# The place of `_PyDataType_GetArrFuncs` in NumPy's C API, which is fixed throughout NumPy 2.
_GET_FUNCTIONS = 365
# In `PyArray_ArrFuncs`, 21 casts and 12 other routines come first. Then come three sorts and three argsorts,
# of which the last are the stable ones.
_FIRST_SORT = 21 + 12
_KINDS = 3
_OUT_OF_MEMORY = ((MemoryError, "there is not enough memory for a stable sort"),)


def _define_adapter(module: Module, gives_order: bool) -> None:
    """Calls `sort(row, length, NULL)` or `argsort(row, order, length, NULL)`, the context, for each row."""
    function = define_adapter(module)
    routine, data, dims, steps, _ = function.parameters
    length, null = dims.at(8).load(I64), function.constant(POINTER, 0)
    with function.for_(0, dims.load(I64)) as row:
        places = [
            data.at(8 * k).load(POINTER).at(row * steps.at(8 * k).load(I64)) for k in range(1 + gives_order)
        ]
        with function.for_(0, length if gives_order else 0) as position:
            places[-1].at(position * 8).store(position)
        with function.if_(length > 1), function.if_(function.call(routine, I32, *places, length, null) < 0):
            function.return_(1)
    function.return_(0)


def _define_sort(module: Module) -> None:
    _define_adapter(module, gives_order=False)


def _define_argsort(module: Module) -> None:
    _define_adapter(module, gives_order=True)


@cache
def _addresses(dtype: DType, is_stable: bool, gives_order: bool) -> Addresses:
    api = capsule_pointer(vars(np)["_core"].multiarray._ARRAY_API, None)
    getter = ctypes.c_int64.from_address(api + 8 * _GET_FUNCTIONS).value
    functions = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(getter)(dtype)
    slot = _FIRST_SORT + _KINDS * gives_order + (_KINDS - 1) * is_stable
    routine = ctypes.c_int64.from_address(functions + 8 * slot).value
    if not routine:
        raise NoGraphForm(explain(f"this release of NumPy has no C routine to sort {dtype} with"))
    return addresses_of(adapter(_define_argsort if gives_order else _define_sort), routine)


def library_sort(rows: Any, is_stable: bool, gives_order: bool) -> Any:
    # NumPy's stable sort of narrow integers is a radix sort, which is by far its quickest for them.
    is_stable |= rows.dtype.kind in "biu" and rows.itemsize == 1
    callee = Callee(
        "argsort" if gives_order else "sort",
        _OUT_OF_MEMORY * is_stable,
        is_parallel=True,
        sort=Sort(is_stable, gives_order),
    )
    addresses, batch, length = _addresses(rows.dtype, is_stable, gives_order), rows.dims[:-1], rows.dims[-1:]
    if gives_order:
        return new_array(
            *call_routine(callee, addresses, [rows.node], [(rows.dims, INT64)], batch=batch, dims=length)
        )
    call_routine(callee, addresses, [], changed=[result := rows.copy()], batch=batch, dims=length)
    return result
