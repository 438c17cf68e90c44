"""Turns a call's leaves into traced values, and records what a later call must match."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import optree

from looptc.errors import TraceError, explain
from looptc.frontend.compute.tensors import Tensor
from looptc.frontend.python.capture import Capture
from looptc.frontend.python.encoded_state import is_encoded
from looptc.frontend.python.state import Place
from looptc.frontend.tracer.array import Tracer
from looptc.frontend.tracer.context import TraceContext
from looptc.frontend.tracer.operands import can_capture, refuse_subclass
from looptc.frontend.tracer.scalars import SymbolicFloat, SymbolicInt
from looptc.frontend.tracer.storage import Storage
from looptc.frontend.tracer.traced import Traced
from looptc.graph import nodes
from looptc.graph.dtypes import FLOAT64, is_supported, supported
from looptc.graph.nodes import NDArray, Node
from looptc.runtime.aliases import Alias
from looptc.runtime.executable import native_array
from looptc.runtime.signature import (
    Argument,
    ArrayArgument,
    FloatArgument,
    IntArgument,
    ObjectArgument,
    Placeholder,
    StaticArgument,
)
from looptc.support.weak import weakened
from looptc.symbolic.dims import Dim, Shape

_INT_ARGUMENTS = range(-(2**31), 2**31)


# These are compared. Any other object is known by what the function reads from it.
_STATIC = (type(None), bool, int, str, bytes, range, type(...))


class Inputs:
    """`aliases` replace leaves with views of others. `later` replaces the values that are read as state."""

    def __init__(
        self,
        context: TraceContext,
        dynamic: bool | Collection[tuple[int, int]],
        aliases: Sequence[Alias] = (),
        later: Mapping[str, Any] | None = None,
    ) -> None:
        self.nodes = context.inputs
        self.storages: dict[int, Storage] = {}
        self._context = context
        self._dynamic = dynamic
        self.aliases, self.later = {alias.position: alias for alias in aliases}, later or {}
        self._arguments: list[Argument] = []
        self._values: list[Any] = []
        self._named_dims: dict[str, Dim] = {}

    def add_call(self, leaves: Sequence[Any], names: Sequence[str], takes_any: bool) -> list[Any]:
        """What the function receives. If it `takes_any` array, only a use of one is refused."""
        added = [self._add(*leaf, takes_any) for leaf in zip(leaves, names, strict=True)]
        # To wrap an object may add state, whose arguments must follow the call's.
        wrap = self._context.part(Capture).wrap
        return [wrap(leaf, x) if type(x) is Place else x for leaf, x in zip(leaves, added, strict=True)]

    def _add(self, leaf: Any, name: str, takes_any: bool) -> Any:
        capture, position = self._context.part(Capture), len(self._arguments)
        place = Place(f"a{position}", name)
        is_number = type(leaf) in (int, float) or isinstance(
            leaf, np.generic | np.ndarray | Placeholder | Traced
        )
        if takes_any and isinstance(leaf, np.generic | np.ndarray):
            is_number = (can_capture(leaf) or isinstance(leaf, np.generic)) and is_supported(leaf.dtype)
        is_number &= not (self._context.can_restart and is_encoded(leaf))
        if not (is_number or capture.reads.is_snapshot or type(leaf) in _STATIC):
            self.add_object(leaf, name)
            return place
        symbolic = {
            axis
            for axis in range(leaf.ndim if isinstance(leaf, np.ndarray) else 0)
            if self._is_symbolic(leaf, axis)
        }
        value = self._aliased(leaf, name, symbolic)
        if type(leaf) is np.ndarray:
            capture.adopt(leaf, value, place)
        return value

    def add_state(self, value: Any, name: str, symbolic: set[int]) -> Any:
        """An argument that no caller passes, and that may be found deep inside a loop."""
        builder = self._context.builder
        with builder.visit(builder.root):
            if is_encoded(value) or not isinstance(value, np.ndarray | np.generic | int | float):
                return self.add_object(value, name)
            return self._aliased(native_array(self.later.get(name, value)), name, symbolic)

    def add_object(self, value: Any, name: str) -> int:
        self._arguments.append(ObjectArgument(name, type(value)))
        self._values.append(None)
        return len(self._arguments) - 1

    def _aliased(self, leaf: Any, name: str, symbolic: set[int]) -> Any:
        alias = self.aliases.get(len(self._arguments))
        self._values.append(self._traced(leaf, name, symbolic))
        return self._values[-1] if alias is None else alias.of(self._values[alias.source])

    def _is_symbolic(self, array: Any, axis: int) -> bool:
        if isinstance(self._dynamic, bool):
            return self._dynamic and array.shape[axis] != 1
        return (len(self._arguments), axis) in self._dynamic

    def _traced(self, leaf: Any, name: str, symbolic: set[int]) -> Any:
        if isinstance(leaf, Traced):
            leaf.check_alive()
        if isinstance(leaf, Tensor):
            shape = tuple(map(self._named_dim, leaf.shape))
            return self._array(ArrayArgument(leaf.name or name, leaf.dtype, shape))
        if isinstance(leaf, np.ndarray):
            refuse_subclass(leaf, f"argument `{name}`")
            dtype = supported(leaf.dtype, f"argument `{name}`")
            return self._array(
                ArrayArgument(name, dtype, self._shape(leaf, name, symbolic), self._strides(leaf, name))
            )
        if isinstance(leaf, np.generic):
            dtype = supported(leaf.dtype, f"argument `{name}`")
            return self._array(ArrayArgument(name, dtype, (), is_scalar=True))
        if type(leaf) is float:
            node = self._input(nodes.Input(len(self._arguments), name), (), FLOAT64)
            self._context.evaluator.float_arguments[node] = leaf
            self._arguments.append(FloatArgument(name))
            return SymbolicFloat(node)
        if type(leaf) is int and leaf in _INT_ARGUMENTS:
            symbol = self._context.shapes.symbol(name, leaf, is_size=False)
            self._arguments.append(IntArgument(name, str(symbol)))
            return SymbolicInt(symbol)
        try:
            hash(leaf)
        except TypeError:
            cause = f"argument `{name}` is a {type(leaf).__name__}, which is neither an array nor hashable"
            advice = "Pass arrays, numbers and hashable values, alone or in tuples, lists and dicts."
            raise TraceError(explain(cause, advice)) from None
        self._arguments.append(StaticArgument(name, weakened(leaf)))
        capture = self._context.part(Capture)
        return capture.wrap(leaf, capture.reads.known(leaf, name))

    def arguments(self) -> tuple[Argument, ...]:
        """The descriptions, with what the trace has since written or pinned."""
        evaluator, described = self._context.evaluator, list(self._arguments)
        for position, node in self.nodes.items():
            argument = described[position]
            if isinstance(argument, ArrayArgument):
                described[position] = replace(argument, written=self.storages[position].written)
            elif node in evaluator.pinned:
                described[position] = FloatArgument(argument.name, evaluator.float_arguments[node])
        return tuple(described)

    def _input(self, operation: nodes.Input, shape: Shape, dtype: nodes.DType) -> Node:
        self.nodes[operation.position] = self._context.builder.node(operation, (), shape, dtype)
        return self.nodes[operation.position]

    def _array(self, argument: ArrayArgument) -> Tracer:
        position = len(self._arguments)
        node = self._input(
            nodes.Input(position, argument.name, argument.strides), argument.shape, argument.dtype
        )
        self._arguments.append(argument)
        self.storages[position] = Storage(node, argument.strides is None, position, name=argument.name)
        return Tracer(self.storages[position], is_scalar=argument.is_scalar)

    def _named_dim(self, dim: int | str) -> Dim:
        if isinstance(dim, str) and dim not in self._named_dims:
            self._named_dims[dim] = self._context.shapes.symbol(dim, None)
        return self._named_dims[dim] if isinstance(dim, str) else dim

    def _shape(self, array: NDArray, name: str, symbolic: set[int]) -> Shape:
        return tuple(
            self._context.shapes.symbol(f"{name}.shape[{axis}]", extent) if axis in symbolic else extent
            for axis, extent in enumerate(array.shape)
        )

    def _strides(self, array: NDArray, name: str) -> Shape | None:
        if array.flags.c_contiguous:
            return None
        return tuple(
            stride
            if stride == array.itemsize and array.shape[axis] > 1
            else self._context.shapes.symbol(f"{name}.strides[{axis}]", stride, is_size=False)
            for axis, stride in enumerate(array.strides)
        )


def leaf_names(function: Callable[..., Any], structure: optree.PyTreeSpec) -> list[str]:
    """A name for each leaf, as the user would write it: `x`, or `weights['bias']`."""
    try:
        parameters: Sequence[inspect.Parameter] = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "args")
    names = []
    for is_keyword, key, *path in structure.paths():
        if not is_keyword:
            key = positional[key] if key < len(positional) else f"{rest}[{key - len(positional)}]"
        names.append(key + "".join(f"[{step!r}]" for step in path))
    return names
