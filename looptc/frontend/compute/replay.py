"""Records operations on tensors, and repeats them in a trace.

An operation is first traced by itself, which gives its result's shape and type, and its errors at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from looptc.errors import TraceError, explain, user_location
from looptc.frontend.compute.elements import Table
from looptc.frontend.compute.lines import at_line
from looptc.frontend.compute.tensors import WRITE_REFUSAL, Recipe, Size, Tensor
from looptc.frontend.python.capture import Capture
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.broadcasting import broadcast_shape
from looptc.frontend.tracer.context import Context, current, running
from looptc.frontend.tracer.operands import as_dim, captured_array, has_traced, map_nested, nested_values
from looptc.frontend.tracer.scalars import SymbolicFloat, SymbolicInt, python_int
from looptc.frontend.tracer.storage import Storage
from looptc.graph import nodes
from looptc.graph.dtypes import FLOAT64
from looptc.support.lock import COMPILER_LOCK
from looptc.support.walk import postorder
from looptc.symbolic.dims import Dim

Resolve: TypeAlias = Callable[[Any], Any]

_INSIDE_JIT = "List it in `inputs` of `lt.lower`. Inside `lt.jit`, use the function's own arguments."


class Replay:
    """The traced values of tensors, in the trace that is running."""

    def __init__(self, inputs: Mapping[Tensor, Any]) -> None:
        self._values = dict(inputs)
        self._captured: dict[int, tuple[Any, Tracer]] = {}

    def resolve(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, Size):
            return python_int(self._size(value))
        if issubclass(type(value), np.ndarray):
            if id(value) not in self._captured:
                plain = value.view(np.ndarray) if isinstance(value, Table) else value
                self._captured[id(value)] = value, captured_array(plain)
            return self._captured[id(value)][1]
        return value

    def _tensor(self, root: Tensor) -> Any:
        def missing(tensor: Tensor) -> list[Tensor]:
            return [] if tensor in self._values or tensor._recipe is None else list(tensor._recipe.operands)

        for tensor in postorder([root], missing):
            if tensor in self._values:
                continue
            if tensor._recipe is None:
                raise TraceError(explain(f"{tensor!r} is used, but is not one of the inputs", _INSIDE_JIT))
            self._values[tensor] = at_line(tensor._recipe.where, partial(tensor._recipe.run, self.resolve))
        return self._values[root]

    def _symbol(self, name: str) -> Dim:
        symbol = current().shapes.labelled(name)
        if symbol is None:
            advice = "Use the name in the shape of an `lt.tensor` that is an input, or give an int."
            raise TraceError(explain(f"no input has a dimension named {name!r}", advice))
        return symbol

    def _size(self, size: Size) -> Dim:
        import sympy

        from looptc.symbolic.sympy_functions import CommonExtent

        shapes, named = current().shapes, sympy.sympify(size._dim)
        dim = named.xreplace({symbol: self._symbol(symbol.name) for symbol in named.free_symbols})
        # The conditions under which the size was worked out are not part of it.
        for power in dim.atoms(sympy.Pow):
            if power.exp < 0:
                shapes.presume(power.base, ">=", 1)
        for common in dim.atoms(CommonExtent):
            broadcast_shape(*((member,) for member in common.args))
        return dim


class _Rehearsal(Replay):
    """A trace of one operation, in which its operands are inputs and any name is a dimension."""

    def _tensor(self, root: Tensor) -> Any:
        if root not in self._values:
            if root._is_weak and root._recipe is not None:
                return root._recipe.run(self.resolve)
            shape = [as_dim(self.resolve(dim)) for dim in root.shape]
            node = current().builder.node(nodes.Input(len(self._values), "operand"), (), shape, root.dtype)
            self._values[root] = Tracer(Storage(node, contiguous=True, write_refusal=WRITE_REFUSAL))
        return self._values[root]

    def _symbol(self, name: str) -> Dim:
        shapes = current().shapes
        symbol = shapes.labelled(name)
        return shapes.symbol(name, None) if symbol is None else symbol


def record_call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    arguments = map_nested(_private_copy, (tuple(args), dict(kwargs)))
    return record(partial(run_call, function, arguments), nested_values(arguments))


def run_call(function: Callable[..., Any], arguments: Any, resolve: Resolve) -> Any:
    positional, keywords = map_nested(resolve, arguments)
    return function(*positional, **keywords)


def _private_copy(value: Any) -> Any:
    return value.copy() if issubclass(type(value), np.ndarray) else value


def record(run: Callable[[Resolve], Any], operands: Iterable[Any], name: str | None = None) -> Any:
    """What `run` gives, with a tensor for each array. `operands` is everything that it resolves."""
    operands = list(operands)
    if has_traced(operands):
        raise TraceError(explain("an `lt.tensor` or its size is combined with a traced value", _INSIDE_JIT))
    tensors = tuple(operand for operand in operands if isinstance(operand, Tensor))
    with COMPILER_LOCK, running(Context(Capture(), strict_fp=False)):
        return _describe(run(_Rehearsal({}).resolve), Recipe(run, tensors, user_location()), name)


def _describe(result: Any, recipe: Recipe, name: str | None) -> Any:
    if isinstance(result, SymbolicInt):
        return _named_size(result.dim)
    if isinstance(result, SymbolicFloat):
        return Tensor((), FLOAT64, name, recipe, _is_weak=True)
    if isinstance(result, Tracer):
        return Tensor(tuple(map(_named_size, result.dims)), result.dtype, name, recipe)
    if not isinstance(result, tuple | list):
        return result
    parts = [
        _describe(part, Recipe(partial(run_part, recipe, k), recipe.operands, recipe.where), name)
        for k, part in enumerate(result)
    ]
    return parts if isinstance(result, list) else tuple(parts)


def run_part(recipe: Recipe, position: int, resolve: Resolve) -> Any:
    return recipe.run(resolve)[position]


def _named_size(dim: Dim) -> int | Size:
    if isinstance(dim, int):
        return dim
    labels = current().shapes.labels
    named = dim.xreplace({symbol: Size(labels[symbol.name])._dim for symbol in dim.free_symbols})
    size = Size(current().shapes.show(dim))
    size._expression = named
    return size
