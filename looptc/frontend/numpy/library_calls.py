"""Calls of C routines from native code: the loop that NumPy would run for a ufunc, or one of that form."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from looptc.codegen.llvm.builder import Function, Module
from looptc.codegen.llvm.types import I32, POINTER
from looptc.errors import explain, user_location
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import current
from looptc.frontend.tracer.traced import NoGraphForm
from looptc.graph import nodes
from looptc.graph.callees import Callee
from looptc.graph.dtypes import INT64
from looptc.graph.nodes import UNNAMED, DType, Node, Variable
from looptc.graph.statements import Call
from looptc.runtime.abi import capsule_pointer
from looptc.runtime.cache.store import load_runtime
from looptc.symbolic.dims import Shape, element_count
from looptc.symbolic.fingerprint import Addresses

_CAPSULE_NAME = b"numpy_1.24_ufunc_call_info"


class _CallInfo(ctypes.Structure):
    _fields_ = (("addresses", ctypes.c_int64 * 3), ("needs_python", ctypes.c_bool))


def call_routine(
    callee: Callee,
    addresses: Addresses,
    operands: Sequence[Node],
    results: Sequence[tuple[Shape, DType]] = (),
    *,
    changed: Sequence[Tracer | Node] = (),
    batch: Shape = (),
    dims: Shape = (),
) -> list[Node]:
    """The results, of these shapes and types. Every array's shape starts with `batch`.

    The routine's `data` are the operands, the arrays that it changes in place, and the results. A changed one
    may be given as the target of an assignment. Its `dims` are the size of the batch, and then those given.
    """
    builder, count = current().builder, element_count(batch)

    def batched(node: Node) -> Node:
        return builder.reshape(node, (count, *node.shape[len(batch) :]))

    places = [_in_memory(array) if isinstance(array, Tracer) else array for array in changed]
    variables = [Variable(UNNAMED, dtype, tuple(shape)) for shape, dtype in results]
    table = builder.node(nodes.Constant(addresses), (), addresses.shape, INT64)
    sources, targets = [*map(batched, operands)], [*map(batched, (*places, *map(builder.target, variables)))]
    builder.call(
        Call(callee, table, tuple(sources), tuple(targets), len(places), (count, *dims), user_location())
    )
    for array, place in zip(changed, places, strict=True):
        if isinstance(array, Tracer) and not _is_part_of(place, array.storage.variable):
            array.write(_read_back(place))
    return [builder.read(variable) for variable in variables]


def _in_memory(array: Tracer) -> Node:
    """The array's part of its variable, or a copy if no assignment can be made through its views."""
    builder = current().builder
    array.check_writable()
    array.storage.prepare_write(builder, as_statement=True)
    if _is_part_of(array.node, array.storage.variable):
        return array.node
    copy = builder.target(Variable(UNNAMED, array.dtype, array.dims))
    builder.store(copy, array.node)
    return copy


def _is_part_of(node: Node, variable: Variable | None) -> bool:
    while isinstance(node.operation, nodes.SliceView | nodes.TransposeView | nodes.ReshapeView):
        node = node.inputs[0]
    return isinstance(node.operation, nodes.Read) and node.operation.variable is variable


def _read_back(copy: Node) -> Node:
    assert isinstance(copy.operation, nodes.Read)
    return current().builder.read(copy.operation.variable)


def addresses_of(loop: int, context: int = 0, auxiliary: int = 0, owner: object = None) -> Addresses:
    """A routine, and its first and last arguments. `owner` keeps them valid."""
    addresses = np.array([loop, context, auxiliary], INT64).view(Addresses)
    addresses.owner = owner
    return addresses


def define_adapter(module: Module) -> Function:
    """Starts the function for `adapter`. Its parameters are `context, data, dims, steps, auxiliary`."""
    return module.function("adapter", I32, [POINTER] * 5, exported=True)


@cache
def adapter(define: Callable[[Module], None]) -> int:
    """The address of the routine that a module-level function writes. It is kept in the disk cache."""
    return load_runtime([define], ["adapter"])["adapter"]


def ufunc_loop(ufunc: np.ufunc, types: tuple[DType, ...]) -> Addresses:
    """The loop for these types of the operands and the results."""
    if (addresses := _loop_of(ufunc, types)) is None:
        advice = "Write it in terms of the functions that docs/numpy.md lists."
        raise NoGraphForm(explain(f"the ufunc {ufunc.__name__} of {types[0]} cannot be compiled", advice))
    return addresses


@cache
def _loop_of(ufunc: Any, types: tuple[DType, ...]) -> Addresses | None:
    """None for a loop that needs the interpreter."""
    resolved, capsule = ufunc._resolve_dtypes_and_context(types, signature=types)
    assert resolved == types
    ufunc._get_strided_loop(capsule)
    info = _CallInfo.from_address(capsule_pointer(capsule, _CAPSULE_NAME))
    loop, context, auxiliary = info.addresses
    return None if info.needs_python else addresses_of(loop, context, auxiliary, capsule)
