"""Builds a function's result from a kernel's outputs and the call's arguments."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import optree

from looptc.graph.nodes import DType, NDArray
from looptc.graph.views import ViewOp
from looptc.symbolic.dims import Dim, Shape

# What an output says of an array that paths have met in: it is fresh, or a view of an argument. Any other
# number is the position of the argument that it is.
FRESH, VIEW_OF_ARGUMENT = -1, -2


class _Call:
    """What a result is made from. `made` has the values of the earlier recipes."""

    __slots__ = ("finish", "leaves", "made", "outputs")

    def __init__(self, finish: Finish, leaves: Sequence[Any], outputs: Sequence[Any]) -> None:
        self.finish, self.leaves, self.outputs = finish, leaves, outputs
        self.made: list[Any] = []

    def size_of(self, dim: Dim) -> int:
        return dim if isinstance(dim, int) else dim.evaluate(self._symbol_value)

    def _symbol_value(self, name: str) -> int:
        computed = self.finish.computed
        return (
            int(self.outputs[computed[name]]) if name in computed else self.finish.symbols[name](self.leaves)
        )

    def view(self, array: Any, view_ops: Sequence[ViewOp]) -> Any:
        for view_op in view_ops:
            is_on_gpu = hasattr(array, "after")
            array = array.after(view_op, self.size_of) if is_on_gpu else view_op.replay(array, self.size_of)
        return array


@dataclass(frozen=True)
class FromOutput:
    """The native entry gives a NumPy scalar at rank 0."""

    index: int
    is_python_number: bool = False
    is_array_of_rank_0: bool = False

    def make(self, call: _Call) -> Any:
        output = call.outputs[self.index]
        if self.is_python_number:
            return output.item()
        return np.array(output) if self.is_array_of_rank_0 and isinstance(output, np.generic) else output


@dataclass(frozen=True)
class FromBlock:
    """An output that is the address of an array's data or, from a GPU, a function of its shape and type."""

    index: int
    shape: Shape
    dtype: DType

    def make(self, call: _Call) -> Any:
        output = call.outputs[self.index]
        take = output if callable(output) else partial(take_block, int(output))
        return take([*map(call.size_of, self.shape)], self.dtype)


@dataclass(frozen=True)
class FromArgument:
    position: int
    view_ops: tuple[ViewOp, ...]

    def make(self, call: _Call) -> Any:
        return call.view(call.leaves[self.position], self.view_ops)


@dataclass(frozen=True)
class FromRecipe:
    """A view of what an earlier recipe has made, or of the argument that the output `origin` names."""

    number: int
    view_ops: tuple[ViewOp, ...]
    origin: int | None = None

    def make(self, call: _Call) -> Any:
        position = FRESH if self.origin is None else call.outputs[self.origin]
        return call.view(call.made[self.number] if position < 0 else call.leaves[position], self.view_ops)


@dataclass(frozen=True)
class FromMixed:
    """If the output `tag` is true, the output `exact` as a Python number. Otherwise the output `index`."""

    index: int
    tag: int
    exact: int

    def make(self, call: _Call) -> Any:
        return call.outputs[self.exact].item() if call.outputs[self.tag] else call.outputs[self.index]


@dataclass(frozen=True)
class FromSize:
    dim: Dim

    def make(self, call: _Call) -> int:
        return call.size_of(self.dim)


@dataclass(frozen=True)
class Fixed:
    value: object

    def make(self, call: _Call) -> object:
        return self.value


ResultSource: TypeAlias = FromOutput | FromBlock | FromArgument | FromRecipe | FromMixed | FromSize | Fixed


@dataclass(frozen=True)
class Finish:
    """Copies written arguments back, and builds the result. It holds nothing of the example arrays.

    `slots` gives each leaf's recipe by its number, so that an array returned twice is made once.
    `symbols` reads the arguments' symbols from the leaves. `computed` has the outputs that hold the rest.
    """

    structure: optree.PyTreeSpec
    recipes: tuple[ResultSource, ...]
    slots: tuple[int, ...]
    written: Mapping[int, int]
    symbols: Mapping[str, Callable[[Sequence[Any]], int]]
    computed: Mapping[str, int]

    def __call__(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        for position, index in self.written.items():
            leaves[position][...] = outputs[index]
        call = _Call(self, leaves, outputs)
        made = call.made
        for recipe in self.recipes:
            made.append(recipe.make(call))
        return self.structure.unflatten([made[slot] for slot in self.slots])


def take_block(address: int, shape: list[int], dtype: DType) -> NDArray:
    """Copies memory that the kernel allocated into an array, and frees it."""
    try:
        array = np.empty(shape, dtype)
        if array.size:
            ctypes.memmove(array.ctypes.data, address, array.nbytes)
        return array
    finally:
        _free()(ctypes.c_void_p(address))


@cache
def _free() -> Any:
    free = ctypes.CDLL(None).free
    free.restype = None
    return free
