"""Calls, from native code, of the C loop that NumPy itself would run for a ufunc."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from looptc.errors import explain
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph import nodes
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import DType, Node
from looptc.symbolic.dims import Shape, element_count
from looptc.symbolic.fingerprint import Addresses

_CAPSULE_NAME = b"numpy_1.24_ufunc_call_info"


class _CallInfo(ctypes.Structure):
    _fields_ = (("addresses", ctypes.c_int64 * 3), ("needs_python", ctypes.c_bool))


def library_call(ufunc: np.ufunc, operands: Sequence[Node], batch: Shape, dims: Shape, dtype: DType) -> Node:
    """One number for each point of `batch`, with which each operand's shape starts. `dims` are a gufunc's."""
    builder, count = current().builder, element_count(batch)
    types = (*(operand.dtype for operand in operands), dtype)
    addresses = None if ufunc.nout != 1 or any(kind.kind == "c" for kind in types) else _loop_of(ufunc, types)
    if addresses is None:
        advice = "Write it in terms of the functions that docs/numpy.md lists."
        raise NoGraphForm(explain(f"the ufunc {ufunc.__name__} of {types[0]} cannot be compiled", advice))
    table = builder.node(nodes.Constant(addresses), (), addresses.shape, INT64)
    # Each operand's step from point to point comes first, and then its strides within one.
    cores = [(operand.shape[len(batch) :], operand.dtype.itemsize) for operand in operands] + [
        ((), dtype.itemsize)
    ]
    steps = [[element_count((*core[k:], size)) for k in range(len(core) + 1)] for core, size in cores]
    strides = *(own[0] for own in steps), *(step for own in steps for step in own[1:])
    vectors = [builder.reshape(operand, (element_count(operand.shape),)) for operand in operands]
    call = nodes.Call(ufunc.__name__, (count, *dims), strides)
    return builder.reshape(builder.node(call, [table, *vectors], (count,), dtype), batch)


@cache
def _loop_of(ufunc: Any, types: tuple[DType, ...]) -> Addresses | None:
    """None for a loop that needs the interpreter."""
    resolved, capsule = ufunc._resolve_dtypes_and_context(types, signature=types)
    assert resolved == types
    ufunc._get_strided_loop(capsule)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    info = _CallInfo.from_address(
        pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _CAPSULE_NAME)
    )
    addresses = np.array(info.addresses, INT64).view(Addresses)
    addresses.owner = capsule
    return None if info.needs_python else addresses
